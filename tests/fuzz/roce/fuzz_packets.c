// SPDX-License-Identifier: BSD-2-Clause
/*
 * Feeds packets to QPs of every type, as the socket would. An input is a series of records:
 * a byte of enum help, a byte of length in words, and a packet. Since the fuzzer cannot guess
 * numbers, keys and CRCs, the help puts them right. No byte outside the writable region may change.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/device.h"
#include "device/hca/adapter.h"
#include "device/mem/mkey.h"
#include "device/transport/qp.h"
#include "link/roce/host.h"
#include "link/roce/roce.h"

#define require(condition) ((condition) ? (void)0 : abort())

enum help {
	AIM = 1 << 0, /* at a QP, near its PSN; the others need it */
	WRITABLE_KEY = 1 << 1,
	READ_ONLY_KEY = 1 << 2,
	NEAR_REGION = 1 << 3,
	FULL_MTU = 1 << 4,
	TRUE_LENGTH = 1 << 5,
	AGAIN = 1 << 6,
	UNSEALED = 1 << 7,
};

enum {
	MTU = 256,
	REGION = 1024,
	DCI = 0x123,
	FIRST_PSN = 0xfffffe,
	QKEY = 0x1234,
	PDN = 1,
	DEPTH = 4,
	UNTOUCHED = 0x5a,
};

static const enum vb_qp_type types[] = {
	[VB_SERVICE_RC] = VB_QP_RC,	   [VB_SERVICE_UC] = VB_QP_UC,	[VB_SERVICE_UD] = VB_QP_UD,
	[VB_SERVICE_XRC] = VB_QP_XRC_RECV, [VB_SERVICE_DC] = VB_QP_DCT,
};

static struct {
	uint8_t before[REGION], writable[REGION], read_only[REGION], unregistered[REGION];
} memory, untouched;

static struct vb_qp *qps[ARRAY_SIZE(types)];
static struct vb_srq *srqs[ARRAY_SIZE(types)];
static struct vb_cq *cq;
static uint64_t connection; /* of DC */
static uint32_t writable_key, read_only_key;
static struct roce_flow flow;

/* Two addresses of our own. The second has a socket, where all answers end. */
static void take_addresses(void)
{
	const uint32_t first = (uint32_t)IN_LOOPBACKNET << 24 | 1 << 23 | getpid() << 1;
	const struct sockaddr_in peer = { AF_INET, htons(ROCE_PORT), { htonl(first + 1) }, { 0 } };

	setenv("VERBATIM_ADDRESS", inet_ntoa((struct in_addr){ htonl(first) }), 1);
	setenv("VERBATIM_QUIET", "1", 1);
	require(!bind(socket(AF_INET, SOCK_DGRAM, 0), (const void *)&peer, sizeof(peer)));
	flow.source = flow.destination = *vb_address();
	flow.source.s6_addr32[3] = peer.sin_addr.s_addr;
}

static uint32_t register_region(uint8_t *start, uint32_t access)
{
	const struct vb_mkey_attr attr = { 0,	   PDN,
					   access, (uintptr_t)start,
					   REGION, (uintptr_t)start };
	struct vb_mkey *key;

	require(!vb_mkey_create(VB_MKEY_REGION, &attr, &key));
	return key->attr.key;
}

