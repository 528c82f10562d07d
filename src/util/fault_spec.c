// SPDX-License-Identifier: BSD-2-Clause
/* The kinds of fault and their keys, and the parser that reads those tables. */
#include "util/fault_spec.h"

#include <ctype.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "util/clock.h"

/* clang-format off */
#define STATUS(name, constant) { name, IBV_WC_##constant, false }
static const struct vb_choice statuses[] = {
	STATUS("loc_len_err", LOC_LEN_ERR),		STATUS("loc_qp_op_err", LOC_QP_OP_ERR),
	STATUS("loc_prot_err", LOC_PROT_ERR),		STATUS("wr_flush_err", WR_FLUSH_ERR),
	STATUS("mw_bind_err", MW_BIND_ERR),		STATUS("bad_resp_err", BAD_RESP_ERR),
	STATUS("loc_access_err", LOC_ACCESS_ERR),	STATUS("rem_inv_req_err", REM_INV_REQ_ERR),
	STATUS("rem_access_err", REM_ACCESS_ERR),	STATUS("rem_op_err", REM_OP_ERR),
	STATUS("retry_exc_err", RETRY_EXC_ERR),		STATUS("rnr_retry_exc_err", RNR_RETRY_EXC_ERR),
	STATUS("rem_abort_err", REM_ABORT_ERR),		STATUS("fatal_err", FATAL_ERR),
	STATUS("resp_timeout_err", RESP_TIMEOUT_ERR),	STATUS("general_err", GENERAL_ERR),
	{ 0 },
};

#define ERROR(name) { #name, name, false }
#define RARE(name) { #name, name, true }
static const struct vb_choice errors[] = {
	ERROR(EACCES), ERROR(EADDRINUSE), ERROR(EADDRNOTAVAIL), ERROR(EAGAIN), ERROR(EBADF),
	ERROR(EBUSY), ERROR(ECONNREFUSED), ERROR(ECONNRESET), ERROR(EEXIST), ERROR(EFAULT),
	ERROR(EHOSTUNREACH), ERROR(EINTR), ERROR(EINVAL), ERROR(EIO), ERROR(EMFILE),
	ERROR(ENETDOWN), ERROR(ENETUNREACH), ERROR(ENFILE), ERROR(ENOBUFS), ERROR(ENODATA),
	ERROR(ENODEV), ERROR(ENOENT), ERROR(ENOMEM), ERROR(ENOSPC), ERROR(ENOSYS),
	ERROR(EOPNOTSUPP), ERROR(EOVERFLOW), ERROR(EPERM), ERROR(EREMOTEIO), ERROR(ETIMEDOUT),
	RARE(E2BIG), RARE(EAFNOSUPPORT), RARE(EALREADY), RARE(ECANCELED), RARE(ECONNABORTED),
	RARE(EDEADLK), RARE(EDQUOT), RARE(EHOSTDOWN), RARE(EINPROGRESS), RARE(EISCONN),
	RARE(EMSGSIZE), RARE(ENOLINK), RARE(ENOTCONN), RARE(ENOTSUP), RARE(ENOTTY), RARE(ENXIO),
	RARE(EPIPE), RARE(EPROTO), RARE(EPROTONOSUPPORT), RARE(ERANGE), RARE(ESHUTDOWN),
	RARE(ETIME), RARE(EWOULDBLOCK),
	{ 0 },
};
/* clang-format on */

static const struct vb_choice opcodes[] = {
	{ "send", VB_ON_SEND, false },
	{ "write", VB_ON_WRITE, false },
	{ "read", VB_ON_READ, false },
	{ "atomic", VB_ON_CMP_SWAP | VB_ON_FETCH_ADD, false },
	{ "cmp-swap", VB_ON_CMP_SWAP, false },
	{ "fetch-add", VB_ON_FETCH_ADD, false },
	{ "flush", VB_ON_FLUSH, false },
	{ "response", VB_ON_RESPONSE, false },
	{ "ack", VB_ON_ACK, false },
	{ "cm", VB_ON_CM, false },
	{ "recv", VB_ON_RECV, false },
	{ "rdma-write", VB_ON_WRITE, true },
	{ "rdma-read", VB_ON_READ, true },
	{ "atomic-cmp-and-swp", VB_ON_CMP_SWAP, true },
	{ "comp-swap", VB_ON_CMP_SWAP, true },
	{ "atomic-fetch-and-add", VB_ON_FETCH_ADD, true },
	{ "receive", VB_ON_RECV, true },
	{ 0 },
};

