// SPDX-License-Identifier: BSD-2-Clause
/*
 * An operation's address is a mapping with no access. Each load or store there faults, and the
 * handler does the operation on the device memory in the instruction's place.
 */
#include "mlx5/memic.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mlx5/context.h"
#include "util/guarded_copy.h"
#include "util/move.h"

enum {
	MAX_WINDOWS = 1024
};

/* The program unmaps a window by itself, so an entry stays until its memory or place is reused. */
static struct window {
	_Atomic(char *) start; /* NULL while the entry is free */
	size_t length;
	char *memory;
	enum memic_operation operation;
	const struct driver_data *owner;
} windows[MAX_WINDOWS];

#define OPERATE(type)                                                     \
	(adds ? __atomic_fetch_add((type *)word, value, __ATOMIC_SEQ_CST) \
	      : __atomic_exchange_n((type *)word, value, __ATOMIC_SEQ_CST))

/* Returns what the word held before. */
static uint64_t operate(const struct window *window, void *word, const struct move *move)
{
	const bool adds = window->operation == MEMIC_INCREMENT;
	const uint64_t of_a_load = adds ? 0 : 1;
	const uint64_t value = move->stores ? move->value : of_a_load;

	switch (move->size) {
	case 1:
		return OPERATE(uint8_t);
	case 2:
		return OPERATE(uint16_t);
	case 4:
		return OPERATE(uint32_t);
	default:
		return OPERATE(uint64_t);
	}
}

static bool handle_fault(const siginfo_t *info, void *context)
{
	struct move move;

	if (info->si_signo != SIGSEGV || info->si_code != SEGV_ACCERR)
		return false;
	for (struct window *window = windows; window < windows + MAX_WINDOWS; window++) {
		/* The start, before the rest of the entry. */
		uintptr_t start = (uintptr_t)vb_load_acquire(&window->start);
		size_t offset = (uintptr_t)info->si_addr - start;

		if (!start || offset >= window->length)
			continue;
		if (!vb_move_decode(context, &move) || move.is_vector || offset % move.size ||
		    move.size > window->length - offset)
			return false;
		vb_move_finish(context, &move,
			       &(uint64_t){ operate(window, window->memory + offset, &move) });
		return true;
	}
	return false;
}

static void release_windows(struct driver_data *self)
{
	vb_objects_lock();
	for (struct window *window = windows; window < windows + MAX_WINDOWS; window++)
		if (window->owner == self)
			vb_store(&window->start, NULL);
	vb_objects_unlock();
	free(self);
}

static bool is_stale(const struct window *window, const char *start, size_t length)
{
	char *old = vb_load(&window->start);

	return (uintptr_t)old < (uintptr_t)start + length &&
	       (uintptr_t)start < (uintptr_t)old + window->length;
}

static int add_window(struct user_dm *dm, char *start, enum memic_operation operation)
{
	size_t length = dm->block->length;
	struct window *chosen = NULL;

	if (!dm->driver)
		dm->driver = malloc(sizeof(*dm->driver));
	if (!dm->driver)
		return vb_refuse(ENOMEM, "no memory for the mapping");
	dm->driver->release = release_windows;
	for (struct window *window = windows; window < windows + MAX_WINDOWS; window++) {
		if (is_stale(window, start, length))
			vb_store(&window->start, NULL);
		if (!chosen && !vb_load(&window->start))
			chosen = window;
	}
	if (!chosen)
		return vb_refuse(ENOMEM, "%d operation addresses are mapped already", MAX_WINDOWS);
	chosen->length = length;
	chosen->memory = dm->block->memory;
	chosen->operation = operation;
	chosen->owner = dm->driver;
	vb_store_release(&chosen->start, start);
	return 0;
}

void *mlx5dv_dm_map_op_addr(struct ibv_dm *dm, uint8_t op)
{
	VB_CALL();
	struct user_dm *memory = to_user_dm(dm);
	int err = refuse_if_null(dm) ?: direct_admit(dm->context);
	char *start;

	if (!err && (op > MEMIC_TEST_AND_SET || !(MEMIC_OPERATIONS & 1 << op)))
		err = vb_refuse(EOPNOTSUPP, "the device memory has no operation %u", op);
	if (!err && !memory->block)
		err = vb_refuse(EINVAL, "the device memory was freed through another handle");
	if (err)
		return return_null(err);
	start = mmap(NULL, memory->block->length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (start == MAP_FAILED)
		return return_null(vb_refuse(ENOMEM, "no room for the mapping"));
	vb_guarded_set_emulator(VB_EMULATE_MEMIC, handle_fault);
	vb_objects_lock();
	err = add_window(memory, start, op);
	vb_objects_unlock();
	if (err)
		munmap(start, memory->block->length);
	return err ? return_null(err) : start;
}
