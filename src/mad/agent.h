/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Management agents, as in Linux's ib_mad: who gets which datagrams, the wait for a response, and
 * RMPP. The agents of the nodes and the built-in subnet administrator answer within the call that
 * sends to them. What fails returns an explained negative errno.
 */
#ifndef VB_MAD_AGENT_H
#define VB_MAD_AGENT_H

#include "mgmt/mad.h"
#include "util/list.h"

/* Starts the layer unless it runs. It keeps the device for the rest of the process's life. */
int vb_mad_start(void);

/* Its release first does all that has become due. A holder cannot be cancelled. */
int vb_mad_lock(void);
void vb_mad_unlock(const int *cancel_state);

/* Holds the lock to the end of the enclosing block. */
#define MAD_LOCKED() \
	const int mad_cancel_state __attribute__((cleanup(vb_mad_unlock), unused)) = vb_mad_lock()

/* Tells the port's subnet manager that another has come there. Hold no lock. */
void vb_mad_announce_sm(vb_port_t port);

/* The rest needs the lock. */

struct vb_mad_message {
	struct vb_list link; /* for its owner */
	const struct vb_mad_agent *agent;
	int status; /* 0; or ETIMEDOUT, and it is the header of a request that had no response */
	uint32_t timeout_ms, retries;
	ib_mad_addr_t address;
	size_t length;
	_Alignas(union vb_mad) uint8_t bytes[];
};

/* Zeroed, with room for a whole MAD at least. It is freed with free(). May return NULL. */
struct vb_mad_message *vb_mad_message_alloc(size_t length);

static inline union vb_mad *vb_mad_of(const struct vb_mad_message *message)
{
	return (union vb_mad *)message->bytes;
}

struct vb_mad_agent {
	/* Its owner sets these. With class 0 it gets only responses. */
	vb_port_t port;
	struct umad_reg_attr attr;
	/* It takes the message, and may send. */
	void (*receive)(struct vb_mad_agent *self, struct vb_mad_message *message);

	uint32_t hi_tid;
	bool is_builtin_sa; /* for the clients of this process on that port */
	struct vb_list link, sends, assemblies;
};

int vb_mad_register(struct vb_mad_agent *agent);
void vb_mad_unregister(struct vb_mad_agent *agent);
/* It takes the @message, even if it fails. A request gets the agent's half of its id. */
int vb_mad_send(struct vb_mad_agent *agent, struct vb_mad_message *message);
/* Gives up the request that has this lower half of an id. */
void vb_mad_cancel(struct vb_mad_agent *agent, uint32_t tid);

#endif
