// SPDX-License-Identifier: BSD-2-Clause
/* The QP state table: which transitions exist, and which attributes each takes. */
#include <stdio.h>

#include "core/core.h"
#include "device/transport/qp_types.h"

enum {
	GSI = 1 << VB_QP_TYPES, /* which the device knows as UD */

	CONNECTED = RC | UC | XRC_SEND | XRC_RECV,
	DATAGRAM = UD | GSI,
	STANDARD = CONNECTED | DATAGRAM | RAW,
	REQUESTS = RC | XRC_SEND, /* retries, and issues reads */
	RESPONDS = RC | XRC_RECV, /* sends RNR NAKs, and serves reads */
};

enum {
	RESET = 1 << IB_QPS_RESET,
	INIT = 1 << IB_QPS_INIT,
	RTR = 1 << IB_QPS_RTR,
	RTS = 1 << IB_QPS_RTS,
	SQD = 1 << IB_QPS_SQD,
	SQE = 1 << IB_QPS_SQE,
	ERR = 1 << IB_QPS_ERR,
	ANY = RESET | INIT | RTR | RTS | SQD | SQE | ERR,
};

#define RETRIES (IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY)
#define MIGRATION (IB_QP_ALT_PATH | IB_QP_PATH_MIG_STATE)

/* A transition exists if any row has it. Its attributes are those of all its rows together. */
static const struct rule {
	unsigned int from, to, types;
	int required, optional;
} rules[] = {
	{ ANY, RESET, STANDARD | DCI, 0, 0 },
	{ ANY & ~RESET, ERR, STANDARD | DCI, 0, 0 },

	{ RESET, INIT, (STANDARD & ~GSI) | DCI | DCT, IB_QP_PORT, 0 },
	{ RESET, INIT, (STANDARD & ~RAW) | DCI | DCT, IB_QP_PKEY_INDEX, 0 },
	{ RESET, INIT, CONNECTED | DCT, IB_QP_ACCESS_FLAGS, 0 },
	{ RESET, INIT, DATAGRAM, IB_QP_QKEY, 0 },

	{ INIT, INIT | RTR, RAW, 0, 0 },
	{ INIT, INIT, CONNECTED | UD | DCI, 0, IB_QP_PORT },
	{ INIT, INIT | RTR, CONNECTED | DATAGRAM | DCI, 0, IB_QP_PKEY_INDEX },
	{ INIT, INIT | RTR, CONNECTED, 0, IB_QP_ACCESS_FLAGS },
	{ INIT, INIT | RTR, DATAGRAM, 0, IB_QP_QKEY },
	{ INIT, RTR, CONNECTED, IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN,
	  IB_QP_ALT_PATH },
	{ INIT, RTR, RESPONDS, IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER, 0 },
	{ INIT, RTR, DCI, IB_QP_PATH_MTU, IB_QP_AV },
	{ INIT, RTR, DCT, IB_QP_AV | IB_QP_PATH_MTU | IB_QP_MIN_RNR_TIMER, 0 },

	{ RTR, RTS, CONNECTED | DATAGRAM | DCI, IB_QP_SQ_PSN, 0 },
	{ RTR, RTS, REQUESTS | DCI, RETRIES | IB_QP_MAX_QP_RD_ATOMIC, 0 },
	{ RTR, RTS, XRC_RECV, IB_QP_TIMEOUT, 0 },
	{ RTR | RTS, RTS, DCI, 0, IB_QP_MIN_RNR_TIMER },
	{ RTR | RTS, RTS, RAW, 0, IB_QP_RATE_LIMIT },
	{ RTR | RTS | SQD, RTS, CONNECTED, 0, IB_QP_CUR_STATE | IB_QP_ACCESS_FLAGS | MIGRATION },
	{ RTR | RTS | SQD, RTS, RESPONDS, 0, IB_QP_MIN_RNR_TIMER },
	{ RTR | RTS | SQD | SQE, RTS, DATAGRAM, 0, IB_QP_CUR_STATE | IB_QP_QKEY },
	{ SQD | SQE, RTS, STANDARD, 0, 0 },
	{ SQE, RTS, UC, 0, IB_QP_CUR_STATE | IB_QP_ACCESS_FLAGS },

	{ RTS | SQD, SQD, RAW, 0, 0 },
	{ RTS, SQD, CONNECTED | DATAGRAM, 0, IB_QP_EN_SQD_ASYNC_NOTIFY },
	{ SQD, SQD, DATAGRAM, 0, IB_QP_PKEY_INDEX | IB_QP_QKEY },
	{ SQD, SQD, CONNECTED, 0, IB_QP_AV | IB_QP_ACCESS_FLAGS | IB_QP_PKEY_INDEX | MIGRATION },
	{ SQD, SQD, REQUESTS, 0, IB_QP_PORT | RETRIES | IB_QP_MAX_QP_RD_ATOMIC },
	{ SQD, SQD, RESPONDS, 0,
	  IB_QP_PORT | IB_QP_TIMEOUT | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER },
};

