// SPDX-License-Identifier: BSD-2-Clause
/*
 * The block signature engine. Guards are computed from the data in memory when a block is
 * complete, so a message may come in any pieces, and a piece may come twice.
 */
#include "device/mem/signature.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/crc.h"

enum {
	GUARD_BYTES = 0xc0,
	APP_TAG_BYTES = 0x30,
	REF_TAG_BYTES = 0x0f,
	CRC_BYTES = 0xf0,
};

static bool is_dif(const struct vb_sig_domain *domain)
{
	return domain->type >= VB_SIG_T10DIF_CRC;
}

static uint32_t signature_size(const struct vb_sig_domain *domain)
{
	if (domain->type == VB_SIG_NONE)
		return 0;
	return is_dif(domain) ? 8 : 4;
}

static bool same_shape(const struct vb_sig_attr *attr)
{
	return attr->memory.type != VB_SIG_NONE &&
	       signature_size(&attr->memory) == signature_size(&attr->wire) &&
	       attr->memory.block_size == attr->wire.block_size;
}

static int check_domain(const struct vb_sig_domain *domain, const char *name)
{
	static const uint32_t sizes[] = { 512, 520, 4048, 4096, VB_SIG_MAX_BLOCK };
	uint32_t ones = is_dif(domain) ? UINT16_MAX : UINT32_MAX;

	if (domain->type == VB_SIG_NONE)
		return 0;
	if (domain->seed && domain->seed != ones)
		return vb_refuse(EINVAL, "the %s domain's seed is %#x, not 0 or %#x", name,
				 domain->seed, ones);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		if (domain->block_size == sizes[i])
			return 0;
	return vb_refuse(EINVAL,
			 "the %s domain's blocks have %u bytes, not 512, 520, 4048, 4096 or 4160",
			 name, domain->block_size);
}

int vb_sig_check(const struct vb_sig_attr *attr)
{
	int err = check_domain(&attr->memory, "memory");

	if (!err)
		err = check_domain(&attr->wire, "wire");
	if (err)
		return err;
	if (attr->copy_mask && !same_shape(attr))
		return vb_refuse(EINVAL, "copy_mask needs one signature type and block size");
	vb_crc_prepare();
	return 0;
}

uint8_t vb_sig_default_copy_mask(const struct vb_sig_attr *attr)
{
	const struct vb_sig_domain *memory = &attr->memory, *wire = &attr->wire;
	bool same_guard = memory->type == wire->type && memory->seed == wire->seed;
	bool same_ref = memory->ref_tag == wire->ref_tag && memory->ref_remap == wire->ref_remap;

	if (!same_shape(attr))
		return 0;
	if (!is_dif(memory))
		return same_guard ? CRC_BYTES : 0;
	return (same_guard ? GUARD_BYTES : 0) |
	       (memory->app_tag == wire->app_tag ? APP_TAG_BYTES : 0) |
	       (same_ref ? REF_TAG_BYTES : 0);
}

uint64_t vb_sig_signed_length(const struct vb_sig_domain *domain, uint64_t data_length)
{
	if (domain->type == VB_SIG_NONE)
		return data_length;
	return data_length + data_length / domain->block_size * signature_size(domain);
}

uint64_t vb_sig_data_length(const struct vb_sig_domain *domain, uint64_t signed_length)
{
	uint32_t stride = domain->block_size + signature_size(domain);

	if (domain->type == VB_SIG_NONE)
		return signed_length;
	/* A last block without the whole of its signature is not a whole block. */
	return signed_length / stride * domain->block_size +
	       vb_min(signed_length % stride, domain->block_size - 1);
}

/* How much of @length bytes of data at @offset lies in one block of @domain. */
static size_t within_block(const struct vb_sig_domain *domain, uint64_t offset, size_t length)
{
	if (domain->type == VB_SIG_NONE)
		return length;
	return vb_min(length, domain->block_size - offset % domain->block_size);
}

static bool move_data(struct vb_signature *sig, uint64_t offset, uint8_t *bytes, size_t length,
		      enum vb_direction direction, struct vb_reason *why)
{
	const struct vb_sig_domain *memory = &sig->attr.memory;

	if (sig->metadata)
		return sig->data->transfer(sig->data, offset, bytes, length, direction, why);
	for (size_t done = 0, step; done < length; done += step) {
		step = within_block(memory, offset + done, length - done);
		if (!sig->data->transfer(sig->data, vb_sig_signed_length(memory, offset + done),
					 bytes + done, step, direction, why))
			return false;
	}
	return true;
}

