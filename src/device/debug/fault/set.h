/* SPDX-License-Identifier: BSD-2-Clause */
/* The faults of this process, and the decision whether one strikes. */
#ifndef VB_DEVICE_DEBUG_FAULT_SET_H
#define VB_DEVICE_DEBUG_FAULT_SET_H

#include "device/debug/fault/fault.h"
#include "device/hca/pool_file.h"

/* Something that a fault could strike. What is zero is not compared with the selectors. */
struct chance {
	const char *call;
	uint32_t qpn; /* of our QP, and then its transport counts too */
	enum vb_service service;
	unsigned int opcode, direction;
	bool (*allows)(const struct vb_fault_spec *spec); /* a further condition */
	/* These depend on timing, so nth= counts no repeat, and the incidental only if named. */
	bool repeated, incidental;
	/* What decides under rate=. By default it is the chance's place among the fault's own. */
	uint64_t identity;
};

/* At each control call: the first of a process reads the settings. */
void faults_load(void);
/* Of those that apply to this process. Returns false at the end. */
bool faults_copy(unsigned int index, struct pool_fault *copy);

/* Whether a fault of @kind strikes. If so, it is copied to @struck. */
bool fault_strikes(enum vb_fault_kind kind, const struct chance *chance,
		   struct vb_fault_spec *struck);

/* For faults that last: whether one of @kind is in force, and which has the lowest limit. */
bool fault_in_force(enum vb_fault_kind kind, uint64_t now, struct vb_fault_spec *lowest);
/* An outage has shown, or @pinned bytes were too many. */
void faults_count_lasting(enum vb_fault_kind kind, uint64_t now, uint64_t pinned);
/* When next one of @kinds begins or ends; or VB_NEVER. */
uint64_t faults_next_change(unsigned int kinds, uint64_t now);

/* 0 for what is no packet of InfiniBand's. */
unsigned int fault_opcode_of(enum vb_op op);

/* Has both ends of a channel count on loss from now on. Needs the tx_lock. */
void fault_make_lossy(struct vb_channel *channel);

/* Splitmix64's finalizer. */
static inline uint64_t fault_mix(uint64_t a, uint64_t b)
{
	uint64_t x = a + (b + 1) * UINT64_C(0x9e3779b97f4a7c15);

	x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
	return x ^ x >> 31;
}

/* The parts' own state: see faults_stop() and faults_forget(). */
void outage_start(void);
void outage_reset(void);
bool outage_is_fatal(void);
bool outage_is_down(void);
void packets_reset(bool forked);
void pinned_reset(void);

#endif