static void create_qp(enum vb_service service, struct vb_xrcd *xrcd)
{
	const bool xrc = service == VB_SERVICE_XRC, shared = xrc || service == VB_SERVICE_DC;
	struct vb_srq_init srq = { .adapter = vb_adapter_of(VB_NETWORK_PORT),
				   .type = xrc ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
				   .max_wr = DEPTH,
				   .max_sge = 1,
				   .pdn = PDN,
				   .cq = xrc ? cq : NULL,
				   .xrcd = xrc ? xrcd : NULL };
	struct vb_qp_init init = { .adapter = srq.adapter,
				   .type = types[service],
				   .pdn = PDN,
				   .xrcd = xrc ? xrcd : NULL };

	require(!shared || !vb_srq_create(&srq, &srqs[service]));
	init.srq = xrc ? NULL : srqs[service];
	init.recv_cq = xrc ? NULL : cq;
	if (!shared) {
		init.send_cq = cq;
		init.cap = (struct ibv_qp_cap){ DEPTH, DEPTH, 1, 1, 0 };
	}
	require(!vb_qp_create(&init, &qps[service]));
}

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const uint32_t all = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
			     IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
	struct vb_xrcd *xrcd;

	(void)argc;
	(void)argv;
	take_addresses();
	memset(&memory, UNTOUCHED, sizeof(memory));
	untouched = memory;
	require(!vb_device_get() && !vb_managers_join() &&
		!vb_xrcd_open(vb_adapter_of(VB_NETWORK_PORT), -1, O_CREAT, &xrcd));
	require(!vb_cq_create(&(struct vb_cq_init){ .entries = 1024 }, &cq));
	writable_key = register_region(memory.writable, all);
	read_only_key = register_region(memory.read_only, IBV_ACCESS_REMOTE_READ);
	for (size_t service = 0; service < ARRAY_SIZE(types); service++)
		create_qp(service, xrcd);
	return 0;
}

static void move_to(struct vb_qp *qp, enum ibv_qp_state state, int mask)
{
	struct ibv_qp_attr attr = {
		.qp_state = state,
		.port_num = 1,
		.path_mtu = IBV_MTU_256,
		.qkey = QKEY,
		.rq_psn = FIRST_PSN,
		.sq_psn = FIRST_PSN,
		.dest_qp_num = 0x42,
		.qp_access_flags =
			IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
		.ah_attr = { .is_global = 1, .port_num = 1 },
		.max_rd_atomic = DEPTH,
		.max_dest_rd_atomic = DEPTH,
		.retry_cnt = 7,
		.rnr_retry = 1,
	};

	memcpy(&attr.ah_attr.grh.dgid, &flow.source, sizeof(flow.source));
	require(!vb_qp_modify(qp, vb_qp_state(qp), &attr, IBV_QP_STATE | mask));
}

/* So that responses have something to answer. */
static void post_requests(struct vb_qp *qp)
{
	static const struct {
		enum vb_wr_op op;
		uint32_t length;
	} requests[DEPTH] = { { VB_WR_READ, MTU + 4 },
			      { VB_WR_FETCH_ADD, 8 },
			      { VB_WR_SEND, 8 },
			      { VB_WR_READ, 8 } };

	require(!vb_sq_begin(qp));
	for (size_t i = 0; i < DEPTH; i++) {
		const uint32_t length = requests[i].length;
		const struct ibv_sge sge = { (uintptr_t)memory.read_only - length, length,
					     writable_key };
		struct vb_wqe *wqe;

		require(!vb_sq_add(qp, requests[i].op, i, IBV_SEND_SIGNALED, &wqe));
		require(!vb_wqe_set_sges(qp, wqe, &sge, 1));
		wqe->remote_addr = wqe->rkey = 0;
		wqe->atomic = (struct vb_atomic_operands){ 0 };
	}
	vb_sq_commit(qp);
}

