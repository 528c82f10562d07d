/* SPDX-License-Identifier: BSD-2-Clause */
/* Asking a port's subnet administrator for one record, as Linux's ib_sa does. */
#ifndef VB_MAD_SA_CLIENT_H
#define VB_MAD_SA_CLIENT_H

#include "fabric/port_id.h"
#include "util/list.h"

enum vb_sa_request {
	VB_SA_GET_PATH, /* with a struct ibv_path_record */
	VB_SA_JOIN,	/* both with a struct umad_sa_mcmember_record */
	VB_SA_LEAVE,
};

struct vb_sa_query {
	vb_port_t port;
	enum vb_sa_request request;
	uint64_t components;
	_Alignas(uint64_t) uint8_t record[64]; /* gets the answer */
	/*
	 * Called once, on the service thread, with no lock held. The @status is 0, -ETIMEDOUT,
	 * -EINTR, or -EINVAL for a refusal.
	 */
	void (*done)(struct vb_sa_query *query, int status);

	struct vb_list link;
	uint32_t id;
	int status;
};

/* Returns the query's id, or an explained negative errno: -EAGAIN while the port is not active. */
int vb_sa_ask(struct vb_sa_query *query, unsigned int timeout_ms);
/* Ends it with -EINTR, unless it has ended. */
void vb_sa_cancel(int id);

#endif
