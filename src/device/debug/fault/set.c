// SPDX-License-Identifier: BSD-2-Clause
/* The faults of this process, and the decision whether one strikes. */
#include "device/debug/fault/set.h"

#include <errno.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/debug/fault/sweep.h"
#include "device/debug/tap.h"
#include "device/transport/transport.h"
#include "fabric/fabric.h"
#include "util/clock.h"
#include "util/journal.h"
#include "util/settings.h"
#include "util/site.h"

struct fault {
	struct vb_fault_spec spec;
	struct pool_fault state;
	uint64_t seed;
	bool applies; /* to this process */
};

_Atomic unsigned int faults_armed;

static struct {
	struct vb_lock lock; /* no other is taken under it */
	int count;
	struct fault all[VB_MAX_FAULTS];
	struct pool_fault *shown; /* while the device runs: a copy of those that apply, in order */
	_Atomic bool enrolled;	  /* this very process has made an RDMA call */
	uint32_t instance;
	/* No QP has a number of the first block, so those can stand for the first QPs created. */
	uint32_t created;
	uint32_t first_qps[VB_BLOCK_SIZE];
} faults;

#define for_each_fault(fault) \
	for (struct fault *fault = faults.all; fault != faults.all + faults.count; fault++)

static bool names_this_process(const struct vb_fault_spec *spec)
{
	uint64_t pid;

	if (spec->instance && spec->instance != faults.instance)
		return false;
	if (vb_parse_number(spec->process, &pid, NULL))
		return pid == (uint64_t)getpid();
	return !*spec->process || !fnmatch(spec->process, process_name(), 0) ||
	       !fnmatch(spec->process, program_invocation_name, 0);
}

/* Needs the lock, as do the next three. */
static void show(void)
{
	struct pool_fault *shown = faults.shown;

	for_each_fault(fault)
		if (shown && fault->applies)
			*shown++ = fault->state;
	if (shown && shown != faults.shown + VB_MAX_FAULTS)
		*shown->text = '\0';
}

static void arm(void)
{
	unsigned int kinds = surveyed_kinds();

	for_each_fault(fault) {
		fault->applies = names_this_process(&fault->spec);
		kinds |= fault->applies ? VB_BIT(fault->spec.kind) : 0;
	}
	vb_store(&faults_armed, kinds);
	show();
}

static void remove_where(bool (*is_over)(const struct fault *fault, uint64_t now), uint64_t now)
{
	int kept = 0;

	for_each_fault(fault)
		if (!is_over(fault, now))
			faults.all[kept++] = *fault;
	faults.count = kept;
	arm();
}

static void note_strike(struct fault *fault, uint32_t qpn, uint64_t now)
{
	if (!fault->state.strikes++)
		journal_add_once(VB_ENTRY_STRIKE, fault->spec.text);
	fault->state.last_strike = now;
	if (qpn)
		fault->state.struck_qps[qpn % STRUCK_QP_BITS / 64] |= UINT64_C(1) << qpn % 64;
}

static bool has_ended(const struct fault *fault, uint64_t now)
{
	return now >= fault->state.ends;
}

static bool has_lapsed(const struct fault *fault, uint64_t now)
{
	return has_ended(fault, now) && !fault->state.strikes;
}