static bool move_stored_signature(struct vb_signature *sig, uint64_t block, uint8_t *bytes,
				  enum vb_direction direction, struct vb_reason *why)
{
	uint32_t size = signature_size(&sig->attr.memory), data = sig->attr.memory.block_size;

	if (sig->metadata)
		return sig->metadata->transfer(sig->metadata, block * size, bytes, size, direction,
					       why);
	return sig->data->transfer(sig->data, block * (data + size) + data, bytes, size, direction,
				   why);
}

/* A CRC travels with its low byte first, as in iSCSI and Fibre Channel; T10-DIF is big-endian. */
static void put_field(uint8_t *to, uint32_t value, unsigned int size, bool big_endian)
{
	for (unsigned int i = 0; i < size; i++)
		to[big_endian ? size - 1 - i : i] = value >> 8 * i;
}

static uint32_t get_field(const uint8_t *from, unsigned int size, bool big_endian)
{
	uint32_t value = 0;

	for (unsigned int i = 0; i < size; i++)
		value |= (uint32_t)from[big_endian ? size - 1 - i : i] << 8 * i;
	return value;
}

static uint32_t guard_of(const struct vb_sig_domain *domain, const uint8_t *data)
{
	switch (domain->type) {
	case VB_SIG_CRC32:
		return vb_crc32(~domain->seed, data, domain->block_size);
	case VB_SIG_CRC32C:
		return vb_crc32c(~domain->seed, data, domain->block_size);
	case VB_SIG_T10DIF_CRC:
		return vb_crc_t10dif(domain->seed, data, domain->block_size);
	default:
		return vb_ip_checksum(domain->seed, data, domain->block_size);
	}
}

static bool generate(struct vb_signature *sig, const struct vb_sig_domain *domain, uint64_t block,
		     uint8_t *signature, struct vb_reason *why)
{
	uint8_t data[VB_SIG_MAX_BLOCK];

	if (!move_data(sig, block * domain->block_size, data, domain->block_size, VB_FROM_MEMORY,
		       why))
		return false;
	if (!is_dif(domain)) {
		put_field(signature, guard_of(domain, data), 4, false);
		return true;
	}
	put_field(signature, guard_of(domain, data), 2, true);
	put_field(signature + 2, domain->app_tag, 2, true);
	put_field(signature + 4, domain->ref_tag + (domain->ref_remap ? block : 0), 4, true);
	return true;
}

static bool escapes(const struct vb_sig_domain *domain, const uint8_t *found)
{
	if (!is_dif(domain) || get_field(found + 2, 2, true) != UINT16_MAX)
		return false;
	return domain->app_escape ||
	       (domain->app_ref_escape && get_field(found + 4, 4, true) == UINT32_MAX);
}

static bool verify(struct vb_signature *sig, const struct vb_sig_domain *domain, uint64_t block,
		   const uint8_t *found, struct vb_reason *why)
{
	static const struct field {
		enum vb_sig_error_type error;
		uint8_t start, size;
	} crc = { VB_SIG_BAD_GUARD, 0, 4 }, dif[] = { { VB_SIG_BAD_GUARD, 0, 2 },
						      { VB_SIG_BAD_APP_TAG, 2, 2 },
						      { VB_SIG_BAD_REF_TAG, 4, 4 } };
	uint8_t computed[VB_SIG_MAX_BYTES] = { 0 };

	if (!sig->attr.check_mask || sig->error->type != VB_SIG_GOOD || escapes(domain, found))
		return true;
	if (!generate(sig, domain, block, computed, why))
		return false;
	for (uint32_t i = 0; i < signature_size(domain); i++) {
		const struct field *field = is_dif(domain) ? &dif[vb_min(i / 2, 2)] : &crc;

		if (computed[i] == found[i] || !(sig->attr.check_mask & 0x80 >> i))
			continue;
		*sig->error = (struct vb_sig_error){
			.type = field->error,
			.computed = get_field(computed + field->start, field->size, is_dif(domain)),
			.found = get_field(found + field->start, field->size, is_dif(domain)),
			.offset = block * domain->block_size,
		};
		break;
	}
	return true;
}

static void pass_on(const struct vb_signature *sig, uint8_t *to, const uint8_t *from)
{
	for (uint32_t i = 0; i < signature_size(&sig->attr.wire); i++)
		if (sig->attr.copy_mask & 0x80 >> i)
			to[i] = from[i];
}

/* The last byte of a block of the memory domain has moved. */
static bool finish_memory_block(struct vb_signature *sig, uint64_t block,
				enum vb_direction direction, struct vb_reason *why)
{
	uint8_t stored[VB_SIG_MAX_BYTES] = { 0 };