#define NAMED(attribute) IB_QP_##attribute, #attribute

static const struct {
	int bit;
	const char *name;
} attributes[] = {
	{ NAMED(STATE) },
	{ NAMED(CUR_STATE) },
	{ NAMED(EN_SQD_ASYNC_NOTIFY) },
	{ NAMED(ACCESS_FLAGS) },
	{ NAMED(PKEY_INDEX) },
	{ NAMED(PORT) },
	{ NAMED(QKEY) },
	{ NAMED(AV) },
	{ NAMED(PATH_MTU) },
	{ NAMED(TIMEOUT) },
	{ NAMED(RETRY_CNT) },
	{ NAMED(RNR_RETRY) },
	{ NAMED(RQ_PSN) },
	{ NAMED(MAX_QP_RD_ATOMIC) },
	{ NAMED(ALT_PATH) },
	{ NAMED(MIN_RNR_TIMER) },
	{ NAMED(SQ_PSN) },
	{ NAMED(MAX_DEST_RD_ATOMIC) },
	{ NAMED(PATH_MIG_STATE) },
	{ NAMED(CAP) },
	{ NAMED(DEST_QPN) },
	{ NAMED(RATE_LIMIT) },
};

struct verdict {
	bool exists;
	int missing, unwanted;
};

static struct verdict judge(unsigned int type, unsigned int from, unsigned int to, int mask)
{
	int required = 0, optional = IB_QP_STATE;
	bool exists = false;

	if (from > IB_QPS_ERR || to > IB_QPS_ERR)
		return (struct verdict){ 0 };
	for (const struct rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++) {
		if (rule->from & 1U << from && rule->to & 1U << to && rule->types & type) {
			exists = true;
			required |= rule->required;
			optional |= rule->optional;
		}
	}
	return (struct verdict){ exists, required & ~mask, mask & ~(required | optional) };
}

bool ib_modify_qp_is_ok(enum ib_qp_state cur_state, enum ib_qp_state next_state,
			enum ib_qp_type type, enum ib_qp_attr_mask mask)
{
	static const unsigned int types[IB_QPT_MAX] = {
		[IB_QPT_SMI] = GSI,
		[IB_QPT_GSI] = GSI,
		[IB_QPT_RC] = RC,
		[IB_QPT_UC] = UC,
		[IB_QPT_UD] = UD,
		[IB_QPT_RAW_PACKET] = RAW,
		[IB_QPT_XRC_INI] = XRC_SEND,
		[IB_QPT_XRC_TGT] = XRC_RECV,
	};
	const struct verdict verdict = judge((unsigned int)type < IB_QPT_MAX ? types[type] : 0,
					     cur_state, next_state, mask);

	return verdict.exists && !verdict.missing && !verdict.unwanted;
}

/* "IBV_QP_AV is missing", or "IBV_QP_AV, IBV_QP_RQ_PSN are missing". */
static int refuse_attributes(const char *transition, const char *prefix, int mask,
			     const char *fault)
{
	char names[400] = "";
	size_t length = 0;

	for (size_t i = 0; i < ARRAY_SIZE(attributes) && length < sizeof(names); i++)
		if (mask & attributes[i].bit)
			length += snprintf(names + length, sizeof(names) - length, "%s%s_QP_%s",
					   length ? ", " : "", prefix, attributes[i].name);
	return vb_refuse_about(transition, EINVAL, "%s %s %s", names,
			       __builtin_popcount(mask) == 1 ? "is" : "are", fault);
}

int check_transition(const struct core_qp *qp, enum ib_qp_state from, enum ib_qp_state to, int mask,
		     const char *prefix)
{
	const struct verdict verdict =
		judge(qp->ib.qp_type == IB_QPT_GSI ? GSI : 1U << qp->type, from, to, mask);
	int unknown = mask;
	char transition[16];

	if (verdict.exists && !verdict.missing && !verdict.unwanted)
		return 0;
	if ((unsigned int)to > IB_QPS_ERR || (unsigned int)from > IB_QPS_ERR)
		return vb_refuse(EINVAL, "there is no QP state %d", to);
	snprintf(transition, sizeof(transition), "%s->%s", state_name((enum ibv_qp_state)from),
		 state_name((enum ibv_qp_state)to));
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		unknown &= ~attributes[i].bit;
	if (unknown)
		return vb_refuse_about(transition, EOPNOTSUPP, "the mask has the unknown bits %#x",
				       unknown);
	if (!verdict.exists)
		return vb_refuse_about(transition, EINVAL, "this QP has no such transition");
	if (verdict.missing)
		return refuse_attributes(transition, prefix, verdict.missing, "missing");
	return refuse_attributes(transition, prefix, verdict.unwanted, "not allowed");
}