static bool is_spent(const struct fault *fault, uint64_t now)
{
	return !fault->applies || fault->state.strikes >= fault->spec.count ||
	       has_ended(fault, now);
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
	if (faults.count + count > VB_MAX_FAULTS)
		remove_where(is_spent, now);
	if (faults.count + count > VB_MAX_FAULTS) {
		vb_reason_set(why, "a process takes at most %d faults", VB_MAX_FAULTS);
		applying = -1;
	}
	for (int i = 0; i < count && applying >= 0; i++) {
		const uint64_t begins = now + specs[i].after;
		struct fault *fault = &faults.all[faults.count++];

		*fault = (struct fault){
			.spec = specs[i],
			.seed = fault_mix(seed, i * VB_FAULT_KINDS + specs[i].kind),
			.state = { .kind = specs[i].kind,
				   .begins = begins,
				   .ends = begins + vb_min(specs[i].duration, VB_NEVER - begins),
				   .most_strikes = specs[i].count },
		};
		memcpy(fault->state.text, specs[i].text, sizeof(specs[i].text));
		applying += names_this_process(&specs[i]);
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

static void load_from(const char *text)
{
	struct vb_reason why;

	if (text && *text && add(text, vb_settings()->seed, &why) < 0)
		vb_say("no faults are set: %s", why.text);
}

static void load(void)
{
	load_from(vb_settings()->faults);
	load_from(vb_journal() ? vb_journal()->fault : NULL);
	/* The first trace loads a library, which must not happen under a lock. */
	if (vb_journal_is_of_sweep())
		site_of_call();
}

/* A long command may have more processes than its journal has room for, so only if it matters. */
static void enroll(void)
{
	bool counts = vb_journal_is_of_sweep();

	vb_lock(&faults.lock);
	for_each_fault(fault)
		counts |= !!fault->spec.instance;
	if (counts && !vb_load(&faults.enrolled))
		faults.instance = journal_enroll();
	arm();
	/* The faults' arming, before the word that lets other threads pass by. */
	vb_store_release(&faults.enrolled, true);
	vb_unlock(&faults.lock);
	if (counts && !vb_journal())
		vb_say("instance= counts the processes of a verbatim run, and this is in none");
}

void faults_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (likely(vb_load_acquire(&faults.enrolled)))
		return;
	pthread_once(&once, load);
	enroll();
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
	vb_lock(&faults.lock);
	faults.shown = pool_faults();
	vb_unlock(&faults.lock);
	outage_start();
	faults_take_effect();
}

static bool has_killed_the_device(const struct fault *fault, uint64_t now)
{
	return fault->spec.kind == VB_FAULT_DEVICE_FATAL && now >= fault->state.begins &&
	       outage_is_fatal();
}

void faults_stop(void)
{
	vb_lock(&faults.lock);
	faults.shown = NULL;
	remove_where(has_killed_the_device, vb_now());
	vb_unlock(&faults.lock);
	outage_reset();
	packets_reset(false);
}

void faults_forget(void)
{
	faults.lock = (struct vb_lock){ 0 };
	faults.created = faults.instance = 0;
	faults.shown = NULL;
	vb_store(&faults.enrolled, false);
	arm();
	outage_reset();
	packets_reset(true);
	pinned_reset();
}

bool faults_copy(unsigned int index, struct pool_fault *copy)
{
	bool found = false;

	if (!vb_load(&faults.enrolled) || !tap_lock_on_the_way_out(&faults.lock))
		return false;
	for_each_fault(fault) {
		if (fault->applies && !found && !index--) {
			*copy = fault->state;
			found = true;
		}
	}
	vb_unlock(&faults.lock);
	return found;
}

/* An order is "SEED FAULTS" or "SEED clear". The reply begins with the outcome. */
void faults_accept_order(const char *order, struct vb_reason *reply)
{
	struct vb_reason why = { "" };
	char *text;
	const uint64_t seed = strtoull(order, &text, 10);
	const bool clears = !strcmp(text, " " VB_CLEAR_FAULTS);
	const uint64_t until = clears ? VB_NEVER : vb_now();
	int applying;

	faults_report_unstruck(until);
	vb_lock(&faults.lock);
	remove_where(clears ? has_ended : has_lapsed, until);
	vb_unlock(&faults.lock);
	applying = clears ? 1 : add(text, seed, &why);
	vb_reason_set(reply, "%c%d (%.64s)%s%s",
		      applying > 0 ? VB_ORDER_TAKEN
		      : applying   ? VB_ORDER_REFUSED
				   : VB_ORDER_NOT_MINE,
		      getpid(), process_name(), applying < 0 ? ": " : "",
		      applying < 0 ? why.text : "");
}

void faults_note_qp(uint32_t qpn)
{
	bool is_target = false;

	vb_lock(&faults.lock);
	if (faults.created < VB_BLOCK_SIZE - 1) {
		faults.first_qps[++faults.created] = qpn;
		for_each_fault(fault)
			is_target |= fault->applies && fault->spec.qp == faults.created &&
				     is_of_sweep(&fault->spec);
	}
	vb_unlock(&faults.lock);
	if (is_target)
		sweep_note_site();
}

/* Needs the lock. What qp= takes for @qpn, or 0. */
static uint32_t place_of_qp(uint32_t qpn)
{
	uint32_t place = faults.created;

	while (place && faults.first_qps[place] != qpn)
		place--;
	return place;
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
	       (!chance->call || vb_call_matches(spec->name, chance->call)) &&
	       (!chance->allows || chance->allows(spec));
}

static bool in_force(const struct fault *fault, enum vb_fault_kind kind, uint64_t now)
{
	return fault->spec.kind == kind && fault->applies && now >= fault->state.begins &&
	       now < fault->state.ends;
}

static bool takes_chance(struct fault *fault, const struct chance *chance, uint64_t now)
{
	const struct vb_fault_spec *spec = &fault->spec;
	const bool asked_for = spec->given & VB_BIT(VB_FAULT_KEY_OPCODE);

	if (!chance->repeated && (asked_for || !chance->incidental))
		fault->state.chances++;
	if (fault->state.chances < spec->nth || fault->state.strikes >= spec->count ||
	    fault_mix(fault->seed, chance->identity ?: fault->state.chances) % VB_CERTAIN >=
		    spec->rate)
		return false;
	note_strike(fault, chance->qpn, now);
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
	for_each_fault(fault) {
		if (in_force(fault, kind, now) && selects(&fault->spec, chance) &&
		    takes_chance(fault, chance, now) && !strikes) {
			*struck = fault->spec;
			strikes = true;
		}
	}
	if (surveyed_kinds() & VB_BIT(kind))
		survey_chance(chance, place_of_qp(chance->qpn));
	show();
	vb_unlock(&faults.lock);
	return strikes;
}

void faults_count_lasting(enum vb_fault_kind kind, uint64_t now, uint64_t pinned)
{
	vb_lock(&faults.lock);
	for_each_fault(fault)
		if (in_force(fault, kind, now) &&
		    (kind == VB_FAULT_MEMLOCK ? pinned > fault->spec.limit : !fault->state.strikes))
			note_strike(fault, 0, now);
	show();
	vb_unlock(&faults.lock);
}

bool fault_in_force(enum vb_fault_kind kind, uint64_t now, struct vb_fault_spec *lowest)
{
	bool found = false;

	vb_lock(&faults.lock);
	for_each_fault(fault) {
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
	for_each_fault(fault)
		if ((kinds & VB_BIT(fault->spec.kind)) && fault->applies && now < fault->state.ends)
			next = vb_min(next, now < fault->state.begins ? fault->state.begins
								      : fault->state.ends);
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
