// SPDX-License-Identifier: BSD-2-Clause
/* The rings of a QP, and fetching WQEs from the send ring when the program has rung. */
#include "device/mlx5/send_ring.h"

#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdlib.h>

#include "device/mem/mkey.h"
#include "device/mlx5/parser.h"
#include "device/mlx5/ring_memory.h"
#include "device/transport/transport.h"
#include "util/clock.h"

enum {
	BLOCK = MLX5_SEND_WQE_BB,
	SEGMENTS_PER_BLOCK = BLOCK / WQE_SEGMENT,
	MAX_BLOCKS = (WQE_MAX_SEGMENTS + 1) / SEGMENTS_PER_BLOCK,
};

#define UNRUNG_PATIENCE (40 * VB_MSEC)

int vb_mlx5_qp_configure(struct vb_qp *qp, const struct vb_mlx5_qp_options *options)
{
	struct mlx5_qp *mlx5 = malloc(sizeof(*mlx5));

	if (!mlx5)
		return vb_refuse(ENOMEM, "no memory for the QP");
	*mlx5 = (struct mlx5_qp){ .qp = qp, .options = *options };
	vb_lock(&qp->lock);
	qp->sq.mlx5 = mlx5;
	qp->slow |= SLOW_REQUESTER;
	vb_unlock(&qp->lock);
	return 0;
}

uint64_t vb_mlx5_dc_key(const struct vb_qp *qp)
{
	return qp->dc_key;
}

static bool copy_block(const struct mlx5_qp *mlx5, uint32_t counter, uint8_t *to)
{
	size_t index = counter & (mlx5->rings.send_blocks - 1);

	return ring_read(mlx5->rings.umems.entries,
			 (uint8_t *)mlx5->rings.send_entries + index * BLOCK, to, BLOCK);
}

/* Copies the next WQE out of the ring, where it may wrap. Returns its blocks, or 0 and why. */
static uint32_t copy_wqe(const struct mlx5_qp *mlx5, uint32_t rung, uint8_t *wqe,
			 struct vb_reason *why)
{
	uint16_t counter = vb_load(&mlx5->fetched), index;
	uint32_t blocks;

	if (rung > mlx5->rings.send_blocks)
		return vb_because(why, "the doorbell record is %u blocks ahead, in a ring of %u",
				  rung, mlx5->rings.send_blocks);
	if (!copy_block(mlx5, counter, wqe))
		return vb_because(why, "the ring is not mapped");
	index = wqe[1] << 8 | wqe[2];
	blocks = vb_align(wqe_segments(wqe), SEGMENTS_PER_BLOCK) / SEGMENTS_PER_BLOCK;
	if (!blocks || blocks > rung)
		return vb_because(why, "ctrl.ds is %u, and the doorbell record covers %u segments",
				  wqe_segments(wqe), rung * SEGMENTS_PER_BLOCK);
	if (index != counter)
		return vb_because(why, "ctrl.wqe_index is %#x, not its place in the ring", index);
	for (size_t block = 1; block < blocks; block++)
		if (!copy_block(mlx5, counter + block, wqe + block * BLOCK))
			return vb_because(why, "the ring is not mapped");
	return blocks;
}

static void fetch_wqe(struct mlx5_qp *mlx5, uint32_t rung)
{
	struct vb_qp *qp = mlx5->qp;
	struct vb_wqe *request = send_queue_append(&qp->sq, VB_WR_NOP, 0, 0);
	uint8_t wqe[MAX_BLOCKS * BLOCK];
	struct vb_reason why;
	uint32_t blocks = copy_wqe(mlx5, rung, wqe, &why);

	request->cookie = vb_load(&mlx5->fetched);
	request->stream = 0;
	if (blocks)
		submit_wqe(qp, wqe, VB_WQE_RING);
	else
		submit_malformed(qp, why.text);
	/* Where a WQE's end is unknown, so is the start of the next. */
	vb_bump(&mlx5->fetched, blocks ?: rung);
}

