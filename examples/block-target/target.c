// SPDX-License-Identifier: BSD-2-Clause
/*
 * A block target, written as a kernel module would be. Commands arrive on an SRQ. For each, the
 * disk's scattered pages are fast-registered as one region, moved with a single RDMA operation and
 * invalidated again. A connection is drained before its QP is destroyed.
 *
 *     block-target SOCKET CLIENTS
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <verbatim/ib_verbs.h>

#include "protocol.h"

/* One buffer of the SRQ, and all that its command needs. */
struct slot {
	struct ib_cqe received, replied;
	struct command command;
	struct reply reply;
	struct ib_mr *mr;
	struct scatterlist sg[MAX_BLOCKS];
	int mapped; /* entries of sg */
};

static struct {
	struct ib_device *device;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_srq *srq;
	/* The client may send again on a reply whose slot is not yet free. */
	struct slot slots[2 * QUEUE_DEPTH];
	void *disk[DISK_BLOCKS];
	atomic_t served;
} target;

#define SLOTS (sizeof(target.slots) / sizeof(target.slots[0]))

static void check(long error, const char *what)
{
	if (error < 0) {
		fprintf(stderr, "block-target: %s: %s\n", what, strerror((int)-error));
		exit(1);
	}
}

static void *checked(void *object, const char *what)
{
	check(PTR_ERR_OR_ZERO(object), what);
	return object;
}

static struct ib_sge map_buffer(void *buffer, u32 length, enum dma_data_direction direction)
{
	const u64 address = ib_dma_map_single(target.device, buffer, length, direction);

	check(ib_dma_mapping_error(target.device, address), "ib_dma_map_single");
	return (struct ib_sge){ address, length, target.pd->local_dma_lkey };
}

static void await_command(struct slot *slot)
{
	struct ib_sge sge = map_buffer(&slot->command, sizeof(slot->command), DMA_FROM_DEVICE);
	const struct ib_recv_wr wr = { .wr_cqe = &slot->received, .sg_list = &sge, .num_sge = 1 };

	check(ib_post_srq_recv(target.srq, &wr, NULL), "ib_post_srq_recv");
}

static struct ib_mr *new_region(void)
{
	return checked(ib_alloc_mr(target.pd, IB_MR_TYPE_MEM_REG, MAX_BLOCKS), "ib_alloc_mr");
}

static void reply_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct slot *slot = container_of(wc->wr_cqe, struct slot, replied);

	ib_dma_unmap_sg(cq->device, slot->sg, slot->mapped, DMA_BIDIRECTIONAL);
	slot->mapped = 0;
	if (wc->status == IB_WC_SUCCESS) {
		atomic_inc(&target.served);
	} else {
		/* The invalidation may have been flushed too, which leaves the region valid. */
		check(ib_dereg_mr(slot->mr), "ib_dereg_mr");
		slot->mr = new_region();
	}
	await_command(slot);
}

static void map_blocks(struct slot *slot)
{
	const int blocks = (int)slot->command.blocks;

	sg_init_table(slot->sg, blocks);
	for (int i = 0; i < blocks; i++)
		sg_set_buf(&slot->sg[i], target.disk[slot->command.first_block + i], BLOCK_SIZE);
	slot->mapped = ib_dma_map_sg(target.device, slot->sg, blocks, DMA_BIDIRECTIONAL);
	if (ib_map_mr_sg(slot->mr, slot->sg, slot->mapped, NULL, BLOCK_SIZE) != blocks)
		check(-EIO, "ib_map_mr_sg");
	ib_update_fast_reg_key(slot->mr, ib_inc_rkey(slot->mr->rkey));
}