	if (direction == VB_TO_MEMORY)
		return generate(sig, &sig->attr.memory, block, stored, why) &&
		       move_stored_signature(sig, block, stored, VB_TO_MEMORY, why);
	return move_stored_signature(sig, block, stored, VB_FROM_MEMORY, why) &&
	       verify(sig, &sig->attr.memory, block, stored, why);
}

static bool transfer_data(struct vb_signature *sig, uint64_t offset, uint8_t *bytes, size_t length,
			  enum vb_direction direction, struct vb_reason *why)
{
	const struct vb_sig_domain *memory = &sig->attr.memory;

	if (!move_data(sig, offset, bytes, length, direction, why))
		return false;
	if (memory->type == VB_SIG_NONE)
		return true;
	for (uint64_t block = offset / memory->block_size;
	     block < (offset + length) / memory->block_size; block++)
		if (!finish_memory_block(sig, block, direction, why))
			return false;
	return true;
}

static bool send_signature(struct vb_signature *sig, uint64_t block, uint32_t start, uint8_t *bytes,
			   size_t length, struct vb_reason *why)
{
	uint8_t signature[VB_SIG_MAX_BYTES] = { 0 }, stored[VB_SIG_MAX_BYTES] = { 0 };

	if (!generate(sig, &sig->attr.wire, block, signature, why))
		return false;
	if (sig->attr.copy_mask && !move_stored_signature(sig, block, stored, VB_FROM_MEMORY, why))
		return false;
	pass_on(sig, signature, stored);
	memcpy(bytes, signature + start, length);
	return true;
}

static bool receive_signature(struct vb_signature *sig, uint64_t block, uint32_t start,
			      const uint8_t *bytes, size_t length, struct vb_reason *why)
{
	uint8_t stored[VB_SIG_MAX_BYTES] = { 0 };

	memcpy(sig->arriving + start, bytes, length);
	if (start + length < signature_size(&sig->attr.wire))
		return true;
	if (!verify(sig, &sig->attr.wire, block, sig->arriving, why))
		return false;
	if (!sig->attr.copy_mask)
		return true;
	if (!move_stored_signature(sig, block, stored, VB_FROM_MEMORY, why))
		return false;
	pass_on(sig, stored, sig->arriving);
	return move_stored_signature(sig, block, stored, VB_TO_MEMORY, why);
}

bool vb_signature_transfer(struct vb_layout *self, uint64_t offset, void *bytes, size_t length,
			   enum vb_direction direction, struct vb_reason *why)
{
	struct vb_signature *sig = container_of(self, struct vb_signature, layout);
	uint32_t data = sig->attr.wire.block_size, stride = data + signature_size(&sig->attr.wire);
	bool good = true;

	if (sig->attr.wire.type == VB_SIG_NONE)
		return transfer_data(sig, offset, bytes, length, direction, why);
	for (size_t done = 0, step; good && done < length; done += step) {
		uint64_t block = (offset + done) / stride;
		uint32_t at = (offset + done) % stride;
		uint8_t *piece = (uint8_t *)bytes + done;

		step = vb_min(length - done, (at < data ? data : stride) - at);
		if (at < data)
			good = transfer_data(sig, block * data + at, piece, step, direction, why);
		else if (direction == VB_FROM_MEMORY)
			good = send_signature(sig, block, at - data, piece, step, why);
		else
			good = receive_signature(sig, block, at - data, piece, step, why);
	}
	return good;
}

bool vb_signature_update(struct vb_layout *self, uint64_t offset, const struct vb_update *update,
			 struct vb_reason *why)
{
	struct vb_signature *sig = container_of(self, struct vb_signature, layout);

	if (sig->attr.memory.type != VB_SIG_NONE || sig->attr.wire.type != VB_SIG_NONE)
		return vb_because(why,
				  "a word under block signatures cannot be changed atomically");
	return sig->data->update(sig->data, offset, update, why);
}

static void release(struct vb_layout *self)
{
	struct vb_signature *sig = container_of(self, struct vb_signature, layout);

	sig->data->release(sig->data);
	if (sig->metadata)
		sig->metadata->release(sig->metadata);
	free(sig);
}

struct vb_layout *vb_signature_create(const struct vb_sig_attr *attr, struct vb_layout *data,
				      struct vb_layout *metadata, struct vb_sig_error *error)
{
	struct vb_signature *sig = malloc(sizeof(*sig));

	if (!sig)
		return NULL;
	*sig = (struct vb_signature){
		.layout = { vb_signature_transfer, vb_signature_update, release },
		.attr = *attr,
		.data = data,
		.metadata = metadata,
		.error = error,
	};
	return &sig->layout;
}