/* The blocks that the program has rung for, and that have not been fetched. */
static uint16_t blocks_rung(const struct mlx5_qp *mlx5)
{
	uint32_t counter = vb_load(&mlx5->fetched);

	if (mlx5->rings.send_blocks)
		doorbell_read(mlx5->rings.umems.doorbell, mlx5->rings.doorbell + MLX5_SND_DBR,
			      &counter);
	return counter - vb_load(&mlx5->fetched);
}

/* The ring's slots are the program's to manage, so the device's are free once they complete. */
static bool may_fetch(struct vb_qp *qp)
{
	return qp_state(qp) >= IBV_QPS_RTS &&
	       qp->sq.built - send_queue_finished(&qp->sq) < qp->sq.max_wr;
}

static bool fetch(struct mlx5_qp *mlx5, bool *backlog)
{
	struct vb_qp *qp = mlx5->qp;
	struct vb_send_queue *sq = &qp->sq;
	uint32_t rung;

	while ((rung = blocks_rung(mlx5)) && may_fetch(qp))
		fetch_wqe(mlx5, rung);
	*backlog = rung;
	if (sq->built == sq->committed)
		return false;
	send_queue_publish(qp);
	requester_run(qp);
	vb_store(&sq->released, send_queue_finished(sq));
	return true;
}

/* Returns whether it fetched any WQE. */
static bool try_fetch(struct mlx5_qp *mlx5, bool *backlog)
{
	struct vb_qp *qp = mlx5->qp;
	bool fetched;

	*backlog = vb_load_acquire(&mlx5->attached) && blocks_rung(mlx5);
	/* The program may be holding the poster's lock, between two calls. */
	if (!*backlog || !vb_trylock(&qp->sq.poster))
		return false;
	vb_lock(&qp->lock);
	fetched = fetch(mlx5, backlog);
	vb_unlock(&qp->lock);
	vb_unlock(&qp->sq.poster);
	return fetched;
}

static bool owes_flushes(struct mlx5_qp *mlx5)
{
	return qp_state(mlx5->qp) == IBV_QPS_ERR && mlx5->rings.recv_count;
}

static bool look_at_records(struct watch *watch)
{
	struct mlx5_qp *mlx5 = container_of(watch, struct mlx5_qp, records_watch);
	struct vb_qp *qp = mlx5->qp;
	bool found = mlx5->backlog && try_fetch(mlx5, &mlx5->backlog);

	vb_lock(&qp->lock);
	if (owes_flushes(mlx5) && claim_receive(qp)) {
		flush_receives(qp);
		found = true;
	}
	vb_unlock(&qp->lock);
	if (!found && !mlx5->backlog && !owes_flushes(mlx5))
		watch_stop(watch);
	return found;
}

static bool take_doorbell(struct uar_client *client)
{
	struct mlx5_qp *mlx5 = container_of(client, struct mlx5_qp, client);
	const bool fetched = try_fetch(mlx5, &mlx5->backlog);

	if (mlx5->backlog)
		watch_start(&mlx5->records_watch, WATCH_RECORD, look_at_records);
	return fetched;
}

/* A task, because a QP fails under its own lock. */
static void watch_records(struct vb_task *task)
{
	doorbell_poller_lock();
	watch_start(&container_of(task, struct mlx5_qp, watch_records)->records_watch, WATCH_RECORD,
		    look_at_records);
	doorbell_poller_unlock();
}

/* For --check. A program may be between its two stores, but not for this long. */
static void look_for_unrung(struct vb_task *task)
{
	struct mlx5_qp *mlx5 = container_of(task, struct mlx5_qp, look_for_unrung);
	uint32_t blocks, end;

	doorbell_poller_lock();
	blocks = mlx5->backlog || uar_is_busy(mlx5->rings.uar, UAR_SEND) ? 0 : blocks_rung(mlx5);
	end = vb_load(&mlx5->fetched) + blocks;
	doorbell_poller_unlock();
	if (blocks && end == mlx5->unrung_end) {
		vb_check_hooks->unrung(mlx5->qp, blocks);
		return;
	}
	mlx5->unrung_end = end;
	vb_task_schedule_at(task, vb_now() + UNRUNG_PATIENCE);
}