/* In the order of enum vb_service. */
static const struct vb_choice transports[] = {
	{ "rc", VB_BIT(0), false },
	{ "uc", VB_BIT(1), false },
	{ "ud", VB_BIT(2), false },
	{ "xrc", VB_BIT(3), false },
	{ "dc", VB_BIT(4), false },
	{ "raw", VB_BIT(5), false },
	{ 0 },
};

static const struct vb_choice directions[] = {
	{ "out", VB_OUTBOUND, false },
	{ "in", VB_INBOUND, false },
	{ "both", VB_OUTBOUND | VB_INBOUND, false },
	{ "tx", VB_OUTBOUND, true },
	{ "rx", VB_INBOUND, true },
	{ 0 },
};

static char folded(char c)
{
	return c == '_' ? '-' : (char)tolower((unsigned char)c);
}

/* Case does not count, nor does the choice between '-' and '_'. */
static bool same_word(const char *a, const char *b)
{
	for (; *a && folded(*a) == folded(*b); a++)
		b++;
	return !*a && !*b;
}

/* Cuts the next piece off *@rest, which is NULL after the last, and trims it. */
static char *next_piece(char **rest, const char *separators)
{
	char *piece = strsep(rest, separators);
	size_t length;

	piece += strspn(piece, " \t\n");
	for (length = strlen(piece); length && isspace((unsigned char)piece[length - 1]);)
		piece[--length] = '\0';
	return piece;
}

/* Adds to a reason that ends in a colon, or in a list after one. */
static void offer(struct vb_reason *why, const char *name)
{
	const size_t used = strlen(why->text);

	snprintf(why->text + used, sizeof(why->text) - used, "%s %s",
		 why->text[used - 1] == ':' ? "" : ",", name);
}

