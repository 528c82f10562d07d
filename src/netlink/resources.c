// SPDX-License-Identifier: BSD-2-Clause
/* What `rdma resource` asks: the objects of all the host's processes. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "device/debug/snapshot.h"
#include "netlink/message.h"

enum {
	KERNEL_QPT_DRIVER = 0xff,
	ENTRY_ROOM = 512, /* more than any takes */
};

/* Where an object is. */
struct place {
	uint32_t adapter; /* VB_NO_ADAPTER if it is on none, or is not to be shown */
	uint32_t port_num;
};

#define NOWHERE ((struct place){ VB_NO_ADAPTER })

static struct place place_of_pd(const struct vb_shot_process *process, uint32_t pdn)
{
	const struct vb_shot_resource *pd = vb_shot_find(&process->pds, pdn);

	return pd ? (struct place){ pd->details.resource.adapter } : NOWHERE;
}

static struct place locate_qp(const struct vb_shot_process *process, const void *record,
			      uint32_t asked)
{
	const struct vb_shot_qp *qp = record;

	(void)process, (void)asked;
	return qp->type == VB_QP_WQ ? NOWHERE : (struct place){ qp->adapter, qp->port_num };
}

static struct place locate_cq(const struct vb_shot_process *process, const void *record,
			      uint32_t asked)
{
	(void)process, (void)asked;
	return (struct place){ ((const struct vb_shot_cq *)record)->adapter };
}

static struct place locate_mr(const struct vb_shot_process *process, const void *record,
			      uint32_t asked)
{
	const struct vb_shot_key *key = record;

	(void)asked;
	return key->kind == VB_MKEY_MW_1 || key->kind == VB_MKEY_MW_2
		       ? NOWHERE
		       : place_of_pd(process, key->attr.pdn);
}

static struct place locate_srq(const struct vb_shot_process *process, const void *record,
			       uint32_t asked)
{
	(void)asked;
	return place_of_pd(process, ((const struct vb_shot_srq *)record)->pdn);
}

/* As in Linux, an id that listens on a wildcard is on every adapter. */
static struct place locate_resource(const struct vb_shot_process *process, const void *record,
				    uint32_t asked)
{
	const struct vb_cm_resource *id = &((const struct vb_shot_resource *)record)->details;
	const bool everywhere =
		id->resource.adapter == VB_NO_ADAPTER && id->state == VB_CM_STATE_LISTEN;

	(void)process;
	return (struct place){ everywhere ? asked : id->resource.adapter, id->port_num };
}

static void describe_qp(struct exchange *exchange, const void *record)
{
	static const uint8_t types[VB_QP_TYPES] = {
		[VB_QP_RC] = IBV_QPT_RC,
		[VB_QP_UC] = IBV_QPT_UC,
		[VB_QP_UD] = IBV_QPT_UD,
		[VB_QP_RAW] = IBV_QPT_RAW_PACKET,
		[VB_QP_XRC_SEND] = IBV_QPT_XRC_SEND,
		[VB_QP_XRC_RECV] = IBV_QPT_XRC_RECV,
		[VB_QP_DCI] = KERNEL_QPT_DRIVER,
		[VB_QP_DCT] = KERNEL_QPT_DRIVER,
	};
	const struct vb_shot_qp *qp = record;

	if (qp->type == VB_QP_RC || qp->type == VB_QP_UC) {
		put_u32(exchange, RDMA_NLDEV_ATTR_RES_RQPN, qp->peer);
		put_u32(exchange, RDMA_NLDEV_ATTR_RES_RQ_PSN, qp->next_rq_psn);
		put_u8(exchange, RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE, IBV_MIG_MIGRATED);
	}
	put_u32(exchange, RDMA_NLDEV_ATTR_RES_SQ_PSN, qp->next_sq_psn);
	put_u8(exchange, RDMA_NLDEV_ATTR_RES_TYPE, types[qp->type]);
	put_u8(exchange, RDMA_NLDEV_ATTR_RES_STATE, qp->state);
	put_u32(exchange, RDMA_NLDEV_ATTR_RES_PDN, qp->pdn);
}

static void describe_pd(struct exchange *exchange, const void *record)
{
	put_u64(exchange, RDMA_NLDEV_ATTR_RES_USECNT,
		((const struct vb_shot_resource *)record)->users);
}

