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
READER(wc_flags, unsigned int, wc.wc_flags)
READER(slid, uint32_t, wc.slid)
READER(sl, uint8_t, wc.sl)
READER(dlid_path_bits, uint8_t, wc.dlid_path_bits)
READER(completion_ts, uint64_t, timestamp)
READER(flow_tag, uint32_t, mark)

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

void install_extended_poll(struct user_cq *cq)
{
	struct ibv_cq_ex *ex = &cq->ex;

	ex->start_poll = start_poll;
	ex->next_poll = next_poll;
	ex->end_poll = end_poll;
	ex->read_opcode = read_opcode;
	ex->read_vendor_err = read_vendor_err;
	ex->read_byte_len = read_byte_len;
	ex->read_imm_data = read_imm_data;
	ex->read_qp_num = read_qp_num;
	ex->read_src_qp = read_src_qp;
	ex->read_wc_flags = read_wc_flags;
	ex->read_slid = read_slid;
	ex->read_sl = read_sl;
	ex->read_dlid_path_bits = read_dlid_path_bits;
	ex->read_completion_ts = read_completion_ts;
	ex->read_cvlan = read_cvlan;
	ex->read_flow_tag = read_flow_tag;
	ex->read_tm_info = read_tm_info;
	ex->read_completion_wallclock_ns = read_completion_wallclock_ns;
}
