// SPDX-License-Identifier: BSD-2-Clause
/* A port's tables of P_Keys, GUIDs and virtual lanes. Packets know no lanes: those are only kept.
 */
#include <string.h>

#include "mgmt/sma.h"

enum {
	PKEYS_PER_BLOCK = 32,
	LOW_PRIORITY_BLOCK = 1,
	HIGH_PRIORITY_BLOCK = 3
};

/* Returns how many of the block's keys the port has. Only port 0 of a switch has any. */
static unsigned int find_pkeys(const struct sma_request *request, unsigned int *first)
{
	const unsigned int count = port_pkey_count(request->port);

	*first = (request->modifier & UINT16_MAX) * PKEYS_PER_BLOCK;
	if (*first >= count || (vb_is_port0(request->port) && request->modifier >> 16))
		return 0;
	return vb_min(count - *first, PKEYS_PER_BLOCK);
}

uint16_t read_pkeys(const struct sma_request *request, uint8_t data[UMAD_LEN_SMP_DATA])
{
	unsigned int first;
	const unsigned int count = find_pkeys(request, &first);

	for (unsigned int i = 0; i < count; i++)
		set(data, AT(16 * i, 16), vb_pkey_at(request->port, first + i));
	return count ? 0 : UMAD_STATUS_INVALID_ATTR_VALUE;
}

uint16_t write_pkeys(const struct sma_request *request, const uint8_t data[UMAD_LEN_SMP_DATA])
{
	unsigned int first;
	const unsigned int count = find_pkeys(request, &first);
	uint16_t pkeys[VB_PKEYS];

	if (!count)
		return UMAD_STATUS_INVALID_ATTR_VALUE;
	vb_pkeys_read(request->port, pkeys);
	for (unsigned int i = 0; i < count; i++)
		pkeys[first + i] = get(data, AT(16 * i, 16));
	return sma_status_of(vb_pkeys_set(request->port, pkeys));
}

uint16_t read_guids(const struct sma_request *request, uint8_t data[UMAD_LEN_SMP_DATA])
{
	if (request->modifier)
		return UMAD_STATUS_INVALID_ATTR_VALUE;
	set(data, AT(0, 64), port_guid(request->port));
	return 0;
}

/* A table that a port keeps, XORed with what it has at first. */
struct table {
	uint32_t port; /* VB_NONE for one with no cable, which keeps nothing */
	size_t offset, length;
	const uint8_t *initial;
};

/* Only a switch is told which port is meant. */
static bool find_port(const struct sma_request *request, unsigned int number, struct table *table)
{
	const uint32_t node = sma_node(request);

	table->port = vb_is_switch(node) ? vb_port_of_node(node, number) : request->port;
	return !vb_is_switch(node) || number <= node_port_count(node);
}

/* A switch has one for each port that packets leave by, wherever they have come from. */
static bool find_sl_to_vl(const struct sma_request *request, struct table *table)
{
	static const uint8_t initial[] = { 0x01, 0x23, 0x01, 0x23, 0x01, 0x23, 0x01, 0x23 };

	*table = (struct table){ 0, offsetof(struct vb_port_settings, sl_to_vl), sizeof(initial),
				 initial };
	return find_port(request, request->modifier >> 8, table) &&
	       find_port(request, request->modifier & UINT8_MAX, table);
}

static bool find_vl_arbitration(const struct sma_request *request, struct table *table)
{
	static const uint8_t initial[][16] = { { 0, 32, 1, 32, 2, 32, 3, 32 }, { 0 } };
	const unsigned int block = request->modifier >> 16;
	const bool high = block == HIGH_PRIORITY_BLOCK;

	*table = (struct table){ 0,
				 offsetof(struct vb_port_settings, vl_arbitration) +
					 high * sizeof(*initial),
				 sizeof(*initial), initial[high] };
	return (high || block == LOW_PRIORITY_BLOCK) &&
	       find_port(request, request->modifier & UINT16_MAX, table);
}

static uint16_t read_table(const struct table *table, uint8_t *data)
{
	if (table->port != VB_NONE)
		vb_settings_read(table->port, table->offset, data, table->length);
	for (size_t i = 0; i < table->length; i++)
		data[i] ^= table->initial[i];
	return 0;
}

static uint16_t write_table(const struct table *table, const uint8_t *data)
{
	uint8_t stored[UMAD_LEN_SMP_DATA];

	if (table->port == VB_NONE)
		return 0;
	for (size_t i = 0; i < table->length; i++)
		stored[i] = data[i] ^ table->initial[i];
	return sma_status_of(vb_settings_write(table->port, table->offset, stored, table->length));
}

uint16_t read_sl_to_vl(const struct sma_request *request, uint8_t data[UMAD_LEN_SMP_DATA])
{
	struct table table;

	return find_sl_to_vl(request, &table) ? read_table(&table, data)
					      : UMAD_STATUS_INVALID_ATTR_VALUE;
}

uint16_t write_sl_to_vl(const struct sma_request *request, const uint8_t data[UMAD_LEN_SMP_DATA])
{
	struct table table;

	return find_sl_to_vl(request, &table) ? write_table(&table, data)
					      : UMAD_STATUS_INVALID_ATTR_VALUE;
}

uint16_t read_vl_arbitration(const struct sma_request *request, uint8_t data[UMAD_LEN_SMP_DATA])
{
	struct table table;

	return find_vl_arbitration(request, &table) ? read_table(&table, data)
						    : UMAD_STATUS_INVALID_ATTR_VALUE;
}

uint16_t write_vl_arbitration(const struct sma_request *request,
			      const uint8_t data[UMAD_LEN_SMP_DATA])
{
	struct table table;

	return find_vl_arbitration(request, &table) ? write_table(&table, data)
						    : UMAD_STATUS_INVALID_ATTR_VALUE;
}