void mlx5_qp_failed(struct vb_qp *qp)
{
	if (owes_flushes(qp->sq.mlx5))
		vb_task_schedule(&qp->sq.mlx5->watch_records);
}

void send_ring_poll(struct vb_qp *qp)
{
	bool backlog;

	try_fetch(qp->sq.mlx5, &backlog);
}

/* Each counts as one block, and leaves the ring's memory as it is. */
void send_ring_account(struct vb_qp *qp)
{
	struct mlx5_qp *mlx5 = qp->sq.mlx5;

	if (!mlx5->rings.send_blocks || blocks_rung(mlx5))
		return;
	for (uint32_t number = qp->sq.committed; number != qp->sq.built; number++) {
		send_queue_draft(&qp->sq, number)->cookie = vb_load(&mlx5->fetched);
		vb_bump(&mlx5->fetched, 1);
	}
	doorbell_write(mlx5->rings.umems.doorbell, mlx5->rings.doorbell + MLX5_SND_DBR,
		       (uint16_t)vb_load(&mlx5->fetched));
}

/* A card waits for this QP's next doorbell. Here another's would do, so the record must change. */
void mlx5_qp_reset(struct vb_qp *qp)
{
	struct mlx5_qp *mlx5 = qp->sq.mlx5;

	mlx5->errored_streams = mlx5->key_count = 0;
	mlx5->signature_failed = false;
	vb_store(&mlx5->fetched, 0);
	if (mlx5->rings.send_blocks)
		doorbell_write(mlx5->rings.umems.doorbell, mlx5->rings.doorbell + MLX5_SND_DBR, 0);
	if (qp->rq.mlx5)
		recv_ring_reset(&qp->rq);
}

static void free_send_ring(struct mlx5_qp *mlx5, struct vb_mlx5_uar *uar)
{
	if (mlx5->records.memory && uar)
		vb_mlx5_uar_put(uar);
	vb_buffer_free(&mlx5->memory);
	vb_buffer_free(&mlx5->records);
}

void mlx5_qp_free(struct vb_qp *qp)
{
	struct mlx5_qp *mlx5 = qp->sq.mlx5;

	if (vb_load(&mlx5->attached)) {
		vb_task_cancel(&mlx5->look_for_unrung);
		uar_disconnect(&mlx5->client);
		vb_task_cancel(&mlx5->watch_records);
		doorbell_poller_lock();
		watch_stop(&mlx5->records_watch);
		doorbell_poller_unlock();
	}
	if (mlx5->inline_key)
		vb_mkey_destroy(mlx5->inline_key);
	vb_buffer_free(&mlx5->narrow_queue);
	free_send_ring(mlx5, mlx5->rings.uar);
	free(mlx5);
}

static int alloc_send_ring(struct mlx5_qp *mlx5, struct vb_mlx5_qp_rings *rings)
{
	struct vb_qp *qp = mlx5->qp;
	int err;

	rings->send_blocks = qp->sq.blocks;
	err = doorbell_alloc(&mlx5->records, &rings->doorbell) ?: uar_get_shared(&rings->uar)
		      ?: vb_buffer_alloc_pages(&mlx5->memory, (size_t)rings->send_blocks * BLOCK,
					       qp->sq.allocator, VB_BUFFER_QP);
	rings->send_entries = mlx5->memory.memory;
	return err;
}

static int create_recv_ring(struct vb_qp *qp, struct vb_mlx5_qp_rings *rings,
			    struct recv_ring **ring)
{
	const struct vb_mlx5_recv_ring *shape =
		&(struct vb_mlx5_recv_ring){ rings->recv_entries, rings->doorbell + MLX5_RCV_DBR,
					     rings->recv_count, .stride = rings->recv_stride,
					     .umems = rings->umems };
	int err;

