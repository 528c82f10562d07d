// SPDX-License-Identifier: BSD-2-Clause
/* What a stranger can send to a listener's QP 1 does the listener no harm. */
#include <verbatim/ib_verbs.h>

#include "cm.h"
#include "core/ucontext.h"
#include "device/transport/qp.h"
#include "fabric/fabric.h"

enum {
	MAD_SIZE = 256
};

static void *made(void *object)
{
	assert_false(IS_ERR(object));
	return object;
}

static void move_to(struct ib_qp *qp, enum ib_qp_state state, int mask)
{
	struct ib_qp_attr attr = { .qp_state = state, .port_num = 1, .qkey = VB_GSI_QKEY };

	assert_ok(ib_modify_qp(qp, &attr, IB_QP_STATE | mask));
}

static struct ib_device *first_device(void)
{
	struct ib_device *devices[VB_MAX_ADAPTERS];

	assert_int_equal(vb_ib_devices(devices), 1);
	return devices[0];
}

/* Only the kernel's API lets a QP have the Q_Key of management datagrams. */
static void send_noise(uint32_t qpn, uint32_t length, int count)
{
	static uint8_t noise[4 * MAD_SIZE];
	struct ib_pd *pd = made(ib_alloc_pd(first_device(), 0));
	struct ib_cq *cq = made(
		ib_create_cq(pd->device, NULL, NULL, NULL, &(struct ib_cq_init_attr){ .cqe = 2 }));
	struct ib_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0, 0 }, .qp_type = IB_QPT_UD
	};
	struct ib_qp *qp = made(ib_create_qp(pd, &init));
	struct rdma_ah_attr path = { .type = RDMA_AH_ATTR_TYPE_IB, .port_num = 1, .ib.dlid = 1 };
	struct ib_sge sge = { (uintptr_t)noise, length, pd->local_dma_lkey };
	struct ib_ud_wr request = {
		.wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 },
		.ah = made(rdma_create_ah(pd, &path, 0)),
		.remote_qpn = qpn,
		.remote_qkey = VB_GSI_QKEY,
	};
	struct ib_wc wc;

	move_to(qp, IB_QPS_INIT, IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY);
	move_to(qp, IB_QPS_RTR, 0);
	move_to(qp, IB_QPS_RTS, IB_QP_SQ_PSN);
	for (int i = 0; i < count; i++) {
		/* A valid header, with each attribute id in turn, before random bytes. */
		fill_pattern(noise, sizeof(noise), i);
		memcpy(noise, (uint8_t[18]){ 1, 7, 2, 3, [17] = i % 32 }, 18);
		assert_ok(ib_post_send(qp, &request.wr, NULL));
		await_true(ib_poll_cq(cq, 1, &wc) == 1);
		assert_int_equal(wc.status, IB_WC_SUCCESS);
	}
	assert_ok(ib_destroy_qp(qp));
	assert_ok(rdma_destroy_ah(request.ah, 0));
	assert_ok(ib_destroy_cq(cq));
	assert_ok(ib_dealloc_pd(pd));
}

static const struct {
	const char *name;
	uint32_t length;
	int count;
} noises[] = {
	{ "empty", 0, 32 },
	{ "short", MAD_SIZE - 1, 32 },
	{ "long", MAD_SIZE + 1, 32 },
	{ "many", MAD_SIZE, 5000 },
};

TEST_EACH(a_listener_survives_noise, noises)
{
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_TCP);
	uint32_t qpn = vb_gsi_qpn(vb_fabric_member());

	exchange(qpn);
	if (is_peer())
		id = expect_cm(id->channel, CONNECT_REQUEST, 0).event.id;
	else
		send_noise(qpn, row->length, row->count);
	add_qp(id);
	assert_ok(is_peer() ? rdma_accept(id, NULL) : rdma_connect(id, NULL));
	expect_cm(id->channel, ESTABLISHED, 0);
}
