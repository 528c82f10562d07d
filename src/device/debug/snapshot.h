/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the members of a fabric have, read from their pools. The reader is no member and takes no
 * lock, so the figures of a running process are from slightly different moments.
 */
#ifndef VB_DEVICE_DEBUG_SNAPSHOT_H
#define VB_DEVICE_DEBUG_SNAPSHOT_H

#include "device/hca/pool_file.h"
#include "device/hca/resource.h"
#include "device/mem/mkey.h"
#include "device/transport/qp.h"
#include "fabric/counters.h"

/* Every record begins with this, and each list is sorted by number. */
struct vb_shot_id {
	uint32_t number;
	uint64_t address; /* in its process */
};

struct vb_shot_cq {
	struct vb_shot_id id;
	uint32_t adapter; /* its vb_adapter::index */
	uint32_t capacity, unpolled;
	uint32_t users;	 /* queues of QPs */
	uint32_t polled; /* wraps */
	enum vb_cq_arming arming;
	bool has_channel, overrun;
	bool management; /* it is QP 1's */
	bool in_ring; /* the program has its ring, so the device does not know what it has polled */
};

struct vb_shot_srq {
	struct vb_shot_id id;
	uint32_t pdn;
	enum ibv_srq_type type;
	uint32_t capacity, receives, limit;
	bool in_ring; /* the program has its ring, so the device does not know what it has posted */
};

struct vb_shot_qp {
	struct vb_shot_id id;
	enum vb_qp_type type;
	enum ibv_qp_state state;
	const char *type_name, *state_name;
	bool in_ring;	 /* as for an SRQ */
	bool management; /* it is the process's QP 1 */
	uint32_t adapter;
	uint8_t port_num; /* 0 until it has been given one */
	vb_port_t port, peer_port;
	uint32_t pdn;
	struct vb_shot_id send_cq, recv_cq, srq; /* number 0 if it has none */

	uint32_t peer; /* 0 if it is not connected */
	union ibv_gid peer_gid;
	bool path_works;
	uint32_t sq_psn, rq_psn; /* as they were set */
	uint32_t next_sq_psn, next_rq_psn;

	/* A request takes its slot until it is finished and a completion has been polled. */
	uint32_t send_capacity, send_slots, unfinished;
	uint32_t recv_capacity, receives;
	uint32_t sent, received, acknowledged; /* requests, messages and PSNs; they wrap */

	bool refused;	      /* by an RNR NAK */
	uint64_t stuck_since; /* a time of vb_now(), or 0 */
	char failed_by[VB_FAILED_BY_BYTES];
};

struct vb_shot_key {
	struct vb_shot_id id;
	const char *kind_name;
	enum vb_mkey_kind kind;
	bool valid;
	struct vb_mkey_attr attr;
};

/* A PD, a context or an id of rdma_cm. Only the last has more than its adapter. */
struct vb_shot_resource {
	struct vb_shot_id id;
	uint32_t users; /* of a PD: QPs, SRQs and keys */
	struct vb_cm_resource details;
};

struct vb_shot_list {
	void *records;
	size_t count, record_size;
};

enum vb_run_state {
	VB_RUN_UNKNOWN, /* in another PID namespace */
	VB_RUN_RUNNING,
	VB_RUN_STOPPED
};

struct vb_shot_process {
	uint32_t member, host;
	int pid;
	char name[64]; /* any bytes but the last */
	enum vb_run_state state;
	bool networked;
	uint32_t hidden; /* objects that are in no list */
	uint32_t awaited_events;
	uint64_t awaited_since;
	uint64_t counters[VB_COUNTER_COUNT];
	struct vb_shot_list qps, cqs, srqs, keys, pds, contexts, cm_ids;
	struct vb_shot_list faults; /* of struct pool_fault, as they were given */
};

struct vb_snapshot {
	uint64_t time;
	uint64_t counters[VB_COUNTER_COUNT];
	struct vb_shot_process *processes; /* by host, and there by process id */
	size_t count;
	size_t unreadable; /* members with no pool, or with one of another build */
};

int vb_snapshot_take(struct vb_snapshot *snapshot, struct vb_reason *why);
void vb_snapshot_free(struct vb_snapshot *snapshot);

/* Both return NULL if there is none. */
const void *vb_shot_find(const struct vb_shot_list *list, uint32_t number);
const struct vb_shot_process *vb_snapshot_member(const struct vb_snapshot *snapshot,
						 uint32_t member);

#define vb_shot_for_each(type, record, list)       \
	for (const type *record = (list)->records; \
	     record && record != (const type *)(list)->records + (list)->count; record++)

/* For snapshot.c: adds the objects in the pool @file to @process. Returns 0 or -ENOMEM. */
int snapshot_read_objects(int file, struct vb_shot_process *process);
void snapshot_free_objects(struct vb_shot_process *process);

#endif
