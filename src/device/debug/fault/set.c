// SPDX-License-Identifier: BSD-2-Clause
/* The faults of this process, and the decision whether one strikes. */
#include "device/debug/fault/set.h"

#include <errno.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/debug/tap.h"
#include "device/transport/transport.h"
#include "fabric/fabric.h"
#include "util/clock.h"
#include "util/settings.h"

struct fault {
	struct vb_fault_spec spec;
	uint64_t seed;
	uint64_t begins, ends;
	uint64_t chances, strikes;
	bool applies; /* to this process */
};

_Atomic unsigned int faults_armed;

static struct {
	struct vb_lock lock; /* no other is taken under it */
	int count;
	struct fault all[VB_MAX_FAULTS];
	/* No QP has a number of the first block, so those can stand for the first QPs created. */
	uint32_t created;
	uint32_t first_qps[VB_BLOCK_SIZE];
} faults;

static bool names_this_process(const char *process)
{
	uint64_t pid;

	if (vb_parse_number(process, &pid, NULL))
		return pid == (uint64_t)getpid();
	return !*process || !fnmatch(process, program_invocation_short_name, 0) ||
	       !fnmatch(process, program_invocation_name, 0);
}

/* Needs the lock. */
static void arm(void)
{
	unsigned int kinds = 0;

	for (struct fault *fault = faults.all; fault != faults.all + faults.count; fault++) {
		fault->applies = names_this_process(fault->spec.process);
		kinds |= fault->applies ? VB_BIT(fault->spec.kind) : 0;
	}
	vb_store(&faults_armed, kinds);
}

/* Needs the lock. */
static void remove_where(bool (*is_over)(const struct fault *fault, uint64_t now))
{
	const uint64_t now = vb_now();
	int kept = 0;

	for (int i = 0; i < faults.count; i++)
		if (!is_over(&faults.all[i], now))
			faults.all[kept++] = faults.all[i];
	faults.count = kept;
	arm();
}

static bool is_spent(const struct fault *fault, uint64_t now)
{
	return !fault->applies || now >= fault->ends || fault->strikes >= fault->spec.count;
}

/* Adds all or none, unarmed. Returns how many apply to this process, or -1 with a reason. */
static int add(const char *text, uint64_t seed, struct vb_reason *why)
{
	struct vb_fault_spec *specs = calloc(VB_MAX_FAULTS, sizeof(*specs));
	const int count = specs ? vb_faults_parse(text, specs, why) : -ENOMEM;
	const uint64_t now = vb_now();
	int applying = count < 0 ? -1 : 0;

	if (!specs)
		vb_reason_set(why, "it has no memory left");
	vb_lock(&faults.lock);
	remove_where(is_spent);
	if (faults.count + count > VB_MAX_FAULTS) {
		vb_reason_set(why, "a process takes at most %d faults", VB_MAX_FAULTS);
		applying = -1;
	}
	for (int i = 0; i < count && applying >= 0; i++) {
		const uint64_t begins = now + specs[i].after;

		faults.all[faults.count++] = (struct fault){
			.spec = specs[i],
			.seed = fault_mix(seed, i * VB_FAULT_KINDS + specs[i].kind),
			.begins = begins,
			.ends = begins + vb_min(specs[i].duration, VB_NEVER - begins),
		};
		applying += names_this_process(specs[i].process);
	}
	vb_unlock(&faults.lock);
	free(specs);
	return applying;
}

static void lock_and_arm(void)
{
	vb_lock(&faults.lock);
	arm();
	vb_unlock(&faults.lock);
}

static void load(void)
{
	struct vb_reason why;

	if (vb_settings()->faults && add(vb_settings()->faults, vb_settings()->seed, &why) < 0)
		vb_say("no faults are set: %s", why.text);
	lock_and_arm();
}

void faults_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
}

void faults_take_effect(void)
{
	lock_and_arm();
	if (fault_is_armed(PACKET_FAULTS))
		tap_open();
	slow_review_all();
	outage_review();
}

void faults_start(void)
{
	faults_load();
	outage_start();
	faults_take_effect();
}

static bool has_killed_the_device(const struct fault *fault, uint64_t now)
{
	return fault->spec.kind == VB_FAULT_DEVICE_FATAL && now >= fault->begins &&
	       outage_is_fatal();
}

void faults_stop(void)
{
	vb_lock(&faults.lock);
	remove_where(has_killed_the_device);
	vb_unlock(&faults.lock);
	outage_reset();
	packets_reset(false);
}

void faults_forget(void)
{
	faults.lock = (struct vb_lock){ 0 };
	faults.created = 0;
	arm();
	outage_reset();
	packets_reset(true);
	pinned_reset();
}

