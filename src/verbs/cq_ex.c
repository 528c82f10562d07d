// SPDX-License-Identifier: BSD-2-Clause
/* Polling an extended CQ: one entry at a time, read field by field. */
#include "util/clock.h"
#include "verbs/edge.h"

static struct user_cq *to_cq(struct ibv_cq_ex *cq)
{
	return container_of(cq, struct user_cq, ex);
}

static int next_poll(struct ibv_cq_ex *ex)
{
	VB_CALL_NAMED("ibv_next_poll");
	struct user_cq *cq = to_cq(ex);
	const int polled = vb_cq_poll_entries(cq->hw, 1, &cq->current);

	if (polled <= 0)
		return polled ? return_errno(polled) : ENOENT;
	/* libmlx5 reads these from a CQE that does not have them. */
	if (unlikely(cqe_is_error(&cq->current)) && cq->hw->driver != VB_DRIVER_GENERIC) {
		cq->current.wc.opcode = 0;
		cq->current.wc.byte_len = 0;
	}
	ex->wr_id = cq->current.wc.wr_id;
	ex->status = cq->current.wc.status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *ex)
{
	struct user_cq *cq = to_cq(ex);

	/* A card forgives this call after a start that found nothing. */
	if (unlikely(vb_load(&cq->poller) != this_thread()))
		return;
	vb_store(&cq->poller, NULL);
	vb_unlock(&cq->polling);
	queue_leave(&cq->use);
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	VB_CALL_NAMED("ibv_start_poll");
	struct user_cq *cq = to_cq(ex);
	int result;

	if (unlikely(attr && attr->comp_mask))
		return refuse_positive(EINVAL, "comp_mask must be 0");
	/* The lock may have been held when the parent forked. */
	if (unlikely(cq->hw->epoch != vb_epoch))
		return return_errno(vb_device_admit(cq->hw->epoch));
	if (unlikely(vb_load(&cq->poller) == this_thread()))
		return refuse_positive(EINVAL, "this thread has not called ibv_end_poll()");
	queue_enter(&cq->use, "ibv_start_poll");
	vb_lock(&cq->polling);
	vb_store(&cq->poller, this_thread());
	result = next_poll(ex);
	if (result)
		end_poll(ex);
	return result;
}

#define READER(name, type, field)                     \
	static type read_##name(struct ibv_cq_ex *cq) \
	{                                             \
		return to_cq(cq)->current.field;      \
	}

READER(opcode, enum ibv_wc_opcode, wc.opcode)
READER(vendor_err, uint32_t, wc.vendor_err)
READER(byte_len, uint32_t, wc.byte_len)
READER(imm_data, __be32, wc.imm_data)
READER(qp_num, uint32_t, wc.qp_num)
READER(src_qp, uint32_t, wc.src_qp)
READER(slid, uint32_t, wc.slid)
READER(sl, uint8_t, wc.sl)
READER(dlid_path_bits, uint8_t, wc.dlid_path_bits)
READER(completion_ts, uint64_t, timestamp)
READER(flow_tag, uint32_t, mark)

/* Unlike ibv_poll_cq(), this does not tell that a request had immediate data. */
static unsigned int read_wc_flags(struct ibv_cq_ex *cq)
{
	const struct vb_cqe *entry = &to_cq(cq)->current;

	return entry->wc.wc_flags &
	       (entry->wc.opcode & IBV_WC_RECV ? ~0U : ~(unsigned int)IBV_WC_WITH_IMM);
}

/* The device strips no VLAN tag. */
static uint16_t read_cvlan(struct ibv_cq_ex *cq)
{
	(void)cq;
	return 0;
}

static void read_tm_info(struct ibv_cq_ex *cq, struct ibv_wc_tm_info *tm_info)
{
	*tm_info = (struct ibv_wc_tm_info){ to_cq(cq)->current.tag, to_cq(cq)->current.mark };
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *cq)
{
	const uint64_t age = vb_now() - to_cq(cq)->current.timestamp;

	return vb_clock(CLOCK_REALTIME) - age;
}

static void read_unasked(void)
{
	vb_say("ibv_wc_read_*: the field is not among the CQ's wc_flags; libmlx5 has no function for it, and crashes here");
	abort();
}

void install_extended_poll(struct user_cq *cq, uint64_t wc_flags)
{
	const uint64_t asked = cq->hw->driver == VB_DRIVER_GENERIC ? UINT64_MAX : wc_flags;
	struct ibv_cq_ex *ex = &cq->ex;

	ex->start_poll = start_poll;
	ex->next_poll = next_poll;
	ex->end_poll = end_poll;
	ex->read_opcode = read_opcode;
	ex->read_vendor_err = read_vendor_err;
	ex->read_wc_flags = read_wc_flags;
#define OFFER(name, flag)                               \
	ex->read_##name = asked & IBV_WC_EX_WITH_##flag \
				  ? read_##name         \
				  : (__typeof__(ex->read_##name))read_unasked
	OFFER(byte_len, BYTE_LEN);
	OFFER(imm_data, IMM);
	OFFER(qp_num, QP_NUM);
	OFFER(src_qp, SRC_QP);
	OFFER(slid, SLID);
	OFFER(sl, SL);
	OFFER(dlid_path_bits, DLID_PATH_BITS);
	OFFER(completion_ts, COMPLETION_TIMESTAMP);
	OFFER(cvlan, CVLAN);
	OFFER(flow_tag, FLOW_TAG);
	OFFER(tm_info, TM_INFO);
	OFFER(completion_wallclock_ns, COMPLETION_TIMESTAMP_WALLCLOCK);
#undef OFFER
}
