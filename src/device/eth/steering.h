/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The steering engine, under every API. Each port has a root table in each domain. A flow is a
 * rule of a table: a value under a mask, and actions, of which the last may lead to another table.
 * Tables are those of one process, and so is the traffic that they steer.
 *
 * What fails returns an explained negative errno. Hold no lock.
 */
#ifndef VB_DEVICE_ETH_STEERING_H
#define VB_DEVICE_ETH_STEERING_H

#include "device/eth/match.h"
#include "device/transport/qp.h"

enum vb_flow_domain {
	VB_NIC_RX,
	VB_NIC_TX,
	VB_RDMA_RX,
	VB_RDMA_TX,
	VB_RDMA_TRANSPORT_RX,
	VB_RDMA_TRANSPORT_TX,
	VB_FLOW_DOMAINS
};

enum {
	VB_MAX_FLOW_ACTIONS = 80,
	VB_MAX_FLOW_DESTINATIONS = 64,
	VB_MAX_REWRITES = 32,
	VB_MAX_TUNNEL_HEADER = 128,
	VB_LAST_FLOW_PRIORITY = 15, /* in a root table of Linux's mlx5_ib */
	VB_MAX_FLOW_TAG = 0xffffff,
};

/* Whatever an action refers to. It lives as long as anything does. */
struct vb_flow_object {
	_Atomic unsigned int references;
	_Atomic unsigned int pins; /* by flows that a card's firmware would know of */
	void (*release)(struct vb_flow_object *self); /* what it holds; may be NULL */
};

/* Both take NULL. */
struct vb_flow_object *vb_flow_object_get(struct vb_flow_object *object);
void vb_flow_object_put(struct vb_flow_object *object);
/* For a maker that gives it up: -EBUSY while it is pinned. */
int vb_flow_object_check_unpinned(struct vb_flow_object *object, const char *what);

/* In the order in which the firmware's tables apply them. */
enum vb_flow_action_type {
	VB_FLOW_COUNT, /* the value is an index into the object */
	VB_FLOW_TAG,
	VB_FLOW_DECAP_L2,
	VB_FLOW_DECAP_L3,
	VB_FLOW_POP_VLAN,
	VB_FLOW_REWRITE,
	VB_FLOW_PUSH_VLAN, /* the value is the whole tag */
	VB_FLOW_ENCAP_L2,
	VB_FLOW_ENCAP_L3,
	VB_FLOW_METER,	/* the value is the register C that gets the color */
	VB_FLOW_MIRROR, /* a copy of one frame in so many takes the object's actions */
	/* A flow has at most one of these. Without any it is as with VB_FLOW_PASS. */
	VB_FLOW_DROP,
	VB_FLOW_PASS,  /* as after a miss: it goes its way, but a frame has none to a QP */
	VB_FLOW_TO_QP, /* the value is its number */
	VB_FLOW_TO_TIR,
	VB_FLOW_TO_TABLE,
	VB_FLOW_ACTION_TYPES
};

struct vb_flow_action {
	enum vb_flow_action_type type;
	uint32_t value;
	struct vb_flow_object *object;
};

const char *vb_flow_action_name(enum vb_flow_action_type type);

/* Each vb_flow_*_create() gives an action, with one reference to its object. */

/* After a miss it goes on in the table @next, if that is not NULL. */
int vb_flow_table_create(const struct vb_adapter *adapter, enum vb_flow_domain domain,
			 struct vb_flow_object *next, struct vb_flow_action *action);

struct vb_flow_counts {
	uint64_t packets, bytes;
};

int vb_flow_counters_create(uint32_t count, struct vb_flow_action *action);
uint32_t vb_flow_counters_count(const struct vb_flow_object *counters);
/* With all that has arrived by now. */
void vb_flow_counters_read(struct vb_flow_object *counters, uint32_t first, uint32_t count,
			   bool clear, struct vb_flow_counts *counts);

int vb_flow_rewrite_create(enum vb_flow_domain domain, const void *commands, size_t length,
			   struct vb_flow_action *action);
/* For the four types that encapsulate and decapsulate. */
int vb_flow_reformat_create(enum vb_flow_action_type type, const void *header, size_t length,
			    struct vb_flow_action *action);