/* An order is "SEED FAULTS" or "SEED clear". The reply begins with the outcome. */
void faults_accept_order(const char *order, struct vb_reason *reply)
{
	struct vb_reason why = { "" };
	char *text;
	const uint64_t seed = strtoull(order, &text, 10);
	int applying = 1;

	if (strcmp(text, " " VB_CLEAR_FAULTS) != 0) {
		applying = add(text, seed, &why);
	} else {
		vb_lock(&faults.lock);
		faults.count = 0;
		vb_unlock(&faults.lock);
	}
	vb_reason_set(reply, "%c%d (%.64s)%s%s",
		      applying > 0 ? VB_ORDER_TAKEN
		      : applying   ? VB_ORDER_REFUSED
				   : VB_ORDER_NOT_MINE,
		      getpid(), program_invocation_short_name, applying < 0 ? ": " : "",
		      applying < 0 ? why.text : "");
}

void faults_note_qp(uint32_t qpn)
{
	vb_lock(&faults.lock);
	if (faults.created < VB_BLOCK_SIZE - 1)
		faults.first_qps[++faults.created] = qpn;
	vb_unlock(&faults.lock);
}

static bool selects_qp(const struct vb_fault_spec *spec, const struct chance *chance)
{
	const uint64_t qpn = spec->qp <= faults.created ? faults.first_qps[spec->qp] : spec->qp;

	return (spec->transports & VB_BIT(chance->service)) && (!spec->qp || qpn == chance->qpn);
}

static bool selects(const struct vb_fault_spec *spec, const struct chance *chance)
{
	return (!chance->opcode ||
		((spec->opcodes & chance->opcode) && selects_qp(spec, chance))) &&
	       (!chance->direction || (spec->directions & chance->direction)) &&
	       (!chance->call || call_matches(spec->name, chance->call)) &&
	       (!chance->allows || chance->allows(spec));
}

static bool in_force(const struct fault *fault, enum vb_fault_kind kind, uint64_t now)
{
	return fault->spec.kind == kind && fault->applies && now >= fault->begins &&
	       now < fault->ends;
}

static bool takes_chance(struct fault *fault, const struct chance *chance)
{
	const struct vb_fault_spec *spec = &fault->spec;
	const bool asked_for = spec->given & VB_BIT(VB_FAULT_KEY_OPCODE);

	if (!chance->repeated && (asked_for || !chance->incidental))
		fault->chances++;
	if (fault->chances < spec->nth || fault->strikes >= spec->count ||
	    fault_mix(fault->seed, chance->identity ?: fault->chances) % VB_CERTAIN >= spec->rate)
		return false;
	fault->strikes++;
	return true;
}

bool fault_strikes(enum vb_fault_kind kind, const struct chance *chance,
		   struct vb_fault_spec *struck)
{
	bool strikes = false;
	uint64_t now;

	if (!fault_is_armed(VB_BIT(kind)))
		return false;
	now = vb_now();
	vb_lock(&faults.lock);
	/* Each fault counts its chances whatever the others do. */
	for (struct fault *fault = faults.all; fault != faults.all + faults.count; fault++) {
		if (in_force(fault, kind, now) && selects(&fault->spec, chance) &&
		    takes_chance(fault, chance) && !strikes) {
			*struck = fault->spec;
			strikes = true;
		}
	}
	vb_unlock(&faults.lock);
	return strikes;
}

bool fault_in_force(enum vb_fault_kind kind, uint64_t now, struct vb_fault_spec *lowest)
{
	bool found = false;

	vb_lock(&faults.lock);
	for (struct fault *fault = faults.all; fault != faults.all + faults.count; fault++) {
		if (in_force(fault, kind, now) && (!found || fault->spec.limit < lowest->limit)) {
			*lowest = fault->spec;
			found = true;
		}
	}
	vb_unlock(&faults.lock);
	return found;
}

uint64_t faults_next_change(unsigned int kinds, uint64_t now)
{
	uint64_t next = VB_NEVER;

	vb_lock(&faults.lock);
	for (struct fault *fault = faults.all; fault != faults.all + faults.count; fault++)
		if ((kinds & VB_BIT(fault->spec.kind)) && fault->applies && now < fault->ends)
			next = vb_min(next, now < fault->begins ? fault->begins : fault->ends);
	vb_unlock(&faults.lock);
	return next;
}

unsigned int fault_opcode_of(enum vb_op op)
{
	static const unsigned int opcodes[VB_OPS] = {
		[VB_OP_SEND] = VB_ON_SEND,
		[VB_OP_WRITE] = VB_ON_WRITE,
		[VB_OP_READ] = VB_ON_READ,
		[VB_OP_CMP_SWAP] = VB_ON_CMP_SWAP,
		[VB_OP_FETCH_ADD] = VB_ON_FETCH_ADD,
		[VB_OP_MASKED_CMP_SWAP] = VB_ON_CMP_SWAP,
		[VB_OP_MASKED_FETCH_ADD] = VB_ON_FETCH_ADD,
		[VB_OP_ATOMIC_WRITE] = VB_ON_WRITE,
		[VB_OP_FLUSH] = VB_ON_FLUSH,
		[VB_OP_READ_RESPONSE] = VB_ON_RESPONSE,
		[VB_OP_ATOMIC_ACK] = VB_ON_RESPONSE,
		[VB_OP_ACK] = VB_ON_ACK,
	};

	return op < VB_OPS ? opcodes[op] : 0;
}
