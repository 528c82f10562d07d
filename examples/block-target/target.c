// SPDX-License-Identifier: BSD-2-Clause
/*
 * A block target, which is an ordinary Linux module. Clients connect by rdma_cm, and their commands
 * arrive on an SRQ. rdma_rw moves the blocks, and a reply ends each command.
 *
 *     block-target addr=127.0.0.1 port=7471
 */
#define pr_fmt(fmt) "block-target: " fmt

#include <linux/inet.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <rdma/rdma_cm.h>
#include <rdma/rw.h>

#include "protocol.h"

static char *addr = "127.0.0.1";
module_param(addr, charp, 0444);
MODULE_PARM_DESC(addr, "The address to listen on.");

static char *port = "7471";
module_param(port, charp, 0444);
MODULE_PARM_DESC(port, "The port to listen on.");

enum {
	SLOTS = 4 * QUEUE_DEPTH,
	/* After an error every request completes: a receive, three to move data, and a reply. */
	CQ_ENTRIES = 5 * SLOTS + 1,
};

/* One buffer of the SRQ, and all that its command needs. */
struct slot {
	struct adapter *adapter;
	struct connection *connection;
	struct ib_cqe received, moved, replied;
	struct command command;
	struct reply reply;
	struct ib_sge in, out;
	struct rdma_rw_ctx rw;
	struct scatterlist sg[MAX_BLOCKS];
};

struct adapter {
	struct ib_pd *pd;
	struct ib_srq *srq;
	struct slot slots[SLOTS];
};

struct connection {
	struct rdma_cm_id *id;
	struct ib_cq *cq;
	atomic_t commands;
	struct list_head link; /* empty once it is closing */
	struct work_struct release;
};

static DEFINE_MUTEX(lock); /* over the list, and the adapters' client data */
static LIST_HEAD(connections);
static DECLARE_WAIT_QUEUE_HEAD(command_ended);
static struct ib_client client;
static struct rdma_cm_id *listener;
static struct workqueue_struct *releases;
static atomic_t served;
static void *disk;

static int await_command(struct slot *slot)
{
	const struct ib_recv_wr wr = { .wr_cqe = &slot->received,
				       .sg_list = &slot->in,
				       .num_sge = 1 };

	ib_dma_sync_single_for_device(slot->adapter->pd->device, slot->in.addr, slot->in.length,
				      DMA_FROM_DEVICE);
	return ib_post_srq_recv(slot->adapter->srq, &wr, NULL);
}

static void end_command(struct slot *slot, bool well)
{
	struct connection *connection = slot->connection;

	if (well)
		atomic_inc(&served);
	else
		rdma_disconnect(connection->id);
	if (await_command(slot))
		pr_err("a buffer of the SRQ is lost\n");
	if (atomic_dec_and_test(&connection->commands))
		wake_up(&command_ended);
}

static void reply_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct slot *slot = container_of(wc->wr_cqe, struct slot, replied);

	ib_dma_sync_single_for_cpu(cq->device, slot->out.addr, slot->out.length, DMA_TO_DEVICE);
	end_command(slot, wc->status == IB_WC_SUCCESS);
}

static void reply(struct slot *slot, int error)
{
	struct ib_qp *qp = slot->connection->id->qp;
	const struct ib_send_wr wr = { .wr_cqe = &slot->replied,
				       .sg_list = &slot->out,
				       .num_sge = 1,
				       .opcode = IB_WR_SEND,
				       .send_flags = IB_SEND_SIGNALED };

	slot->reply = (struct reply){ slot->command.tag, -error };
	ib_dma_sync_single_for_device(qp->device, slot->out.addr, slot->out.length, DMA_TO_DEVICE);
	if (ib_post_send(qp, &wr, NULL))
		end_command(slot, false);
}

static enum dma_data_direction direction_of(const struct command *command)
{
	return command->operation == BLOCK_READ ? DMA_TO_DEVICE : DMA_FROM_DEVICE;
}

static void end_move(struct slot *slot, bool well)
{
	struct rdma_cm_id *id = slot->connection->id;

	rdma_rw_ctx_destroy(&slot->rw, id->qp, id->port_num, slot->sg, slot->command.blocks,
			    direction_of(&slot->command));
	if (well)
		reply(slot, 0);
	else
		end_command(slot, false);
}

static void move_done(struct ib_cq *cq, struct ib_wc *wc)
{
	end_move(container_of(wc->wr_cqe, struct slot, moved), wc->status == IB_WC_SUCCESS);
}

