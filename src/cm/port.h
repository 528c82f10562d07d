/* SPDX-License-Identifier: BSD-2-Clause */
/* Ports, which the members on one host share. A service id is (port space << 16) | port. */
#ifndef VB_CM_PORT_H
#define VB_CM_PORT_H

#include "cm/address.h"
#include "util/list.h"

struct cm_binding {
	/* Set by the caller. Port 0 in the service id asks for a free one. */
	uint64_t service_id;
	union cm_address address;
	bool reusable; /* others may bind it too, if they also say so and none listens */
	bool af_only;  /* it covers its own family alone */

	struct cm_port *port; /* NULL unless it is bound */
	struct vb_list link;
	bool any; /* its address stands for all of this host's */
	bool marked, listening;
};

void port_reset(void);

/* Both return 0 or an explained negative errno, and change nothing if they fail. */
int port_bind(struct cm_binding *binding);
int port_listen(struct cm_binding *binding);
/* Makes one that is bound reusable, under the same terms. */
int port_share(struct cm_binding *binding);

/* Whether it is on loopback: it takes requests for any address, but none from another host. */
bool port_is_private(const struct cm_binding *binding);

/* Safe on a binding that is not bound. */
void port_unbind(struct cm_binding *binding);

/* The member on @host that takes requests for this service and address, or 0. */
uint32_t port_listening_member(uint32_t host, uint64_t service_id, const union cm_address *address);
/* One there that has bound the port, with any address, or 0. */
uint32_t port_holding_member(uint32_t host, uint64_t service_id);
/* One of this member's bindings of the port, or NULL. */
struct cm_binding *port_find_holder(uint64_t service_id);
/* The binding of ours that takes requests for this service and address, or NULL. */
struct cm_binding *port_find_listener(uint64_t service_id, const union cm_address *address);

#endif
