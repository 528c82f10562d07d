/* SPDX-License-Identifier: BSD-2-Clause */
/* A management datagram, and where it has come to. Headers are laid out as in rdma-core's. */
#ifndef VB_MGMT_MAD_H
#define VB_MGMT_MAD_H

#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>

#include "device/hca/port.h"

enum {
	VB_MAD_BYTES = 256
};

union vb_mad {
	uint8_t bytes[VB_MAD_BYTES];
	struct umad_hdr header;
	struct umad_smp smp;
	struct umad_rmpp_packet rmpp;
	struct umad_sa_packet sa;
	struct umad_vendor_packet vendor;
};

struct vb_mad_arrival {
	uint32_t port; /* an endport */
	uint32_t end;  /* by which it has entered that node; or VB_NONE, if it began there */
	bool ethernet;
	ib_mad_addr_t sender; /* as the receiver sees it, and answers to it */
};

static inline bool vb_mad_is_smp(uint8_t class)
{
	return class == UMAD_CLASS_SUBN_LID_ROUTED || class == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
}

static inline bool vb_mad_has_oui(uint8_t class)
{
	return class >= UMAD_CLASS_VENDOR_RANGE2_START && class <= UMAD_CLASS_VENDOR_RANGE2_END;
}

static inline bool vb_mad_is_response(const struct umad_hdr *header)
{
	return (header->method & UMAD_METHOD_RESP_MASK) ||
	       header->method == UMAD_METHOD_TRAP_REPRESS ||
	       (header->mgmt_class == UMAD_CLASS_BM && (be32toh(header->attr_mod) & 1));
}

static inline bool vb_mad_is_get_or_set(const struct umad_hdr *header)
{
	return header->method == UMAD_METHOD_GET || header->method == UMAD_METHOD_SET;
}

/* Where the data of an attribute begins, in a class that is not of SMPs. */
static inline size_t vb_mad_header_bytes(uint8_t class)
{
	if (class == UMAD_CLASS_SUBN_ADM)
		return offsetof(struct umad_sa_packet, data);
	if (class == UMAD_CLASS_DEVICE_MGMT || class == UMAD_CLASS_DEVICE_ADM ||
	    class == UMAD_CLASS_BIS)
		return offsetof(struct umad_dm_packet, data);
	return vb_mad_has_oui(class) ? offsetof(struct umad_vendor_packet, data)
				     : sizeof(struct umad_hdr);
}

static inline bool vb_mad_class_has_rmpp(uint8_t class)
{
	return vb_mad_header_bytes(class) > sizeof(struct umad_hdr);
}

/*
 * All of mgmt/ is for one thread of a member at a time. Its functions read the fabric through a
 * router, whose conditions they renew if they change them.
 */

/* transit.c */

/* Whether Linux would send it from @port. If not, this says why. */
bool vb_mad_check_route(vb_port_t port, const union vb_mad *mad, struct vb_reason *why);
/* Takes it from the endport @from to wherever it leads, unless it is lost on the way. */
bool vb_mad_carry(struct vb_router *router, uint32_t from, bool ethernet, union vb_mad *mad,
		  const ib_mad_addr_t *to, struct vb_mad_arrival *arrival, struct vb_reason *why);

/* The agents of each node: sma.c and pma.c. Each is given a request for it. */

enum vb_sma_verdict {
	VB_SMA_ANSWERS,
	VB_SMA_CONSUMES,
	VB_SMA_PASSES, /* it is for a subnet manager */
};

enum vb_sma_verdict vb_sma_admit(const struct vb_mad_arrival *at, const struct umad_smp *smp);
/* Both act on it, put the attribute in the place of its own, and return the status. */
uint16_t vb_sma_answer(struct vb_router *router, const struct vb_mad_arrival *at,
		       struct umad_smp *smp);
uint16_t vb_pma_answer(const struct vb_mad_arrival *at, union vb_mad *mad);

/* traps.c. Each fills in a trap, which is for the LID of its sender's manager. */

/* False unless a link of the switch has changed, and no manager has yet heard of that. */
bool vb_trap_of_links(const struct vb_router *router, uint32_t node, union vb_mad *trap);
void vb_trap_of_capabilities(uint32_t port, union vb_mad *trap);

/* sa.c: the built-in subnet administrator. */

/*
 * Answers a request from the endport @client. Returns a header and any number of records, which
 * the caller frees; or NULL, if no answer is due or there is no memory.
 */
struct umad_sa_packet *vb_sa_answer(struct vb_router *router, uint32_t client,
				    const struct umad_sa_packet *request, size_t *length);

#endif
