// SPDX-License-Identifier: BSD-2-Clause
/* CRCs by ISA-L, or by table where it is not installed. */
#include "util/crc.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>

#include "util/compiler.h"

static pthread_once_t prepared = PTHREAD_ONCE_INIT;

static struct {
	uint32_t (*crc32)(uint32_t crc, const void *bytes, uint64_t length);
	uint32_t (*crc32c)(const void *bytes, int length, uint32_t remainder);
	uint16_t (*t10dif)(uint16_t crc, const void *bytes, uint64_t length);
} isal;

static uint32_t crc32_table[256], crc32c_table[256];
static uint16_t t10dif_table[256];

static void fill_tables(void)
{
	for (uint32_t byte = 0; byte < 256; byte++) {
		uint32_t ieee = byte, castagnoli = byte;
		uint16_t t10dif = byte << 8;

		for (int bit = 0; bit < 8; bit++) {
			ieee = ieee >> 1 ^ (ieee & 1 ? 0xedb88320 : 0);
			castagnoli = castagnoli >> 1 ^ (castagnoli & 1 ? 0x82f63b78 : 0);
			t10dif = t10dif << 1 ^ (t10dif & 0x8000 ? 0x8bb7 : 0);
		}
		crc32_table[byte] = ieee;
		crc32c_table[byte] = castagnoli;
		t10dif_table[byte] = t10dif;
	}
}

static void load(void)
{
	void *library = dlopen("libisal.so.2", RTLD_NOW | RTLD_LOCAL);

	fill_tables();
	if (!library)
		return;
	isal.crc32 = dlsym(library, "crc32_gzip_refl");
	isal.crc32c = dlsym(library, "crc32_iscsi");
	isal.t10dif = dlsym(library, "crc16_t10dif");
}

void vb_crc_prepare(void)
{
	pthread_once(&prepared, load);
}

static uint32_t by_table(const uint32_t *table, uint32_t crc, const uint8_t *bytes, size_t length)
{
	uint32_t remainder = ~crc;

	for (size_t i = 0; i < length; i++)
		remainder = remainder >> 8 ^ table[(remainder ^ bytes[i]) & 0xff];
	return ~remainder;
}

uint32_t vb_crc32(uint32_t crc, const void *bytes, size_t length)
{
	vb_crc_prepare();
	if (isal.crc32)
		return isal.crc32(crc, bytes, length);
	return by_table(crc32_table, crc, bytes, length);
}

uint32_t vb_crc32c(uint32_t crc, const void *bytes, size_t length)
{
	vb_crc_prepare();
	if (isal.crc32c && length <= INT_MAX)
		return ~isal.crc32c(bytes, (int)length, ~crc);
	return by_table(crc32c_table, crc, bytes, length);
}

uint16_t vb_crc_t10dif(uint16_t crc, const void *bytes, size_t length)
{
	const uint8_t *at = bytes;

	vb_crc_prepare();
	if (isal.t10dif)
		return isal.t10dif(crc, bytes, length);
	for (size_t i = 0; i < length; i++)
		crc = crc << 8 ^ t10dif_table[crc >> 8 ^ at[i]];
	return crc;
}

uint16_t vb_ip_checksum(uint16_t seed, const void *bytes, size_t length)
{
	const uint8_t *at = bytes;
	uint64_t sum = seed;

	for (size_t i = 0; i + 1 < length; i += 2)
		sum += (uint32_t)at[i] << 8 | at[i + 1];
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t)~sum;
}
