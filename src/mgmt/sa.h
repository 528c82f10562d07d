/* SPDX-License-Identifier: BSD-2-Clause */
/* The built-in subnet administrator, for its own files: IBA chapter 15. */
#ifndef VB_MGMT_SA_H
#define VB_MGMT_SA_H

#include <infiniband/umad_sa_mcm.h>

#include "mgmt/mad.h"
#include "mgmt/node.h"

#define SA_STATUS(name) (UMAD_SA_STATUS_##name << 8)

/* A request, and the records that answer it. */
struct sa_query {
	struct vb_router *router;
	uint32_t client, subnet;
	const struct umad_sa_packet *request;
	uint64_t components;
	const struct sa_record_type *type;
	uint8_t mask[UMAD_LEN_SA_DATA]; /* the bits in which a record must be like the request's */

	uint8_t *answer; /* a header, and the records */
	size_t count, room;
	bool overflowed;
};

/* It returns a status. */
typedef uint16_t sa_method(struct sa_query *query);

struct sa_record_type {
	uint16_t attribute, bytes;
	const uint16_t *widths; /* of its components, in bits; ends with 0 */
	sa_method *find, *set, *delete;
};

extern const struct sa_record_type sa_nodes, sa_ports, sa_links, sa_switches, sa_lfts, sa_mfts,
	sa_managers, sa_pkeys, sa_guids, sa_sl_to_vls, sa_vl_arbitrations, sa_paths, sa_members,
	sa_services;

/* sa.c */

/* Leaves these components to the caller, and out of query->mask. */
void sa_ignore(struct sa_query *query, uint64_t components);
bool sa_matches(const struct sa_query *query, const void *record);
/* Adds it to the answer; the second only if it matches. */
void sa_add(struct sa_query *query, const void *record);
void sa_offer(struct sa_query *query, const void *record);
/* Whether there is room for so many more. */
bool sa_reserve(struct sa_query *query, uint64_t count);

/* Whether the manager has found this endport. It may be VB_NONE. */
bool sa_knows(const struct sa_query *query, uint32_t port);
/* Both return VB_NONE unless it has. */
uint32_t sa_port_of_lid(const struct sa_query *query, uint16_t lid);
uint32_t sa_port_of_gid(const struct sa_query *query, const void *gid);

/* Those that it has found; or @only that one, unless it is VB_NONE. */
#define sa_for_each_endport(port, query, only)                                                   \
	for (uint32_t port = (only) == VB_NONE ? 0 : (only),                                     \
		      end_ = (only) == VB_NONE                                                   \
				     ? vb_topology()->head->ends + vb_topology()->head->switches \
				     : port + 1;                                                 \
	     port < end_; port++)                                                                \
		if (sa_knows(query, port))

static inline bool sa_has(const struct sa_query *query, uint64_t components)
{
	return (query->components & components) == components;
}

/* sa_paths.c */

/* Each shares a byte with its selector, whose component comes just before its own. */
enum sa_quantity {
	SA_MTU,
	SA_RATE,
	SA_LIFE_TIME
};

/* Whether the @value is as the request asks, if @selector is among its components. */
bool sa_selects(const struct sa_query *query, uint64_t selector, enum sa_quantity quantity,
		uint8_t asked, uint8_t value);
/* The same, but lowers the value if that helps. */
bool sa_settle(const struct sa_query *query, uint64_t selector, enum sa_quantity quantity,
	       uint8_t asked, uint8_t *value);

static inline uint8_t sa_exactly(uint8_t value)
{
	return umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, value);
}

#endif