/* Posts registration, transfer, invalidation and @reply as one chain. */
static void transfer(struct ib_qp *qp, struct slot *slot, struct ib_send_wr *reply)
{
	const struct command *command = &slot->command;
	struct ib_sge data = { slot->mr->iova, slot->mr->length, slot->mr->lkey };
	struct ib_send_wr invalidate = { .next = reply,
					 .opcode = IB_WR_LOCAL_INV,
					 .send_flags = IB_SEND_FENCE,
					 .ex.invalidate_rkey = slot->mr->rkey };
	struct ib_rdma_wr move = {
		.wr = { .next = &invalidate,
			.sg_list = &data,
			.num_sge = 1,
			.opcode = command->operation == BLOCK_READ ? IB_WR_RDMA_WRITE
								   : IB_WR_RDMA_READ },
		.remote_addr = command->address,
		.rkey = command->rkey,
	};
	const struct ib_reg_wr reg = { .wr = { .next = &move.wr, .opcode = IB_WR_REG_MR },
				       .mr = slot->mr,
				       .key = slot->mr->rkey,
				       .access = IB_ACCESS_LOCAL_WRITE };

	check(ib_post_send(qp, &reg.wr, NULL), "ib_post_send");
}

static bool is_sound(const struct command *command, u32 length)
{
	return length == sizeof(*command) && command->operation <= BLOCK_WRITE && command->blocks &&
	       command->blocks <= MAX_BLOCKS &&
	       command->first_block <= DISK_BLOCKS - command->blocks;
}

static void command_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct slot *slot = container_of(wc->wr_cqe, struct slot, received);
	struct ib_sge sge = map_buffer(&slot->reply, sizeof(slot->reply), DMA_TO_DEVICE);
	struct ib_send_wr reply = { .wr_cqe = &slot->replied,
				    .sg_list = &sge,
				    .num_sge = 1,
				    .opcode = IB_WR_SEND,
				    .send_flags = IB_SEND_SIGNALED };

	(void)cq;
	if (wc->status != IB_WC_SUCCESS) {
		await_command(slot);
	} else if (is_sound(&slot->command, wc->byte_len)) {
		slot->reply = (struct reply){ slot->command.tag, 0 };
		map_blocks(slot);
		transfer(wc->qp, slot, &reply);
	} else {
		slot->reply = (struct reply){ slot->command.tag, EINVAL };
		check(ib_post_send(wc->qp, &reply, NULL), "ib_post_send");
	}
}

static int add_device(struct ib_device *device)
{
	struct ib_srq_init_attr srq = { .attr = { .max_wr = SLOTS, .max_sge = 1 } };

	target.device = device;
	target.pd = checked(ib_alloc_pd(device, 0), "ib_alloc_pd");
	/* After an error all five requests of a command complete, and so do the drain's markers. */
	target.cq = checked(ib_alloc_cq_any(device, NULL, 5 * SLOTS + 2, IB_POLL_WORKQUEUE),
			    "ib_alloc_cq");
	target.srq = checked(ib_create_srq(target.pd, &srq), "ib_create_srq");
	for (struct slot *slot = target.slots; slot < target.slots + SLOTS; slot++) {
		slot->received.done = command_done;
		slot->replied.done = reply_done;
		slot->mr = new_region();
		await_command(slot);
	}
	return 0;
}

static void remove_device(struct ib_device *device, void *data)
{
	(void)device;
	(void)data;
	check(ib_destroy_srq(target.srq), "ib_destroy_srq");
	check(ib_free_cq(target.cq), "ib_free_cq");
	for (size_t i = 0; i < SLOTS; i++)
		check(ib_dereg_mr(target.slots[i].mr), "ib_dereg_mr");
	check(ib_dealloc_pd(target.pd), "ib_dealloc_pd");
}

