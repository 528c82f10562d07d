// SPDX-License-Identifier: BSD-2-Clause
/* The forwarding tables that have been set in switches. */
#include <string.h>

#include "fabric/subnet_tables.h"

static size_t mask_at(uint32_t node, unsigned int block)
{
	return switch_tables_at(node) + offsetof(struct switch_tables, blocks_set) +
	       block / 64 * sizeof(uint64_t);
}

static bool is_set(uint32_t node, unsigned int block)
{
	uint64_t mask;

	tables_read(&mask, mask_at(node, block), sizeof(mask));
	return mask >> block % 64 & 1;
}

static size_t block_at(uint32_t node, unsigned int block)
{
	return switch_blocks_at(node) + (size_t)block * VB_BLOCK_BYTES;
}

bool vb_block_read(uint32_t node, unsigned int block, uint8_t bytes[VB_BLOCK_BYTES])
{
	const bool found = is_set(node, block);

	if (found)
		port_file_load(bytes, block_at(node, block), VB_BLOCK_BYTES);
	else
		memset(bytes, 0, VB_BLOCK_BYTES);
	return found;
}

int vb_block_set(uint32_t node, unsigned int block, const uint8_t bytes[VB_BLOCK_BYTES])
{
	const bool is_new = !is_set(node, block);
	const size_t at = block_at(node, block);
	int err = 0;

	if (is_new)
		err = tables_reserve() ?: port_file_reserve(at, VB_BLOCK_BYTES);
	if (err || (!port_file_store(at, bytes, VB_BLOCK_BYTES) && !is_new))
		return err;
	atomic_fetch_or(port_file_word(mask_at(node, block)), UINT64_C(1) << block % 64);
	conditions_note_tables(VB_MANAGED);
	return 0;
}

int vb_lft_top(uint32_t node)
{
	uint64_t top;

	tables_read(&top, switch_tables_at(node), sizeof(top));
	return top || !vb_cluster()->external_sm ? (int)top - 1 : 0;
}

int vb_lft_top_set(uint32_t node, uint16_t top)
{
	return tables_publish(switch_tables_at(node), &(uint64_t){ top + 1 }, sizeof(uint64_t),
			      VB_MANAGED);
}

int vb_lft_entry(uint32_t node, uint16_t lid)
{
	uint8_t block[VB_BLOCK_BYTES];

	if (lid > VB_MAX_LIDS || lid > (unsigned int)vb_lft_top(node))
		return VB_NO_EXIT;
	if (vb_block_read(node, lid / VB_BLOCK_BYTES, block))
		return block[lid % VB_BLOCK_BYTES];
	return vb_cluster()->external_sm ? VB_NO_EXIT : -1;
}

bool vb_mft_has(uint32_t node, uint16_t mlid, unsigned int number)
{
	__be16 masks[VB_MLIDS_PER_BLOCK];

	return mlid >= VB_FIRST_MLID && mlid < VB_FIRST_MLID + VB_MFT_MLIDS &&
	       vb_block_read(node, vb_mft_block(mlid, number / 16), (uint8_t *)masks) &&
	       be16toh(masks[mlid % VB_MLIDS_PER_BLOCK]) >> number % 16 & 1;
}

bool vb_switch_has_tables(uint32_t node)
{
	struct switch_tables tables;

	tables_read(&tables, switch_tables_at(node), sizeof(tables));
	return memcmp(&tables, &(struct switch_tables){ 0 }, sizeof(tables)) != 0;
}

void forwarding_clear(uint32_t node)
{
	tables_publish(switch_tables_at(node), NULL, sizeof(struct switch_tables), 0);
}
