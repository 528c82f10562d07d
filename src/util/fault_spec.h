/* SPDX-License-Identifier: BSD-2-Clause */
/* Faults as people write them, KIND:key=value,... and the tables that parse and list them. */
#ifndef VB_UTIL_FAULT_SPEC_H
#define VB_UTIL_FAULT_SPEC_H

#include "util/quantity.h"

enum {
	VB_MAX_FAULTS = 32,
	VB_FAULT_TEXT_BYTES = 256,
	VB_FAULT_NAME_BYTES = 64
};

enum vb_fault_kind {
	VB_FAULT_DROP,
	VB_FAULT_DUPLICATE,
	VB_FAULT_REORDER,
	VB_FAULT_DELAY,
	VB_FAULT_RNR,
	VB_FAULT_WC_ERROR,
	VB_FAULT_CALL,
	VB_FAULT_PORT_DOWN,
	VB_FAULT_DEVICE_FATAL,
	VB_FAULT_CM_REJECT,
	VB_FAULT_CM_TIMEOUT,
	VB_FAULT_MEMLOCK,
	VB_FAULT_KINDS
};

/* A fault, a key and the values below are each a bit of a mask. */
#define VB_BIT(number) (1U << (number))

#define PACKET_FAULTS                                                                    \
	(VB_BIT(VB_FAULT_DROP) | VB_BIT(VB_FAULT_DUPLICATE) | VB_BIT(VB_FAULT_REORDER) | \
	 VB_BIT(VB_FAULT_DELAY))
#define OUTAGES (VB_BIT(VB_FAULT_PORT_DOWN) | VB_BIT(VB_FAULT_DEVICE_FATAL))
/* Those that can leave a request unanswered. */
#define SILENCING_FAULTS (VB_BIT(VB_FAULT_DROP) | VB_BIT(VB_FAULT_DELAY) | OUTAGES)

enum vb_fault_direction {
	VB_OUTBOUND = 1 << 0,
	VB_INBOUND = 1 << 1
};

enum vb_fault_opcode {
	VB_ON_SEND = 1 << 0,
	VB_ON_WRITE = 1 << 1,
	VB_ON_READ = 1 << 2,
	VB_ON_CMP_SWAP = 1 << 3,
	VB_ON_FETCH_ADD = 1 << 4,
	VB_ON_FLUSH = 1 << 5,
	VB_ON_RESPONSE = 1 << 6,
	VB_ON_ACK = 1 << 7,
	VB_ON_CM = 1 << 8,
	VB_ON_RECV = 1 << 9,
	VB_ON_REQUESTS = VB_ON_RESPONSE - 1,
	VB_ON_PACKETS = VB_ON_RECV - 1,
};

enum vb_fault_key {
	VB_FAULT_KEY_TIME,
	VB_FAULT_KEY_STATUS,
	VB_FAULT_KEY_NAME,
	VB_FAULT_KEY_ERRNO,
	VB_FAULT_KEY_REASON,
	VB_FAULT_KEY_LIMIT,
	VB_FAULT_KEY_RATE,
	VB_FAULT_KEY_NTH,
	VB_FAULT_KEY_COUNT,
	VB_FAULT_KEY_AFTER,
	VB_FAULT_KEY_FOR,
	VB_FAULT_KEY_QP,
	VB_FAULT_KEY_TRANSPORT,
	VB_FAULT_KEY_OPCODE,
	VB_FAULT_KEY_DIRECTION,
	VB_FAULT_KEY_PROCESS,
	VB_FAULT_KEY_INSTANCE,
	VB_FAULT_KEYS
};

/* One fault. What was not given has its default. */
struct vb_fault_spec {
	enum vb_fault_kind kind;
	unsigned int given; /* a mask of keys */
	char text[VB_FAULT_TEXT_BYTES];

	/* What it does. */
	uint64_t time, status, error, reason, limit;
	/* When. */
	uint64_t rate, nth, count, after, duration;
	/* To what. The transports are a mask of enum vb_service. */
	uint64_t qp, transports, opcodes, directions, instance;
	char name[VB_FAULT_NAME_BYTES], process[VB_FAULT_NAME_BYTES];
};

/* A list of them ends with a NULL name. */
struct vb_choice {
	const char *name;
	uint64_t value;
	bool alias; /* accepted, but not listed */
};

struct vb_fault_key_info {
	const char *name, *argument, *help;
	const char *fallback; /* as it would be typed; or NULL */
	size_t offset;
	/* Either a function, or choices, of which a mask takes several: "send+write". */
	bool (*parse)(const char *text, void *field, struct vb_reason *why);
	const struct vb_choice *choices;
	bool is_mask;
};

struct vb_fault_kind_info {
	const char *name, *example, *help;
	unsigned int keys, required;
	unsigned int opcodes, usual_opcodes;
};

extern const struct vb_fault_kind_info vb_fault_kinds[VB_FAULT_KINDS];
extern const struct vb_fault_key_info vb_fault_keys[VB_FAULT_KEYS];

/* What `verbatim inject` takes in place of a fault, and how a process's reply to it begins. */
#define VB_CLEAR_FAULTS "clear"
enum {
	VB_ORDER_TAKEN = '+',
	VB_ORDER_NOT_MINE = '-',
	VB_ORDER_REFUSED = '!'
};

/*
 * Parses faults that are parted by ';' into @specs, which is NULL or has room for VB_MAX_FAULTS.
 * Returns how many there are, or -EINVAL with the valid choices.
 */
int vb_faults_parse(const char *text, struct vb_fault_spec *specs, struct vb_reason *why);

/* call_names.c: the calls that can be made to fail. Each list ends with NULL. */
extern const char *const vb_control_calls[], *const vb_kernel_calls[];
bool is_control_call(const char *name);
bool is_kernel_call(const char *name);
/* Whether @pattern, which may have '*', stands for the call that runs under @name. */
bool vb_call_matches(const char *pattern, const char *name);
bool vb_call_cleans_up(const char *name);
bool call_pattern_check(const char *pattern, struct vb_reason *why);

#endif