static void connect_qp(struct ib_qp *qp, const struct hello *peer)
{
	static const int masks[] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS,
		[IB_QPS_RTR] = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
		[IB_QPS_RTS] = IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
			       IB_QP_MAX_QP_RD_ATOMIC,
	};
	struct ib_qp_attr attr = {
		.path_mtu = IB_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.ah_attr = { .type = rdma_ah_find_type(qp->device, PORT), .port_num = PORT },
		.max_rd_atomic = QUEUE_DEPTH,
		.min_rnr_timer = 1,
		.port_num = PORT,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	rdma_ah_set_dlid(&attr.ah_attr, peer->lid);
	rdma_ah_set_grh(&attr.ah_attr, NULL, 0, 0, 1, 0);
	rdma_ah_set_dgid_raw(&attr.ah_attr, peer->gid);
	for (attr.qp_state = IB_QPS_INIT; attr.qp_state <= IB_QPS_RTS; attr.qp_state++)
		check(ib_modify_qp(qp, &attr, IB_QP_STATE | masks[attr.qp_state]), "ib_modify_qp");
}

static struct hello hello_from(const struct ib_qp *qp)
{
	struct hello hello = { .qp_num = qp->qp_num };
	struct ib_port_attr port;
	union ib_gid gid;

	check(ib_query_port(qp->device, PORT, &port), "ib_query_port");
	check(rdma_query_gid(qp->device, PORT, 0, &gid), "rdma_query_gid");
	hello.lid = port.lid;
	memcpy(hello.gid, &gid, sizeof(hello.gid));
	return hello;
}

static void serve(int socket)
{
	struct ib_qp_init_attr attr = { .send_cq = target.cq,
					.recv_cq = target.cq,
					.srq = target.srq,
					.cap = { .max_send_wr = 4 * SLOTS + 1, .max_send_sge = 1 },
					.sq_sig_type = IB_SIGNAL_REQ_WR,
					.qp_type = IB_QPT_RC };
	struct ib_qp *qp = checked(ib_create_qp(target.pd, &attr), "ib_create_qp");
	struct hello hello;

	if (recv(socket, &hello, sizeof(hello), MSG_WAITALL) == sizeof(hello)) {
		connect_qp(qp, &hello);
		hello = hello_from(qp);
		send(socket, &hello, sizeof(hello), MSG_NOSIGNAL);
		recv(socket, &hello, 1, 0); /* returns when the client has left, or died */
		/* The last commands' callbacks post replies, so the send queue comes second. */
		ib_drain_rq(qp);
		ib_drain_sq(qp);
	}
	check(ib_destroy_qp(qp), "ib_destroy_qp");
	close(socket);
}

static int system_call(int result, const char *what)
{
	check(result < 0 ? -errno : 0, what);
	return result;
}

int main(int argc, char **argv)
{
	static struct ib_client client = { .name = "block",
					   .add = add_device,
					   .remove = remove_device };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int listener;

	if (argc != 3 || strlen(argv[1]) >= sizeof(address.sun_path)) {
		fprintf(stderr, "usage: block-target SOCKET CLIENTS\n");
		return 2;
	}
	for (int i = 0; i < DISK_BLOCKS; i++) {
		check(-posix_memalign(&target.disk[i], BLOCK_SIZE, BLOCK_SIZE), "the disk");
		memset(target.disk[i], 0, BLOCK_SIZE);
	}
	check(ib_register_client(&client), "ib_register_client");
	check(target.device ? 0 : -ENODEV, "ib_register_client");

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", argv[1]);
	listener = system_call(socket(AF_UNIX, SOCK_STREAM, 0), "socket");
	system_call(bind(listener, (struct sockaddr *)&address, sizeof(address)), argv[1]);
	system_call(listen(listener, 1), "listen");
	printf("listening on %s\n", argv[1]);
	fflush(stdout);
	for (long clients = strtol(argv[2], NULL, 10); clients > 0; clients--)
		serve(system_call(accept(listener, NULL, NULL), "accept"));
	unlink(argv[1]);

	ib_unregister_client(&client);
	for (int i = 0; i < DISK_BLOCKS; i++)
		free(target.disk[i]);
	printf("served %d commands\n", atomic_read(&target.served));
	return 0;
}