static void renew(enum vb_service service)
{
	const struct ibv_sge receive = { (uintptr_t)memory.read_only - 2 * MTU, 2 * MTU,
					 writable_key };
	const int connected = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			      IBV_QP_MAX_DEST_RD_ATOMIC;
	struct vb_qp *qp = qps[service];

	move_to(qp, IBV_QPS_RESET, 0);
	move_to(qp, IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS);
	move_to(qp, IBV_QPS_RTR, service == VB_SERVICE_UD ? 0 : connected);
	/* An SRQ may still be full. */
	if (srqs[service])
		vb_srq_post(srqs[service], 0, &receive, 1);
	else
		require(!vb_qp_post_recv(qp, 0, &receive, 1));
	if (service != VB_SERVICE_RC)
		return;
	move_to(qp, IBV_QPS_RTS,
		IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
	post_requests(qp);
}

static void aim(struct vb_header *header, unsigned int help)
{
	if (header->service == VB_SERVICE_UD && header->dest_qpn % 2)
		header->dest_qpn = header->src_qpn = WIRE_GSI_QPN;
	else
		header->dest_qpn = vb_qp_number(qps[header->service]);
	if (header->service == VB_SERVICE_DC)
		header->src_qpn = DCI;
	header->psn = FIRST_PSN + (header->psn & 8 ? header->psn % 8 : 0);
	if (help & WRITABLE_KEY)
		header->key = header->service == VB_SERVICE_UD ? QKEY : writable_key;
	else if (help & READ_ONLY_KEY)
		header->key = read_only_key;
	if (help & NEAR_REGION) {
		header->va = (uintptr_t)&memory + header->va % sizeof(memory);
		header->total %= 2 * REGION;
		header->connection = connection;
		if (header->service == VB_SERVICE_XRC)
			header->srqn = srqs[VB_SERVICE_XRC]->number;
	}
	if (help & FULL_MTU)
		header->length = MTU;
	if (help & TRUE_LENGTH)
		header->total = header->length;
}

/* Changes the BTH and the length as little as it takes for the packet to decode. */
static void repair(uint8_t *bytes, size_t length, struct vb_packet *packet,
		   struct vb_atomic_operands *operands)
{
	memcpy(bytes + 1, (uint8_t[]){ bytes[1] & 0xf0, 0xff, 0xff }, 3);
	for (; !roce_decode(bytes, length, packet, operands); bytes[0]++) {
		bytes[1] &= 0xc0;
		for (size_t tried = ROCE_MAX_OVERHEAD; tried; tried -= 4)
			if (roce_decode(bytes, tried, packet, operands))
				return;
	}
}

static void deliver(const uint8_t *bytes, size_t length, unsigned int copies)
{
	/* Of its exact size, so that reading past it shows. */
	const struct gso_batch gso = { malloc(copies * length ?: 1), copies * length, length };

	for (size_t at = 0; at < gso.length; at += length)
		memcpy(gso.bytes + at, bytes, length);
	receive_gso_batch(&flow, &gso);
	free(gso.bytes);
}

static void connect_to_dct(void)
{
	const struct vb_header header = {
		VB_OP_CONNECT,	    VB_SERVICE_DC,
		VB_FIRST | VB_LAST, .dest_qpn = vb_qp_number(qps[VB_SERVICE_DC]),
		.src_qpn = DCI,	    .psn = FIRST_PSN,
		.pkey = 0xffff,	    .connection = ++connection
	};
	uint8_t bytes[ROCE_MAX_PACKET];
	const size_t length = roce_encode(&header, NULL, bytes);

	roce_seal(&flow, 0, bytes, length);
	deliver(bytes, length, 1);
}

static void feed(unsigned int help, const uint8_t *record, size_t length, unsigned int *renewed)
{
	uint8_t bytes[ROCE_MAX_PACKET] = { 0 };
	struct vb_atomic_operands operands;
	struct vb_packet packet;

	memcpy(bytes, record, length);
	if (help & AIM) {
		repair(bytes, length, &packet, &operands);
		if (!(*renewed & 1 << packet.header.service))
			renew(packet.header.service);
		if (packet.header.service == VB_SERVICE_DC && !(*renewed & 1 << VB_SERVICE_DC))
			connect_to_dct();
		*renewed |= 1 << packet.header.service;
		aim(&packet.header, help);
		length = roce_encode(&packet.header, packet.payload, bytes);
		require(length);
	}
	if (!(help & UNSEALED) && length >= ROCE_BTH_BYTES + ROCE_ICRC_BYTES)
		roce_seal(&flow, help, bytes, length);
	deliver(bytes, length, help & AGAIN ? 2 : 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned int renewed = 0;
	struct ibv_wc wc[16];

	while (size >= 2) {
		const size_t length = vb_min(4 * (data[1] % 32), size - 2);

		feed(data[0], data + 2, length, &renewed);
		data += 2 + length;
		size -= 2 + length;
	}
	while (vb_cq_poll(cq, ARRAY_SIZE(wc), wc) > 0)
		;
	memset(memory.writable, UNTOUCHED, REGION);
	require(!memcmp(&memory, &untouched, sizeof(memory)));
	return 0;
}
