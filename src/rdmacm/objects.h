/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What stands behind librdmacm's handles. The protocol is the connection manager's (cm/cm.h):
 * this library queues its events, and takes the program's QP along as they are fetched.
 */
#ifndef VB_RDMACM_OBJECTS_H
#define VB_RDMACM_OBJECTS_H

#include <errno.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>

#include "cm/cm.h"
#include "rdmacm/compat.h"
#include "util/explain.h"
#include "util/hash_table.h"
#include "util/list.h"

struct channel {
	struct rdma_event_channel base;
	unsigned int epoch;
	/* Under the lock. */
	struct vb_list events;
	struct vb_list live_ids; /* those that have their part in the manager */
	unsigned int ids, sleepers;
	bool maybe_readable, closed, closed_blocking;
	pthread_t closer;
};

struct cm_id {
	struct rdma_cm_id base;
	struct vb_cm_id *cm; /* NULL once its channel has been destroyed */
	unsigned int epoch;
	bool synchronous; /* the channel is its own */
	bool listening, connect_failed;

	/* Under the lock. */
	struct channel *channel;
	struct vb_list link;
	struct vb_list events; /* those of the channel's that it owns */
	unsigned int unacknowledged, waiting_requests;
	unsigned int preparing; /* fetched events whose preparation may be using the manager's id */
	bool closing;
	struct vb_list groups;
	struct vb_hash_table groups_by_address;
	struct rdma_addrinfo *addrinfo;

	struct ibv_sa_path_rec path;
	uint8_t responder_resources, initiator_depth; /* what a request asked for */
	struct ibv_ece local_ece, remote_ece;
	/* Of an endpoint: the QP for each request, and what goes before the private data. */
	struct ibv_qp_init_attr request_qp;
	bool makes_qps;
	uint8_t connect_prefix[UINT8_MAX], connect_prefix_length;
};

struct group {
	struct vb_list link;
	struct vb_hash_entry by_address;
	struct vb_cm_membership *membership;
	void *context;
	struct event *events[2]; /* of its join and of its end, until they are fetched */
	union cm_address address;
	union ibv_gid gid;
	uint16_t lid;
	bool send_only, attached;
	unsigned int unacknowledged;
};

struct event {
	struct rdma_cm_event base;
	struct vb_list link, owner_link;
	struct cm_id *owner; /* must outlive the event: of a request, it is the listener */
	struct group *group;
	unsigned int epoch;
	struct ibv_ece ece;
	uint8_t private_data[UINT8_MAX];
};

static inline struct cm_id *to_id(struct rdma_cm_id *id)
{
	return (struct cm_id *)id;
}

static inline struct channel *to_channel(struct rdma_event_channel *channel)
{
	return (struct channel *)channel;
}

/* Turns a negative errno into librdmacm's convention. */
static inline long posix_result(long result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

static inline int cm_result(int result)
{
	return (int)posix_result(result);
}

/* The other way, for calls of our own public functions. */
static inline int inner_result(int result)
{
	return result < 0 ? -errno : result;
}

/* device.c: one lock for all channels and ids. It is never held across a call of the manager. */
int edge_lock(void);
void edge_unlock(const int *cancel_state);
#define EDGE_LOCKED() \
	const int edge_cancel_state __attribute__((cleanup(edge_unlock), unused)) = edge_lock()
/* Waits, under the lock, until the program has acknowledged the events that @count counts. */
void await_acknowledgements(const unsigned int *count);
void announce_acknowledgement(void);

/* The context and domain that the ids of one adapter share. They last as long as the process. */
struct shared_device {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_xrcd *xrcd;
	struct shared_device *older;
};

/* Starts the manager unless this process has, and asks vb_device_admit(). */
int device_open(void);
/* That of @adapter, or with NULL of the first that is plugged in. Opens it if need be. */
int shared_device(const struct vb_adapter *adapter, struct shared_device **device);
int device_xrcd(struct ibv_context *context, struct ibv_xrcd **xrcd);

/* channel.c */
int channel_create(struct channel **channel);
void channel_close(struct channel *channel);
/* Takes the next event, waiting as read(2) would on the descriptor. */
int channel_take(struct channel *channel, struct event **event);
/* The rest is called under the lock. */
void channel_add_event(struct channel *channel, struct event *event);
/* Moves @id, with its events and its waiting requests. */
void channel_adopt(struct channel *channel, struct cm_id *id);
void channel_withdraw_event(struct event *event);
/* Takes the events of @id off the channel and onto @taken. */
void channel_withdraw(struct cm_id *id, struct vb_list *taken);
void channel_remove(struct cm_id *id);

/* event.c */
int queue_event(void *context, const struct vb_cm_event *event);
/* For events that the manager does not raise. NULL without memory. */
struct event *event_create(struct cm_id *id, const struct vb_cm_event *report);
void event_post(struct event *event);
/* Waits for a synchronous id's next event, which becomes id->event. */
int await_own_event(struct cm_id *id);
void drop_own_event(struct cm_id *id);
/* Counts a fetched request against its new id, and no longer against the listener. */
void event_hand_over(struct rdma_cm_event *event);

/* id.c */
int id_admit(struct rdma_cm_id *id);
int id_create(struct rdma_event_channel *channel, void *context, enum rdma_port_space ps,
	      enum ibv_qp_type qp_type, struct rdma_cm_id **id);
/* An id that has no part in the manager yet, and no channel. */
struct cm_id *id_alloc(void *context, enum rdma_port_space ps, enum ibv_qp_type qp_type);
void id_destroy(struct cm_id *id);
/* Ends the manager's part, and rejects the requests that the program has not seen. */
void id_shut_down(struct cm_id *id);
int id_migrate(struct cm_id *id, struct channel *channel);
/* Brings the public addresses, route and device up to date. Opening the device may fail. */
int id_refresh(struct cm_id *id);

/* qp.c. These do nothing for an id that has no QP. */
int qp_connect(struct cm_id *id, int responder_resources, int initiator_depth);
int qp_fail(struct cm_id *id);

/* connect.c: the requester's side of a reply. */
int complete_connection(struct cm_id *id, const struct ibv_ece *ece);

/* multicast.c */
/* Makes it an event of the @group. Under the lock. */
void group_add_event(struct group *group, struct event *event);
int group_attach(struct cm_id *id, struct group *group);
void groups_detach(struct cm_id *id);
void groups_free(struct cm_id *id);

#endif