int vb_flow_mirror_create(uint32_t ratio, const struct vb_flow_action *actions, size_t count,
			  struct vb_flow_action *action);

/* Two token buckets: RFC 2697, and with an excess rate RFC 4115. */
struct vb_flow_meter {
	bool is_active, overflows;
	bool counts_l2, counts_packets; /* or else the bytes from the IP header on */
	struct {
		uint64_t rate, burst; /* in bytes a second, and bytes. A packet counts as 128. */
	} committed, excess;
};

int vb_flow_meter_create(const struct vb_flow_meter *settings, unsigned int register_c,
			 struct vb_flow_action *action);
void vb_flow_meter_set(struct vb_flow_object *meter, const struct vb_flow_meter *settings);

/* An RQT lists work queues, which cannot be destroyed meanwhile. It starts with none. */
int vb_rqt_create(struct vb_flow_object **rqt);
/* @count is 0 or a power of two. */
int vb_rqt_set(struct vb_flow_object *rqt, struct vb_qp *const *queues, uint32_t count);

/* A TIR spreads frames over an RQT. */
struct vb_tir {
	struct vb_flow_object *rqt;
	uint32_t fields[VB_LAYERS]; /* IBV_RX_HASH_*. Those of a tunnel's payload go first. */
	uint8_t key[VB_RSS_KEY_BYTES];
	/* It takes no frames from the queues of its own transport domain, but for these. */
	uint32_t transport_domain;
	bool loops_unicast, loops_multicast;
};

int vb_tir_create(const struct vb_tir *settings, struct vb_flow_action *action);
/* With NULL it takes no more frames. */
void vb_tir_set(struct vb_flow_object *tir, const struct vb_tir *settings);

/* For a raw QP or a work queue. */
struct vb_frame_options {
	uint32_t transport_domain; /* unique in the process, or 0 */
	bool strips_vlan;
	struct vb_flow_object *misses; /* a counter of the frames that found no receive, or NULL */
};

void vb_qp_set_frame_options(struct vb_qp *qp, const struct vb_frame_options *options);
/* NULL unless the process has that work queue on @adapter. */
struct vb_qp *vb_work_queue_find(const struct vb_adapter *adapter, uint32_t number);

struct vb_flow_init {
	struct vb_flow_object *table; /* or NULL for the root of: */
	vb_port_t port;
	enum vb_flow_domain domain;

	const union vb_match *value, *mask;
	/* The lowest goes first. In a root table all of that rank take the frame, else the oldest.
	 */
	uint64_t rank;
	bool lets_pass;	  /* in a root table, later ranks see the frame too */
	bool is_unique;	  /* -EEXIST if another has the same value, mask and rank */
	bool in_firmware; /* the actions take their fixed order, and pin what they refer to */
	const struct vb_flow_action *actions;
	size_t action_count;
};

struct vb_flow;

/* That of a normal flow in a root table, behind which a caller may use the low 32 bits. */
static inline uint64_t vb_flow_rank(enum ibv_flow_attr_type type, uint16_t priority)
{
	/* Sniffers see every frame; the defaults get what no normal flow has trapped. */
	static const uint64_t ranks[] = { [IBV_FLOW_ATTR_SNIFFER] = 0,
					  [IBV_FLOW_ATTR_NORMAL] = 1,
					  [IBV_FLOW_ATTR_MC_DEFAULT] = 2,
					  [IBV_FLOW_ATTR_ALL_DEFAULT] = 3 };

	return (ranks[type] << 16 | priority) << 32;
}

int vb_flow_create(const struct vb_flow_init *init, struct vb_flow **flow);
void vb_flow_destroy(struct vb_flow *flow);
/* Prints its fields under @mask, and its actions, each after a comma. */
void vb_flow_print(FILE *file, const struct vb_flow *flow, const union vb_match *mask);

/* Gives the action of a specification that names an object of verbs. */
typedef int vb_flow_spec_resolver(const struct ibv_flow_spec *spec, struct vb_flow_action *action);

/* A flow of verbs, from @attr and the specifications that follow it. @resolve may be NULL. */
int vb_flow_create_by_specs(struct vb_qp *qp, const struct ibv_flow_attr *attr,
			    vb_flow_spec_resolver *resolve, struct vb_flow **flow);

#endif