/* @allowed is a mask that the choice's value must lie in. */
static bool choose(const struct vb_choice *choices, uint64_t allowed, const char *word,
		   uint64_t *value, struct vb_reason *why)
{
	static const char *const prefixes[] = { "ibv_wc_", "ib_wc_", "ibv_wr_", "ibv_qpt_" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (!strncasecmp(word, prefixes[i], strlen(prefixes[i])))
			word += strlen(prefixes[i]);
	vb_reason_set(why, "use one of:");
	for (const struct vb_choice *choice = choices; choice->name; choice++) {
		if (choice->value & ~allowed)
			continue;
		if (same_word(choice->name, word)) {
			*value = choice->value;
			return true;
		}
		if (!choice->alias)
			offer(why, choice->name);
	}
	return false;
}

static bool parse_time(const char *text, void *field, struct vb_reason *why)
{
	return vb_parse_time(text, field, why);
}

static bool parse_size(const char *text, void *field, struct vb_reason *why)
{
	return vb_parse_size(text, field, why);
}

static bool parse_rate(const char *text, void *field, struct vb_reason *why)
{
	return vb_parse_rate(text, field, why);
}

static bool parse_up_to(const char *text, uint64_t highest, uint64_t *value)
{
	return vb_parse_number(text, value, NULL) && *value && *value <= highest;
}

static bool parse_nth(const char *text, void *field, struct vb_reason *why)
{
	return parse_up_to(text, UINT64_MAX, field) ||
	       vb_because(why, "give a whole number; the first is 1");
}

static bool parse_count(const char *text, void *field, struct vb_reason *why)
{
	*(uint64_t *)field = UINT64_MAX;
	return same_word(text, "all") || parse_up_to(text, UINT64_MAX, field) ||
	       vb_because(why, "give a whole number from 1 up, or all");
}

static bool parse_qp(const char *text, void *field, struct vb_reason *why)
{
	return parse_up_to(text, 0xffffff, field) ||
	       vb_because(why, "give a QP's number, such as 0x112, or 1 for the first one created");
}

static bool parse_reason(const char *text, void *field, struct vb_reason *why)
{
	return parse_up_to(text, UINT16_MAX, field) ||
	       vb_because(why,
			  "give a reason's code, such as 28 (by the program) or 8 (no listener)");
}

static bool parse_errno(const char *text, void *field, struct vb_reason *why)
{
	text += *text == '-';
	return parse_up_to(text, EHWPOISON, field) || choose(errors, UINT64_MAX, text, field, why);
}

/* Programs print a status by its number. */
static bool parse_status(const char *text, void *field, struct vb_reason *why)
{
	for (const struct vb_choice *choice = statuses; choice->name; choice++)
		if (vb_parse_number(text, field, NULL) && *(uint64_t *)field == choice->value)
			return true;
	return choose(statuses, UINT64_MAX, text, field, why);
}

static bool parse_process(const char *text, void *field, struct vb_reason *why)
{
	if (!*text || strlen(text) >= VB_FAULT_NAME_BYTES)
		return vb_because(why, "give a process id, or a program's name of up to %d bytes",
				  VB_FAULT_NAME_BYTES - 1);
	memcpy(field, text, strlen(text) + 1);
	return true;
}

static bool parse_call(const char *text, void *field, struct vb_reason *why)
{
	char *name = field;

	snprintf(name, VB_FAULT_NAME_BYTES, "%s", text);
	for (char *c = name; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return call_pattern_check(name, why);
}

#define FIELD(name) .offset = offsetof(struct vb_fault_spec, name)

const struct vb_fault_key_info vb_fault_keys[VB_FAULT_KEYS] = {
	[VB_FAULT_KEY_TIME] = { "time", "TIME",
				"How long a packet is held, or a connection request waits.",
				"200us", FIELD(time), .parse = parse_time },
	[VB_FAULT_KEY_STATUS] = { "status", "STATUS",
				  "The completion's status, by number or by name.", NULL,
				  FIELD(status), .parse = parse_status, .choices = statuses },
	[VB_FAULT_KEY_NAME] = { "name", "CALL", "The call. A '*' stands for any text.", NULL,
				FIELD(name), .parse = parse_call },
	[VB_FAULT_KEY_ERRNO] = { "errno", "ERRNO", "The call's error, by number or by name.",
				 "ENOMEM", FIELD(error), .parse = parse_errno, .choices = errors },
	[VB_FAULT_KEY_REASON] = { "reason", "N", "The status of the REJECTED event.", "28",
				  FIELD(reason), .parse = parse_reason },
	[VB_FAULT_KEY_LIMIT] = { "limit", "SIZE", "How much memory the process may pin.", NULL,
				 FIELD(limit), .parse = parse_size },
	[VB_FAULT_KEY_RATE] = { "rate", "RATE", "The share of its chances that the fault takes.",
				"100%", FIELD(rate), .parse = parse_rate },
	[VB_FAULT_KEY_NTH] = { "nth", "N",
			       "Wait for the Nth chance, and strike once, unless count or rate says more.",
			       NULL, FIELD(nth), .parse = parse_nth },
	[VB_FAULT_KEY_COUNT] = { "count", "N|all", "Strike no more than N times.", NULL,
				 FIELD(count), .parse = parse_count },
	[VB_FAULT_KEY_AFTER] = { "after", "TIME",
				 "Begin this long after the program's first RDMA call, or after the injection.",
				 NULL, FIELD(after), .parse = parse_time },
	[VB_FAULT_KEY_FOR] = { "for", "TIME", "End this long after the beginning.", NULL,
			       FIELD(duration), .parse = parse_time },
	[VB_FAULT_KEY_QP] = { "qp", "N",
			      "Only this QP of the process: its number, or from 1 to 255 its place in the order of creation.",
			      NULL, FIELD(qp), .parse = parse_qp },
	[VB_FAULT_KEY_TRANSPORT] = { "transport", "TYPE",
				     "Only QPs of this type. Join several with '+'.", NULL,
				     FIELD(transports), .choices = transports, .is_mask = true },
	[VB_FAULT_KEY_OPCODE] = { "opcode", "OPCODE", "Only this operation. Join several with '+'.",
				  NULL, FIELD(opcodes), .choices = opcodes, .is_mask = true },
	[VB_FAULT_KEY_DIRECTION] = { "direction", "WAY",
				     "Whether it strikes the packets that the process sends, or those that it gets.",
				     "out", FIELD(directions), .choices = directions },
	[VB_FAULT_KEY_PROCESS] = { "process", "PID|NAME",
				   "Only in this process, or in programs of this name, which may have a '*'.",
				   NULL, FIELD(process), .parse = parse_process },
	[VB_FAULT_KEY_INSTANCE] = { "instance", "N",
				    "Only in the Nth process of its name that makes an RDMA call, under one verbatim run.",
				    NULL, FIELD(instance), .parse = parse_nth },
};

#define KEY(name) VB_BIT(VB_FAULT_KEY_##name)
#define ANY (KEY(AFTER) | KEY(FOR) | KEY(PROCESS) | KEY(INSTANCE))
#define BY_CHANCE (ANY | KEY(RATE) | KEY(NTH) | KEY(COUNT))
#define ON_QPS (BY_CHANCE | KEY(QP) | KEY(TRANSPORT) | KEY(OPCODE))
#define ON_PACKETS(more) ON_QPS | KEY(DIRECTION) | (more), 0, VB_ON_PACKETS, VB_ON_PACKETS

const struct vb_fault_kind_info vb_fault_kinds[VB_FAULT_KINDS] = {
	[VB_FAULT_DROP] = { "drop", "drop:rate=2%", "A packet is lost.", ON_PACKETS(0) },
	[VB_FAULT_DUPLICATE] = { "duplicate", "duplicate:rate=1%", "A packet arrives twice.",
				 ON_PACKETS(0) },
	[VB_FAULT_REORDER] = { "reorder", "reorder:rate=1%",
			       "A packet is overtaken by the next, if that comes in time.",
			       ON_PACKETS(KEY(TIME)) },
	[VB_FAULT_DELAY] = { "delay", "delay:time=200us",
			     "A packet is late, and those behind it wait for it.",
			     ON_PACKETS(KEY(TIME)) },
	[VB_FAULT_RNR] = { "rnr", "rnr:rate=10%",
			   "A message that arrives finds no receive, though one may be posted.",
			   ON_QPS, 0, VB_ON_SEND | VB_ON_WRITE, VB_ON_SEND | VB_ON_WRITE },
	[VB_FAULT_WC_ERROR] = { "wc-error", "wc-error:status=rem_access_err,nth=50",
				"A send request, or with opcode=recv a receive, completes in error, and its QP fails.",
				ON_QPS | KEY(STATUS), KEY(STATUS), VB_ON_REQUESTS | VB_ON_RECV,
				VB_ON_REQUESTS },
	[VB_FAULT_CALL] = { "call", "call:name=ibv_reg_mr,errno=ENOMEM,nth=1",
			    "A control call fails, and changes nothing.",
			    BY_CHANCE | KEY(NAME) | KEY(ERRNO), KEY(NAME), 0, 0 },
	[VB_FAULT_PORT_DOWN] = { "port-down", "port-down:after=2s,for=500ms",
				 "The port goes down, with its events, and passes no packet.", ANY,
				 0, 0, 0 },
	[VB_FAULT_DEVICE_FATAL] = { "device-fatal", "device-fatal:after=2s",
				    "The device dies: every QP fails, and only what cleans up works, until it is closed.",
				    ANY, 0, 0, 0 },
	[VB_FAULT_CM_REJECT] = { "cm-reject", "cm-reject:nth=1",
				 "A connection request is rejected.", BY_CHANCE | KEY(REASON), 0, 0,
				 0 },
	[VB_FAULT_CM_TIMEOUT] = { "cm-timeout", "cm-timeout:nth=1",
				  "A connection request gets no answer.", BY_CHANCE | KEY(TIME), 0,
				  0, 0 },
	[VB_FAULT_MEMLOCK] = { "memlock", "memlock:limit=8MiB",
			       "Registering memory fails beyond a limit, as under ulimit -l.",
			       ANY | KEY(LIMIT), KEY(LIMIT), 0, 0 },
};

static bool parse_value(struct vb_fault_spec *spec, enum vb_fault_key key, char *text,
			struct vb_reason *why)
{
	const struct vb_fault_key_info *info = &vb_fault_keys[key];
	const uint64_t allowed =
		key == VB_FAULT_KEY_OPCODE ? vb_fault_kinds[spec->kind].opcodes : UINT64_MAX;
	void *field = (char *)spec + info->offset;
	uint64_t value = 0, one;

	if (info->parse)
		return info->parse(text, field, why);
	while (text) {
		if (!choose(info->choices, allowed, next_piece(&text, info->is_mask ? "+|" : ""),
			    &one, why))
			return false;
		value |= one;
	}
	memcpy(field, &value, sizeof(value));
	return true;
}

static bool parse_pair(struct vb_fault_spec *spec, char *value, struct vb_reason *why)
{
	const struct vb_fault_kind_info *kind = &vb_fault_kinds[spec->kind];
	const char *name = next_piece(&value, "=");
	struct vb_reason detail;

	vb_reason_set(why, "%s has no key '%.32s'; use one of:", kind->name, name);
	for (int key = 0; key < VB_FAULT_KEYS; key++) {
		const struct vb_fault_key_info *info = &vb_fault_keys[key];

		if (!(kind->keys & VB_BIT(key)))
			continue;
		if (!same_word(info->name, name)) {
			offer(why, info->name);
			continue;
		}
		if (!value)
			return vb_because(why, "%s needs a value: %s=%s", info->name, info->name,
					  info->argument);
		if (spec->given & VB_BIT(key))
			return vb_because(why, "%s is given twice", info->name);
		spec->given |= VB_BIT(key);
		return parse_value(spec, key, next_piece(&value, ""), &detail) ||
		       vb_because(why, "bad %s: %s", info->name, detail.text);
	}
	return false;
}

static bool parse_kind(struct vb_fault_spec *spec, const char *name, struct vb_reason *why)
{
	vb_reason_set(why, "there is no fault '%.32s'; use one of:", name);
	for (spec->kind = 0; spec->kind < VB_FAULT_KINDS; spec->kind++) {
		if (same_word(vb_fault_kinds[spec->kind].name, name))
			return true;
		offer(why, vb_fault_kinds[spec->kind].name);
	}
	return false;
}

static void set_defaults(struct vb_fault_spec *spec)
{
	struct vb_reason why;
	char text[16];

	spec->count = spec->transports = UINT64_MAX;
	spec->duration = VB_NEVER;
	spec->opcodes = vb_fault_kinds[spec->kind].usual_opcodes;
	for (int key = 0; key < VB_FAULT_KEYS; key++) {
		if (!vb_fault_keys[key].fallback)
			continue;
		snprintf(text, sizeof(text), "%s", vb_fault_keys[key].fallback);
		parse_value(spec, key, text, &why);
	}
}

/* The rules that concern more than one key. */
static bool complete(struct vb_fault_spec *spec, struct vb_reason *why)
{
	const struct vb_fault_kind_info *kind = &vb_fault_kinds[spec->kind];
	const unsigned int missing = kind->required & ~spec->given;

	if (missing)
		return vb_because(why, "%s needs a %s, as in %s", kind->name,
				  vb_fault_keys[__builtin_ctz(missing)].name, kind->example);
	if ((spec->opcodes & VB_ON_RECV) && spec->status != IBV_WC_LOC_LEN_ERR &&
	    spec->status != IBV_WC_LOC_PROT_ERR)
		return vb_because(why, "a receive fails with loc_len_err or loc_prot_err");
	if ((spec->given & (KEY(NTH) | KEY(COUNT) | KEY(RATE))) == KEY(NTH))
		spec->count = 1;
	return true;
}

static bool parse_fault(const char *text, size_t length, struct vb_fault_spec *spec,
			struct vb_reason *why)
{
	char copy[sizeof(spec->text)], *rest = copy;

	if (length >= sizeof(copy))
		return vb_because(why, "a fault has at most %zu characters", sizeof(copy) - 1);
	*spec = (struct vb_fault_spec){ 0 };
	memcpy(spec->text, text, length);
	memcpy(copy, spec->text, sizeof(copy));
	if (!parse_kind(spec, next_piece(&rest, ":"), why))
		return false;
	set_defaults(spec);
	while (rest) {
		char *pair = next_piece(&rest, ",");

		if (*pair && !parse_pair(spec, pair, why))
			return false;
	}
	return complete(spec, why);
}

int vb_faults_parse(const char *text, struct vb_fault_spec *specs, struct vb_reason *why)
{
	struct vb_fault_spec scratch;
	int count = 0;

	for (text += strspn(text, "; \t\n"); *text; text += strspn(text, "; \t\n")) {
		const size_t length = strcspn(text, ";");

		if (count == VB_MAX_FAULTS) {
			vb_reason_set(why, "a process takes at most %d faults", VB_MAX_FAULTS);
			return -EINVAL;
		}
		if (!parse_fault(text, length, specs ? &specs[count] : &scratch, why))
			return -EINVAL;
		count++;
		text += length;
	}
	if (count)
		return count;
	parse_kind(&scratch, "", why);
	return -EINVAL;
}
