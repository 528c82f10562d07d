// SPDX-License-Identifier: BSD-2-Clause
/* Faults of the control path: failed calls, memory that cannot be pinned, connection requests. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "device/debug/fault/sweep.h"
#include "util/clock.h"

static _Atomic uint64_t pinned_bytes;

/* What a program needs to learn of the device's end, and to clean up after it. */
static bool works_on_a_dead_device(const char *call)
{
	/* Of the kernel's calls, those that make an object need the firmware. */
	if (is_kernel_call(call))
		return strncmp(call, "ib_alloc", 8) != 0 && strncmp(call, "ib_create", 9) != 0;
	return vb_call_cleans_up(call) || strstr(call, "_get_cm") || strstr(call, "_get_dev") ||
	       strstr(call, "query_port");
}

int faults_admit_call(void)
{
	struct chance chance = { .call = vb_current_call };
	struct vb_fault_spec fault;

	faults_load();
	/* A call that is made of others gets one chance, before it has changed anything. */
	if (!fault_is_armed(VB_BIT(VB_FAULT_CALL) | VB_BIT(VB_FAULT_DEVICE_FATAL)) ||
	    !chance.call || vb_call_admitted)
		return 0;
	vb_call_admitted = true;
	/* An inline function of the headers calls one whose name begins with an underscore. */
	chance.call += *chance.call == '_';
	if (!is_control_call(chance.call) && !is_kernel_call(chance.call))
		return 0;
	if (outage_is_fatal() && !works_on_a_dead_device(chance.call))
		return vb_refuse(EIO, "the device has died, by the fault device-fatal");
	if (!fault_strikes(VB_FAULT_CALL, &chance, &fault))
		return 0;
	if (is_of_sweep(&fault))
		sweep_note_site();
	return vb_refuse((int)fault.error, "failed on purpose, by the fault %s", fault.text);
}

/* As Linux counts: whole pages, and each region by itself. */
static uint64_t page_bytes(uint64_t address, uint64_t length)
{
	const uint64_t page = getpagesize();

	return length ? vb_align(address % page + length, page) : 0;
}

int faults_pin(uint64_t address, uint64_t length)
{
	const uint64_t wanted = page_bytes(address, length);
	const uint64_t others = atomic_fetch_add(&pinned_bytes, wanted);
	struct vb_fault_spec fault;

	if (!wanted || !fault_is_armed(VB_BIT(VB_FAULT_MEMLOCK)) ||
	    !fault_in_force(VB_FAULT_MEMLOCK, vb_now(), &fault) || others + wanted <= fault.limit)
		return 0;
	atomic_fetch_sub(&pinned_bytes, wanted);
	faults_count_lasting(VB_FAULT_MEMLOCK, vb_now(), others + wanted);
	return vb_refuse(ENOMEM,
			 "%" PRIu64 " bytes cannot be pinned beside the %" PRIu64
			 " that are, by the fault %s",
			 wanted, others, fault.text);
}

void faults_unpin(uint64_t address, uint64_t length)
{
	atomic_fetch_sub(&pinned_bytes, page_bytes(address, length));
}

void pinned_reset(void)
{
	vb_store(&pinned_bytes, 0);
}

bool fault_strikes_connection(enum vb_fault_kind kind, struct vb_fault_spec *struck)
{
	if (!fault_strikes(kind, &(struct chance){ 0 }, struck))
		return false;
	vb_explain_refusal(NULL, "the fault %s strikes a connection request", struck->text);
	return true;
}