static void describe_cq(struct exchange *exchange, const void *record)
{
	const struct vb_shot_cq *cq = record;

	put_u32(exchange, RDMA_NLDEV_ATTR_RES_CQE, cq->capacity);
	put_u64(exchange, RDMA_NLDEV_ATTR_RES_USECNT, cq->users);
}

static void describe_mr(struct exchange *exchange, const void *record)
{
	const struct vb_shot_key *key = record;

	put_u32(exchange, RDMA_NLDEV_ATTR_RES_RKEY, key->attr.key);
	put_u32(exchange, RDMA_NLDEV_ATTR_RES_LKEY, key->attr.key);
	put_u64(exchange, RDMA_NLDEV_ATTR_RES_MRLEN, key->attr.length);
	put_u32(exchange, RDMA_NLDEV_ATTR_RES_PDN, key->attr.pdn);
}

static void describe_srq(struct exchange *exchange, const void *record)
{
	const struct vb_shot_srq *srq = record;

	put_u8(exchange, RDMA_NLDEV_ATTR_RES_TYPE, srq->type);
	put_u32(exchange, RDMA_NLDEV_ATTR_RES_PDN, srq->pdn);
}

static void put_address(struct exchange *exchange, int type, const struct sockaddr_in6 *address)
{
	struct sockaddr_storage whole = { 0 };

	if (address->sin6_family)
		put_bytes(exchange, type, memcpy(&whole, address, sizeof(*address)), sizeof(whole));
}

static void describe_cm_id(struct exchange *exchange, const void *record)
{
	const struct vb_cm_resource *id = &((const struct vb_shot_resource *)record)->details;

	if (id->qpn) {
		put_u32(exchange, RDMA_NLDEV_ATTR_RES_LQPN, id->qpn);
		put_u8(exchange, RDMA_NLDEV_ATTR_RES_TYPE, id->qp_type);
	}
	put_u32(exchange, RDMA_NLDEV_ATTR_RES_PS, id->port_space);
	put_u8(exchange, RDMA_NLDEV_ATTR_RES_STATE, id->state);
	put_address(exchange, RDMA_NLDEV_ATTR_RES_SRC_ADDR, &id->source);
	put_address(exchange, RDMA_NLDEV_ATTR_RES_DST_ADDR, &id->destination);
}

#define LIST(name) offsetof(struct vb_shot_process, name)
#define NAMES(kind)                                                  \
	RDMA_NLDEV_CMD_RES_##kind##_GET, RDMA_NLDEV_ATTR_RES_##kind, \
		RDMA_NLDEV_ATTR_RES_##kind##_ENTRY
#define NEWER_NAMES(kind) \
	NLDEV_CMD_RES_##kind##_GET, NLDEV_ATTR_RES_##kind, NLDEV_ATTR_RES_##kind##_ENTRY

/* In the order of Linux's summary. */
static const struct kind {
	const char *name;
	int command, table, entry, number; /* the last three are attributes */
	size_t list;
	struct place (*locate)(const struct vb_shot_process *process, const void *record,
			       uint32_t asked);
	void (*describe)(struct exchange *exchange, const void *record); /* may be NULL */
} kinds[] = {
	{ "pd", NAMES(PD), RDMA_NLDEV_ATTR_RES_PDN, LIST(pds), locate_resource, describe_pd },
	{ "cq", NAMES(CQ), RDMA_NLDEV_ATTR_RES_CQN, LIST(cqs), locate_cq, describe_cq },
	{ "qp", NAMES(QP), RDMA_NLDEV_ATTR_RES_LQPN, LIST(qps), locate_qp, describe_qp },
	{ "cm_id", NAMES(CM_ID), RDMA_NLDEV_ATTR_RES_CM_IDN, LIST(cm_ids), locate_resource,
	  describe_cm_id },
	{ "mr", NAMES(MR), RDMA_NLDEV_ATTR_RES_MRN, LIST(keys), locate_mr, describe_mr },
	{ "ctx", NEWER_NAMES(CTX), RDMA_NLDEV_ATTR_RES_CTXN, LIST(contexts), locate_resource,
	  NULL },
	{ "srq", NEWER_NAMES(SRQ), NLDEV_ATTR_RES_SRQN, LIST(srqs), locate_srq, describe_srq },
};