static void move_blocks(struct slot *slot)
{
	const struct command *command = &slot->command;
	struct rdma_cm_id *id = slot->connection->id;
	int requests;

	sg_init_table(slot->sg, command->blocks);
	for (u32 i = 0; i < command->blocks; i++) {
		void *block = disk + (command->first_block + i) * BLOCK_BYTES;

		sg_set_page(&slot->sg[i], vmalloc_to_page(block), BLOCK_BYTES,
			    offset_in_page(block));
	}
	requests = rdma_rw_ctx_init(&slot->rw, id->qp, id->port_num, slot->sg, command->blocks, 0,
				    command->address, command->rkey, direction_of(command));
	if (requests < 0)
		reply(slot, requests);
	else if (rdma_rw_ctx_post(&slot->rw, id->qp, id->port_num, &slot->moved, NULL))
		end_move(slot, false);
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

	ib_dma_sync_single_for_cpu(cq->device, slot->in.addr, slot->in.length, DMA_FROM_DEVICE);
	slot->connection = wc->qp->qp_context;
	atomic_inc(&slot->connection->commands);
	if (wc->status != IB_WC_SUCCESS)
		end_command(slot, false);
	else if (is_sound(&slot->command, wc->byte_len))
		move_blocks(slot);
	else
		reply(slot, -EINVAL);
}

static void free_queues(struct connection *connection)
{
	if (connection->id->qp) {
		ib_drain_qp(connection->id->qp);
		/* This marker comes after the last command, whichever thread has polled that. */
		ib_drain_sq(connection->id->qp);
		wait_event(command_ended, !atomic_read(&connection->commands));
		rdma_destroy_qp(connection->id);
	}
	if (!IS_ERR(connection->cq))
		ib_cq_pool_put(connection->cq, CQ_ENTRIES);
}

static void release_connection(struct work_struct *work)
{
	struct connection *connection = container_of(work, struct connection, release);

	rdma_disconnect(connection->id);
	free_queues(connection);
	rdma_destroy_id(connection->id);
	kfree(connection);
}

static void close_connection(struct connection *connection)
{
	lockdep_assert_held(&lock);
	if (list_empty(&connection->link))
		return;
	list_del_init(&connection->link);
	queue_work(releases, &connection->release);
}

static int create_queues(struct connection *connection, struct adapter *adapter)
{
	struct ib_qp_init_attr attr = {
		.qp_context = connection,
		.srq = adapter->srq,
		/* The last slot is for the marker of a drain. */
		.cap = { .max_send_wr = SLOTS + 1,
			 .max_send_sge = MAX_BLOCKS,
			 .max_rdma_ctxs = SLOTS },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};

	connection->cq = ib_cq_pool_get(connection->id->device, CQ_ENTRIES, -1, IB_POLL_WORKQUEUE);
	if (IS_ERR(connection->cq))
		return PTR_ERR(connection->cq);
	attr.send_cq = attr.recv_cq = connection->cq;
	return rdma_create_qp(connection->id, adapter->pd, &attr);
}

static int open_connection(struct rdma_cm_id *id, const struct rdma_conn_param *request)
{
	struct rdma_conn_param answer = { .initiator_depth =
						  min_t(int, request->initiator_depth,
							id->device->attrs.max_qp_init_rd_atom),
					  .rnr_retry_count = 7 };
	struct adapter *adapter = ib_get_client_data(id->device, &client);
	struct connection *connection = adapter ? kzalloc(sizeof(*connection), GFP_KERNEL) : NULL;
	int error;

	if (!connection)
		return adapter ? -ENOMEM : -ENODEV;
	connection->id = id;
	INIT_WORK(&connection->release, release_connection);
	/* A client that finds the SRQ empty should try again soon. */
	error = create_queues(connection, adapter) ?: rdma_set_min_rnr_timer(id, IB_RNR_TIMER_000_32) ?: rdma_accept(id, &answer);
	if (error) {
		free_queues(connection);
		kfree(connection);
		return error;
	}
	id->context = connection;
	list_add(&connection->link, &connections);
	return 0;
}

/* A result other than 0 destroys the id, which rejects a request. */
static int handle_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	int result = 0;

	pr_debug("%s (%d)\n", rdma_event_msg(event->event), event->status);
	mutex_lock(&lock);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		result = open_connection(id, &event->param.conn);
	else if (!id->context) /* the listener's adapter has gone */
		result = xchg(&listener, NULL) != NULL;
	else if (event->event != RDMA_CM_EVENT_ESTABLISHED)
		close_connection(id->context);
	mutex_unlock(&lock);
	if (result < 0)
		pr_err("%pISpc is rejected: %d\n", &id->route.addr.dst_addr, result);
	return result;
}

static int map_buffer(struct ib_pd *pd, struct ib_sge *sge, void *buffer, u32 length,
		      enum dma_data_direction direction)
{
	const u64 address = ib_dma_map_single(pd->device, buffer, length, direction);

	if (ib_dma_mapping_error(pd->device, address))
		return -ENOMEM;
	*sge = (struct ib_sge){ address, length, pd->local_dma_lkey };
	return 0;
}

