/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the steering engine's files share. Each domain has a lock, under which its tables change
 * and its frames are steered. That of VB_NIC_RX comes before a QP's lock, and the others after all.
 */
#ifndef VB_DEVICE_ETH_ENGINE_H
#define VB_DEVICE_ETH_ENGINE_H

#include "device/eth/flow_table.h"
#include "device/eth/frame.h"
#include "device/eth/steering.h"

struct flow_domain {
	struct vb_lock lock;
	size_t flows;
	_Atomic uint64_t ports; /* a mask of those whose root has flows, by vb_port_index() */
	struct flow_table roots[VB_HOST_PORTS];
};

extern struct flow_domain flow_domains[VB_FLOW_DOMAINS];

static inline bool is_steered(enum vb_flow_domain domain, vb_port_t port)
{
	return vb_load(&flow_domains[domain].ports) >> vb_port_index(port) & 1;
}

struct table {
	struct vb_flow_object object;
	struct flow_table rules;
	const struct vb_adapter *adapter;
	enum vb_flow_domain domain;
	struct vb_flow_object *next;
};

struct counters {
	struct vb_flow_object object;
	uint32_t count;
	struct {
		_Atomic uint64_t packets, bytes;
	} each[];
};

/* A header, or the commands of a rewrite. */
struct flow_bytes {
	struct vb_flow_object object;
	uint32_t length;
	uint8_t bytes[];
};

struct mirror {
	struct vb_flow_object object;
	uint32_t seen;
	uint32_t count;
	struct vb_flow_action actions[];
};

struct vb_flow {
	struct flow_rule rule;
	struct vb_flow_object *table;
	vb_port_t port;
	enum vb_flow_domain domain;
	bool pins;
	uint32_t count;
	struct vb_flow_action actions[];
};

/* Every kind begins with its struct vb_flow_object. */
#define object_as(kind, object) ((struct kind *)(object))

/* objects.c */
/* Zeroed, with one reference. NULL, and explained, without memory. */
void *flow_object_alloc(size_t size, void (*release)(struct vb_flow_object *));
int flow_bytes_create(enum vb_flow_action_type type, const void *bytes, size_t length,
		      struct vb_flow_action *action);
void counters_add(struct vb_flow_object *counters, uint32_t index, uint32_t bytes);

/* actions.c */
/* Whether they may stand together in a table of @domain. */
int actions_check(const struct vb_flow_action *actions, size_t count,
		  const struct vb_adapter *adapter, enum vb_flow_domain domain);
/* Takes references. The last one ends the list, and with @by_type all are in their fixed order. */
void actions_copy(struct vb_flow_action *to, const struct vb_flow_action *from, size_t count,
		  bool by_type);
void actions_put(struct vb_flow_action *actions, size_t count);

struct reception;

/* Needs the domain's lock. Returns whether the frame goes on its way. */
bool steer_frame(enum vb_flow_domain domain, vb_port_t port, struct frame *frame,
		 struct reception *reception);

/* meter.c. Returns the frame's color. */
uint8_t meter_color(struct vb_flow_object *meter, const struct frame *frame);

/* rss.c. NULL if the TIR does not take it. */
struct vb_qp *tir_select(const struct vb_flow_object *tir, const struct frame *frame,
			 uint32_t transport_domain, struct vb_frame_info *info);

/* receive.c */
void receive_in_qp(struct reception *reception, uint32_t qpn, const struct frame *frame);
void receive_in_tir(struct reception *reception, const struct vb_flow_object *tir,
		    const struct frame *frame);

#endif
