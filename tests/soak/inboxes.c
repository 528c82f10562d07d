// SPDX-License-Identifier: BSD-2-Clause
/* A receiver's SRQs. Each outlives its senders, so a buffer that is lost or doubled shows. */
#include <endian.h>
#include <fcntl.h>
#include <infiniband/tm_types.h>
#include <stdlib.h>
#include <string.h>

#include "soak.h"

/* A wr_id is one of these, or a transport, times DEPTH, plus a slot. */
enum {
	TAGS = TRANSPORTS,
	FINISH
};

struct inboxes {
	const struct worker *worker;
	struct ibv_mr *mr;
	struct ibv_xrcd *domain;
	struct ibv_srq *srqs[TRANSPORTS];
	struct ibv_qp *dct, *tagged;
	uint32_t unexpected;
	bool matched[DEPTH]; /* tags whose data is still to come */
	uint8_t slots[FINISH * DEPTH][SLOT_BYTES];
};

static void operate(struct inboxes *inboxes, struct ibv_ops_wr op)
{
	struct ibv_ops_wr *bad;

	op.flags = IBV_OPS_TM_SYNC;
	op.tm.unexpected_cnt = inboxes->unexpected;
	check(!ibv_post_srq_ops(inboxes->srqs[TAGGED], &op, &bad));
}

static void post(struct inboxes *inboxes, uint64_t id)
{
	struct ibv_sge sge = { (uintptr_t)inboxes->slots[id], SLOT_BYTES, inboxes->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 }, *bad;

	if (id / DEPTH == TAGS)
		operate(inboxes, (struct ibv_ops_wr){
					 .opcode = IBV_WR_TAG_ADD,
					 .tm.add = { id, &sge, 1, EXPECTED_TAG, EXPECTED_TAG } });
	else
		check(!ibv_post_srq_recv(inboxes->srqs[id / DEPTH], &wr, &bad));
}

static struct ibv_srq *create_srq(struct inboxes *inboxes, enum ibv_srq_type type, uint32_t more)
{
	const struct worker *worker = inboxes->worker;
	struct ibv_srq_init_attr_ex init = {
		.attr = { DEPTH, 1, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | more,
		.srq_type = type,
		.pd = worker->pd,
		.xrcd = inboxes->domain,
		.cq = worker->recv_cq,
		.tm_cap = { DEPTH, 4 * DEPTH },
	};
	struct ibv_srq *srq = ibv_create_srq_ex(worker->pd->context, &init);

	check(srq);
	return srq;
}

struct inboxes *inboxes_open(const struct worker *worker)
{
	struct ibv_xrcd_init_attr domain = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					     O_CREAT };
	struct inboxes *inboxes = calloc(1, sizeof(*inboxes));

	check(inboxes);
	inboxes->worker = worker;
	check((inboxes->mr = ibv_reg_mr(worker->pd, inboxes->slots[DEPTH],
					sizeof(inboxes->slots) - (size_t)DEPTH * SLOT_BYTES,
					IBV_ACCESS_LOCAL_WRITE)));
	check((inboxes->domain = ibv_open_xrcd(worker->pd->context, &domain)));
	inboxes->srqs[XRC] =
		create_srq(inboxes, IBV_SRQT_XRC, IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ);
	inboxes->srqs[DC] = create_srq(inboxes, IBV_SRQT_BASIC, 0);
	inboxes->srqs[TAGGED] =
		create_srq(inboxes, IBV_SRQT_TM, IBV_SRQ_INIT_ATTR_TM | IBV_SRQ_INIT_ATTR_CQ);
	inboxes->dct = create_dct(worker, inboxes->srqs[DC]);
	for (uint64_t id = DEPTH; id < (uint64_t)FINISH * DEPTH; id++)
		post(inboxes, id);
	return inboxes;
}