static int open_slot(struct adapter *adapter, struct slot *slot)
{
	slot->adapter = adapter;
	slot->received.done = command_done;
	slot->moved.done = move_done;
	slot->replied.done = reply_done;
	return map_buffer(adapter->pd, &slot->in, &slot->command, sizeof(slot->command), DMA_FROM_DEVICE) ?:
		map_buffer(adapter->pd, &slot->out, &slot->reply, sizeof(slot->reply), DMA_TO_DEVICE) ?: await_command(slot);
}

static void free_adapter(struct ib_device *device, struct adapter *adapter)
{
	if (!IS_ERR(adapter->srq))
		ib_destroy_srq(adapter->srq);
	for (struct slot *slot = adapter->slots; slot < adapter->slots + SLOTS; slot++) {
		if (slot->in.length)
			ib_dma_unmap_single(device, slot->in.addr, slot->in.length,
					    DMA_FROM_DEVICE);
		if (slot->out.length)
			ib_dma_unmap_single(device, slot->out.addr, slot->out.length,
					    DMA_TO_DEVICE);
	}
	if (!IS_ERR(adapter->pd))
		ib_dealloc_pd(adapter->pd);
	kfree(adapter);
}

static int add_adapter(struct ib_device *device)
{
	struct ib_srq_init_attr srq = { .attr = { .max_wr = SLOTS, .max_sge = 1 } };
	struct adapter *adapter = kzalloc(sizeof(*adapter), GFP_KERNEL);
	int error;

	if (!adapter)
		return -ENOMEM;
	adapter->pd = ib_alloc_pd(device, 0);
	adapter->srq =
		IS_ERR(adapter->pd) ? ERR_CAST(adapter->pd) : ib_create_srq(adapter->pd, &srq);
	error = PTR_ERR_OR_ZERO(adapter->srq);
	for (int i = 0; i < SLOTS && !error; i++)
		error = open_slot(adapter, &adapter->slots[i]);
	if (error) {
		pr_err("%s cannot be used: %d\n", dev_name(&device->dev), error);
		free_adapter(device, adapter);
		return error;
	}
	ib_set_client_data(device, &client, adapter);
	return 0;
}

static void remove_adapter(struct ib_device *device, void *adapter)
{
	struct connection *connection, *next;

	mutex_lock(&lock);
	ib_set_client_data(device, &client, NULL);
	list_for_each_entry_safe(connection, next, &connections, link)
		if (connection->id->device == device)
			close_connection(connection);
	mutex_unlock(&lock);
	flush_workqueue(releases);
	free_adapter(device, adapter);
}

static struct ib_client client = { .name = "block-target",
				   .add = add_adapter,
				   .remove = remove_adapter };

static void stop_listening(void)
{
	struct rdma_cm_id *id = xchg(&listener, NULL);

	if (id)
		rdma_destroy_id(id);
}

static int start_listening(void)
{
	struct sockaddr_storage address = {};
	int error = inet_pton_with_scope(&init_net, AF_UNSPEC, addr, port, &address);
	struct rdma_cm_id *id;

	if (error) {
		pr_err("addr=%s port=%s is no IP address and port\n", addr, port);
		return error;
	}
	id = rdma_create_id(&init_net, handle_event, NULL, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);
	listener = id;
	error = rdma_bind_addr(id, (struct sockaddr *)&address) ?: rdma_listen(id, 0);
	if (error)
		stop_listening();
	else
		pr_info("listening on %pISpc\n", &address);
	return error;
}

static int show_served(struct seq_file *file, void *unused)
{
	seq_printf(file, "%d\n", atomic_read(&served));
	return 0;
}

static int __init block_target_init(void)
{
	int error = -ENOMEM;

	disk = vzalloc(DISK_BLOCKS * BLOCK_BYTES);
	if (!disk)
		return error;
	releases = alloc_workqueue("block-target", 0, 0);
	if (!releases)
		goto free_disk;
	if (!proc_create_single("block-target", 0444, NULL, show_served))
		goto destroy_releases;
	error = ib_register_client(&client);
	if (error)
		goto remove_file;
	error = start_listening();
	if (!error)
		return 0;

	ib_unregister_client(&client);
remove_file:
	remove_proc_entry("block-target", NULL);
destroy_releases:
	destroy_workqueue(releases);
free_disk:
	vfree(disk);
	return error;
}

static void __exit block_target_exit(void)
{
	stop_listening();
	ib_unregister_client(&client);
	remove_proc_entry("block-target", NULL);
	destroy_workqueue(releases);
	vfree(disk);
	pr_info("served %d commands\n", atomic_read(&served));
}

module_init(block_target_init);
module_exit(block_target_exit);
MODULE_DESCRIPTION("A disk in memory, served over RDMA");
MODULE_LICENSE("Dual BSD/GPL");