	rings->recv_count = 0;
	if (!qp->rq.max_wr)
		return 0;
	err = recv_ring_create(&qp->rq, shape, qp->sq.allocator, ring);
	if (err)
		return err;
	shape = recv_ring_shape(*ring);
	rings->recv_entries = shape->entries;
	rings->recv_count = shape->count;
	rings->recv_stride = shape->stride;
	return 0;
}

static int connect_doorbell(struct mlx5_qp *mlx5, const struct vb_mlx5_qp_rings *rings)
{
	mlx5->client = (struct uar_client){ UAR_SEND, rings->doorbell + MLX5_SND_DBR,
					    &mlx5->fetched, take_doorbell };
	return uar_connect(&mlx5->client, rings->uar, mlx5->qp->qpn);
}

static int attach(struct mlx5_qp *mlx5, struct vb_mlx5_qp_rings rings)
{
	struct vb_qp *qp = mlx5->qp;
	struct recv_ring *recv_ring = NULL;
	bool own = !rings.doorbell;
	int err = own ? alloc_send_ring(mlx5, &rings) : 0;

	if (!err)
		err = create_recv_ring(qp, &rings, &recv_ring);
	if (!err && rings.send_blocks)
		err = connect_doorbell(mlx5, &rings);
	if (err) {
		recv_ring_free(recv_ring);
		free_send_ring(mlx5, rings.uar);
		return err;
	}
	vb_task_init(&mlx5->watch_records, VB_SERVICE_TASKS, watch_records);
	vb_task_init(&mlx5->look_for_unrung, VB_SERVICE_TASKS, look_for_unrung);
	vb_lock(&qp->lock);
	mlx5->rings = rings;
	vb_store(&mlx5->fetched, qp->sq.committed);
	if (own)
		doorbell_write(rings.umems.doorbell, rings.doorbell + MLX5_SND_DBR,
			       (uint16_t)vb_load(&mlx5->fetched));
	if (recv_ring)
		recv_ring_install(&qp->rq, recv_ring);
	/* A program that has taken its rings expects them to start at 0 after a reset. */
	if (own && qp_state(qp) == IBV_QPS_RESET)
		mlx5_qp_reset(qp);
	mlx5_qp_failed(qp);
	vb_unlock(&qp->lock);
	vb_store_release(&mlx5->attached, true);
	if (vb_check_hooks && rings.send_blocks)
		vb_task_schedule(&mlx5->look_for_unrung);
	return 0;
}

int vb_mlx5_qp_attach(struct vb_qp *qp, struct vb_mlx5_qp_rings *rings)
{
	int err = qp->sq.mlx5 ? 0 : vb_mlx5_qp_configure(qp, &(struct vb_mlx5_qp_options){ 0 });

	if (!err && !vb_load(&qp->sq.mlx5->attached))
		err = attach(qp->sq.mlx5, *rings);
	if (!err)
		*rings = qp->sq.mlx5->rings;
	return err;
}

void vb_mlx5_qp_query(struct vb_qp *qp, struct vb_mlx5_counters *send,
		      struct vb_mlx5_counters *recv)
{
	const struct mlx5_qp *mlx5 = qp->sq.mlx5;
	const struct vb_send_queue *sq = &qp->sq;

	vb_lock(&qp->lock);
	*send = (struct vb_mlx5_counters){ sq->posted, sq->posted };
	if (mlx5 && mlx5->rings.send_blocks) {
		send->fetched = vb_load(&mlx5->fetched);
		send->posted = send->fetched + blocks_rung(mlx5);
	}
	if (sq->completed != sq->posted)
		send->fetched = send_queue_at(sq, sq->completed)->cookie;
	recv_ring_query(&qp->rq, recv);
	vb_unlock(&qp->lock);
}