void inboxes_close(struct inboxes *inboxes)
{
	check(!ibv_destroy_qp(inboxes->dct));
	for (int transport = XRC; transport < TRANSPORTS; transport++)
		check(!ibv_destroy_srq(inboxes->srqs[transport]));
	check(!ibv_close_xrcd(inboxes->domain) && !ibv_dereg_mr(inboxes->mr));
	free(inboxes);
}

struct ibv_qp *inboxes_attach(struct inboxes *inboxes, enum transport transport, uint32_t *srqn)
{
	check(!ibv_get_srq_num(inboxes->srqs[XRC], srqn));
	if (transport != TAGGED)
		return transport == DC ? inboxes->dct : create_xrc_target(inboxes->domain);
	inboxes->tagged =
		create_rc(inboxes->worker, inboxes->worker->recv_cq, inboxes->srqs[TAGGED]);
	return inboxes->tagged;
}

void inboxes_detach(struct inboxes *inboxes, struct ibv_qp *qp)
{
	for (int slot = 0; slot < DEPTH; slot++)
		check(!inboxes->matched[slot]);
	check(qp == inboxes->dct || !ibv_destroy_qp(qp));
}

static void read_message(const uint8_t *bytes, uint32_t length, struct delivery *delivery)
{
	check(length >= NAME_BYTES);
	memcpy(&delivery->name, bytes, NAME_BYTES);
	delivery->length = length - NAME_BYTES;
	check(holds(bytes + NAME_BYTES, delivery->length, delivery->name));
}

/* A rendezvous that no tag has taken is finished at once, with its data left unread. */
static void read_unexpected(struct inboxes *inboxes, const uint8_t *bytes, uint32_t length,
			    struct delivery *delivery)
{
	struct ibv_send_wr finish = { .wr_id = (uint64_t)FINISH * DEPTH, .opcode = IBV_WR_SEND },
			   *bad;
	struct {
		struct ibv_tmh tmh;
		struct ibv_rvh rvh;
	} header;

	inboxes->unexpected++;
	operate(inboxes, (struct ibv_ops_wr){ .opcode = IBV_WR_TAG_SYNC });
	memcpy(&header, bytes, sizeof(header));
	if (header.tmh.opcode == IBV_TMH_EAGER) {
		read_message(bytes + sizeof(header.tmh), length - sizeof(header.tmh), delivery);
		check(delivery->name == (be64toh(header.tmh.tag) & ~EXPECTED_TAG));
		return;
	}
	check(header.tmh.opcode == IBV_TMH_RNDV && length == sizeof(header));
	delivery->name = be64toh(header.tmh.tag) & ~EXPECTED_TAG;
	delivery->length = be32toh(header.rvh.len) - NAME_BYTES;
	check(!ibv_post_send(inboxes->tagged, &finish, &bad));
}

/* Returns whether the tag's buffer is ours again. */
static bool follow_tag(struct inboxes *inboxes, const struct ibv_wc *wc)
{
	bool *matched = &inboxes->matched[wc->wr_id % DEPTH];

	check(wc->status || *matched == !(wc->wc_flags & IBV_WC_TM_MATCH));
	*matched = !wc->status && !(wc->wc_flags & IBV_WC_TM_DATA_VALID);
	return !*matched;
}

bool inboxes_take(struct inboxes *inboxes, const struct ibv_wc *wc, struct delivery *delivery)
{
	const uint64_t kind = wc->wr_id / DEPTH;

	*delivery = (struct delivery){ 0 };
	/* The requests of a rendezvous fail if its sender has gone. */
	check(!wc->status || wc->status == IBV_WC_WR_FLUSH_ERR ||
	      (kind >= TAGS && wc->status == IBV_WC_RETRY_EXC_ERR));
	if (kind == FINISH || (kind == TAGS && !follow_tag(inboxes, wc)))
		return false;
	if (!wc->status && kind == TAGGED)
		read_unexpected(inboxes, inboxes->slots[wc->wr_id], wc->byte_len, delivery);
	else if (!wc->status)
		read_message(inboxes->slots[wc->wr_id], wc->byte_len, delivery);
	post(inboxes, wc->wr_id);
	return !wc->status;
}
