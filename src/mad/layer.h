/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files behind mad/agent.h share. All of it needs the lock. */
#ifndef VB_MAD_LAYER_H
#define VB_MAD_LAYER_H

#include "mad/agent.h"

struct vb_packet;

/* One MAD that has come to a port of a host. */
struct mad_packet {
	struct vb_list link;
	uint64_t deadline; /* for its way to another member */
	uint32_t member;
	bool is_for_builtin_sa;

	/* What goes to another member. */
	struct mad_payload {
		vb_port_t port;
		ib_mad_addr_t sender;
		union vb_mad mad;
	} payload;
};

/* A message that waits for a response, or for its segments to be acknowledged. */
struct mad_send {
	struct vb_list link;
	struct vb_mad_message *message;
	uint64_t due;
	uint32_t tries_left;
	uint32_t segments; /* 0 unless it goes by RMPP */
	uint32_t sent, acknowledged, window;
};

/* service.c */

/* Under the present conditions. */
struct vb_router *mad_router(void);
void mad_set_timer(uint64_t due);
/* A Set has changed what programs see. */
void mad_note_change(void);
/* For one that this process is to take, once the present call has done the rest. */
void mad_queue(struct mad_packet *packet);
/* Whether this process is a subnet manager may have changed. */
void mad_review_managers(void);

/* registry.c */

extern struct vb_list mad_agents;

/* In this process, or NULL. */
struct vb_mad_agent *agent_for(vb_port_t port, const union vb_mad *mad);
/* The member that has it, or 0. */
uint32_t member_for(vb_port_t port, const union vb_mad *mad);
void agent_enlist(struct vb_mad_agent *agent);
bool agent_takes_traps(const struct vb_mad_agent *agent);

/* Whether the layer does RMPP for it. */
static inline bool agent_has_rmpp(const struct vb_mad_agent *agent)
{
	return agent->attr.rmpp_version && !(agent->attr.flags & UMAD_USER_RMPP);
}

static inline bool is_rmpp(const union vb_mad *mad)
{
	return vb_mad_class_has_rmpp(mad->header.mgmt_class) &&
	       (mad->rmpp.rmpp_hdr.rmpp_rtime_flags & UMAD_RMPP_FLAG_ACTIVE);
}

/* agent.c */

void agent_take(struct vb_mad_agent *agent, const struct mad_payload *payload);
/* The same for a whole message, which it takes. */
void agent_complete(struct vb_mad_agent *agent, struct vb_mad_message *message);
/* The send that @mad answers or acknowledges, or NULL. */
struct mad_send *agent_find_send(struct vb_mad_agent *agent, const union vb_mad *mad, uint16_t lid);
void agent_expire(struct vb_mad_agent *agent, uint64_t now);
void send_wait(struct mad_send *send, uint64_t time);
void send_free(struct mad_send *send);

/* rmpp.c */

void rmpp_begin(struct vb_mad_agent *agent, struct mad_send *send);
/* Sends the segments that the window allows, from the first that is not acknowledged. */
void rmpp_resend(struct vb_mad_agent *agent, struct mad_send *send);
void rmpp_take(struct vb_mad_agent *agent, const struct mad_payload *payload);
/* With VB_NEVER it drops all that is half received, in silence. */
void rmpp_expire(struct vb_mad_agent *agent, uint64_t now);

/* dispatch.c */

void mad_transmit(const struct vb_mad_agent *agent, const union vb_mad *mad,
		  const ib_mad_addr_t *to);
/* From an endport to its subnet manager. */
void mad_send_trap(uint32_t port, const union vb_mad *trap);
/* Hands a packet that was queued to its agent. */
void mad_deliver(const struct mad_packet *packet);
void mad_forget_builtin_sa(void);

/* relay.c */

/* Takes a packet for packet->member. */
void relay_send(struct mad_packet *packet);
void relay_flush(void);
/* From any thread, with no lock. Returns whether it is one, for relay_collect(). */
bool relay_receive(const struct vb_packet *packet);
void relay_collect(void);
void relay_reset(void);

#endif
