// SPDX-License-Identifier: BSD-2-Clause
/* QP and SRQ numbers. */
#include "device/hca/numbers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "device/hca/adapter.h"
#include "link/link.h"
#include "util/lock.h"

enum {
	MAX_OWN_BLOCKS = 4096,
	FIRST_ORDINARY = 0x10, /* in the member's first block */
};

static const struct {
	const char *name;
	uint32_t limit;
} kinds[NUMBER_KINDS] = {
	[NUMBER_QP] = { "QPs", VB_MAX_QP },
	[NUMBER_SRQ] = { "SRQs", VB_MAX_SRQ },
	[NUMBER_RESERVED] = { "reserved QP numbers", VB_MAX_QP },
};

_Atomic(struct number_block *) *number_blocks;

static struct {
	struct vb_lock lock;
	uint32_t block_count;
	uint32_t cursor; /* goes round, so that a number rests before it is used again */
	uint32_t used, used_by[NUMBER_KINDS];
} numbers;

static struct number_block *own_blocks[MAX_OWN_BLOCKS];

static int add_block(uint32_t number)
{
	struct number_block *block = calloc(1, sizeof(*block));

	if (!block)
		return vb_refuse(ENOMEM, "no memory for a block of QP numbers");
	block->first = number << VB_BLOCK_BITS;
	own_blocks[numbers.block_count++] = block;
	vb_store_release(&number_blocks[number], block);
	return 0;
}

int numbers_start(void)
{
	number_blocks = calloc(VB_BLOCKS, sizeof(*number_blocks));
	if (!number_blocks)
		return vb_refuse(ENOMEM, "no memory for the table of QP numbers");
	numbers.cursor = FIRST_ORDINARY;
	return add_block(vb_fabric_member());
}

void numbers_reset(void)
{
	for (uint32_t i = 0; i < numbers.block_count; i++)
		free(own_blocks[i]);
	free(number_blocks);
	number_blocks = NULL;
	memset(&numbers, 0, sizeof(numbers));
}

/* A quarter stays free, which keeps the search short. */
static int make_room(void)
{
	int block;

	if (numbers.used < numbers.block_count * VB_BLOCK_SIZE / 4 * 3)
		return 0;
	block = vb_link_claim_block();
	if (block < 0)
		return vb_refuse(-block, "cannot claim more QP numbers in the fabric: %s",
				 strerror(-block));
	return add_block(block);
}

static int take(uint32_t position, enum number_kind kind)
{
	struct number_block *block = own_blocks[position / VB_BLOCK_SIZE];

	if (vb_load(&block->kinds[position % VB_BLOCK_SIZE]) != NUMBER_FREE)
		return 0;
	vb_store(&block->kinds[position % VB_BLOCK_SIZE], kind);
	numbers.used++;
	numbers.used_by[kind]++;
	return (int)(block->first + position % VB_BLOCK_SIZE);
}

int number_alloc(enum number_kind kind)
{
	int number;

	vb_lock(&numbers.lock);
	if (numbers.used_by[kind] >= kinds[kind].limit)
		number = vb_refuse(ENOMEM, "all %u %s are in use", kinds[kind].limit,
				   kinds[kind].name);
	else
		number = make_room();
	while (!number) {
		if (numbers.cursor >= numbers.block_count * VB_BLOCK_SIZE)
			numbers.cursor = FIRST_ORDINARY;
		number = take(numbers.cursor++, kind);
	}
	vb_unlock(&numbers.lock);
	return number;
}

int number_alloc_gsi(void)
{
	int number;

	vb_lock(&numbers.lock);
	number = take(VB_GSI_INDEX, NUMBER_QP);
	vb_unlock(&numbers.lock);
	return number ?: vb_refuse(EBUSY, "this process already has its QP 1");
}

static struct number_block *block_of(uint32_t number)
{
	return vb_load(&number_blocks[number >> VB_BLOCK_BITS]);
}

void number_publish(uint32_t number, void *object)
{
	vb_lock(&numbers.lock);
	/* The object's contents, before a delivery finds it. */
	vb_store_release(&block_of(number)->objects[number % VB_BLOCK_SIZE], object);
	vb_unlock(&numbers.lock);
}

void number_free(uint32_t number)
{
	_Atomic uint8_t *kind = &block_of(number)->kinds[number % VB_BLOCK_SIZE];

	vb_lock(&numbers.lock);
	numbers.used--;
	numbers.used_by[vb_load(kind)]--;
	vb_store(kind, NUMBER_FREE);
	vb_unlock(&numbers.lock);
}

void numbers_for_qp(uint32_t qpn, void (*visit)(struct vb_qp *qp, void *argument), void *argument)
{
	struct vb_qp *qp;

	vb_lock(&numbers.lock);
	qp = number_find(qpn, NUMBER_QP);
	if (qp)
		visit(qp, argument);
	vb_unlock(&numbers.lock);
}

void numbers_for_each_qp(void (*visit)(struct vb_qp *qp, void *argument), void *argument)
{
	vb_lock(&numbers.lock);
	for (uint32_t i = 0; i < numbers.block_count; i++) {
		for (uint32_t index = 0; index < VB_BLOCK_SIZE; index++) {
			struct vb_qp *qp = number_find(own_blocks[i]->first + index, NUMBER_QP);

			if (qp)
				visit(qp, argument);
		}
	}
	vb_unlock(&numbers.lock);
}

int vb_qpn_reserve(void)
{
	return number_alloc(NUMBER_RESERVED);
}

void vb_qpn_release(uint32_t qpn)
{
	number_free(qpn);
}

uint32_t vb_gsi_qpn(uint32_t member)
{
	return member << VB_BLOCK_BITS | VB_GSI_INDEX;
}

uint32_t vb_qpn_member(uint32_t qpn)
{
	return vb_claim_owner(VB_CLAIM_BLOCK, qpn >> VB_BLOCK_BITS);
}