/* A walk over the objects of one kind on one adapter. */
struct cursor {
	const struct vb_snapshot *snapshot;
	const struct kind *kind;
	const struct vb_adapter *adapter;
	size_t process, next;
	const struct vb_shot_id *record;
	struct place place;
};

static bool advance(struct cursor *at)
{
	for (; at->process < at->snapshot->count; at->process++, at->next = 0) {
		const struct vb_shot_process *process = &at->snapshot->processes[at->process];
		const struct vb_shot_list *list =
			(const void *)((const char *)process + at->kind->list);

		while (process->host == vb_cluster()->host && at->next < list->count) {
			at->record =
				(void *)((char *)list->records + at->next++ * list->record_size);
			at->place = at->kind->locate(process, at->record, at->adapter->index);
			if (at->place.adapter == at->adapter->index)
				return true;
		}
	}
	return false;
}

static void describe(struct exchange *exchange, const struct cursor *at)
{
	if (at->place.port_num)
		put_u32(exchange, RDMA_NLDEV_ATTR_PORT_INDEX, at->place.port_num);
	put_u32(exchange, at->kind->number, at->record->number);
	if (at->kind->describe)
		at->kind->describe(exchange, at->record);
	put_u32(exchange, RDMA_NLDEV_ATTR_RES_PID, at->snapshot->processes[at->process].pid);
}

static bool is_on_asked_port(const struct exchange *exchange, const struct cursor *at)
{
	uint32_t port_num;

	return !request_u32(exchange, RDMA_NLDEV_ATTR_PORT_INDEX, &port_num) ||
	       port_num == at->place.port_num;
}

static void list_all(struct exchange *exchange, struct cursor *at)
{
	for (bool more = advance(at); more;) {
		reply_begin_about(exchange, at->adapter);

		struct nlattr *table = nest_begin(exchange, at->kind->table);

		for (;
		     more && exchange->draft.header.nlmsg_len < NETLINK_DATAGRAM_BYTES - ENTRY_ROOM;
		     more = advance(at)) {
			if (!is_on_asked_port(exchange, at))
				continue;

			struct nlattr *entry = nest_begin(exchange, at->kind->entry);

			describe(exchange, at);
			nest_end(exchange, entry);
		}
		nest_end(exchange, table);
		reply_end(exchange);
	}
}

static int show_one(struct exchange *exchange, struct cursor *at)
{
	uint32_t number;

	if (!request_u32(exchange, at->kind->number, &number))
		return -EINVAL;
	while (advance(at)) {
		if (at->record->number != number)
			continue;
		reply_begin_about(exchange, at->adapter);
		describe(exchange, at);
		reply_end(exchange);
		return 0;
	}
	return -ENOENT;
}

static void summarize(struct exchange *exchange, const struct cursor *start)
{
	reply_begin_about(exchange, start->adapter);

	struct nlattr *table = nest_begin(exchange, RDMA_NLDEV_ATTR_RES_SUMMARY);

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct nlattr *entry = nest_begin(exchange, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY);
		struct cursor at = { start->snapshot, &kinds[i], start->adapter };
		uint64_t count = 0;

		while (advance(&at))
			count++;
		put_string(exchange, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, kinds[i].name);
		put_u64(exchange, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, count);
		nest_end(exchange, entry);
	}
	nest_end(exchange, table);
	reply_end(exchange);
}

/* With no @kind, it gives the summary. */
static int answer(struct exchange *exchange, const struct kind *kind)
{
	struct vb_adapter *adapters[VB_MAX_ADAPTERS];
	const int count = request_adapters(exchange, adapters);
	struct vb_snapshot snapshot;
	int error = count < 0 ? count : vb_snapshot_take(&snapshot, NULL);

	if (error)
		return error;
	for (int i = 0; i < count; i++) {
		struct cursor at = { &snapshot, kind, adapters[i] };

		if (!kind)
			summarize(exchange, &at);
		else if (exchange->dump)
			list_all(exchange, &at);
		else
			error = show_one(exchange, &at);
	}
	vb_snapshot_free(&snapshot);
	return error;
}

int answer_summary(struct exchange *exchange)
{
	return answer(exchange, NULL);
}

int answer_objects(struct exchange *exchange)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (kinds[i].command == RDMA_NL_GET_OP(exchange->request->nlmsg_type))
			return answer(exchange, &kinds[i]);
	return -EOPNOTSUPP;
}
