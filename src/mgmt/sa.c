// SPDX-License-Identifier: BSD-2-Clause
/* The built-in subnet administrator: its methods, and the tables that it answers with. */
#include "mgmt/sa.h"

#include <stdlib.h>
#include <string.h>

#include "device/hca/gid_table.h"
#include "util/bits.h"

enum {
	HEADER_BYTES = offsetof(struct umad_sa_packet, data),
	LONGEST_TABLE = 128 << 20,
	RESPONSE_TIME = 18,
	HAS_SEND_ONLY_FULL_MEMBERS = 1 << 12,
};

static uint16_t find_class(struct sa_query *query)
{
	const struct umad_class_port_info info = {
		UMAD_BASE_VERSION, UMAD_SA_CLASS_VERSION,
		htobe16(UMAD_SA_CAP_MASK_IS_UD_MCAST_SUP |
			UMAD_SA_CAP_MASK_IS_PORTINFO_CAP_MASK_MATCH_SUP),
		htobe32((UMAD_SA_CAP_MASK2_IS_EXT_SPEEDS_SUP | HAS_SEND_ONLY_FULL_MEMBERS) << 5 |
			RESPONSE_TIME)
	};

	sa_add(query, &info);
	return 0;
}

static const struct sa_record_type class_port_info = { UMAD_ATTR_CLASS_PORT_INFO,
						       sizeof(struct umad_class_port_info),
						       (const uint16_t[]){ 0 }, find_class };

static const struct sa_record_type *const types[] = {
	&class_port_info, &sa_nodes,	&sa_ports,    &sa_links, &sa_switches,	&sa_lfts,
	&sa_mfts,	  &sa_managers, &sa_pkeys,    &sa_guids, &sa_sl_to_vls, &sa_vl_arbitrations,
	&sa_paths,	  &sa_members,	&sa_services,
};

static void mark(struct sa_query *query, uint64_t components, bool counts)
{
	unsigned int bit = 0;

	for (const uint16_t *width = query->type->widths; *width; bit += *width++, components >>= 1)
		for (unsigned int i = 0; (components & 1) && i < *width; i++)
			vb_bits_set(query->mask, bit + i, 1, counts);
}

void sa_ignore(struct sa_query *query, uint64_t components)
{
	mark(query, components, false);
}

bool sa_matches(const struct sa_query *query, const void *record)
{
	for (size_t i = 0; i < query->type->bytes; i++)
		if ((((const uint8_t *)record)[i] ^ query->request->data[i]) & query->mask[i])
			return false;
	return true;
}

static size_t stride_of(const struct sa_query *query)
{
	return query->type ? vb_align(query->type->bytes, sizeof(uint64_t)) : 0;
}

bool sa_reserve(struct sa_query *query, uint64_t count)
{
	const uint64_t needed = HEADER_BYTES + (query->count + count) * stride_of(query);
	uint8_t *answer = NULL;

	if (needed <= query->room)
		return true;
	if (needed <= LONGEST_TABLE)
		answer = realloc(query->answer, vb_roundup_pow2(needed));
	query->overflowed |= !answer;
	if (answer) {
		query->answer = answer;
		query->room = vb_roundup_pow2(needed);
	}
	return answer;
}

void sa_add(struct sa_query *query, const void *record)
{
	uint8_t *to;

	if (!sa_reserve(query, 1))
		return;
	to = query->answer + HEADER_BYTES + query->count++ * stride_of(query);
	memset(to, 0, stride_of(query));
	memcpy(to, record, query->type->bytes);
}

void sa_offer(struct sa_query *query, const void *record)
{
	if (sa_matches(query, record))
		sa_add(query, record);
}

bool sa_knows(const struct sa_query *query, uint32_t port)
{
	return port != VB_NONE && vb_endport_of(port) == port &&
	       vb_subnet_of(port) == query->subnet &&
	       port_is_present(&query->router->conditions, port);
}

uint32_t sa_port_of_lid(const struct sa_query *query, uint16_t lid)
{
	const uint32_t port = vb_lid_holder(query->subnet, lid);

	return sa_knows(query, port) ? port : VB_NONE;
}

uint32_t sa_port_of_gid(const struct sa_query *query, const void *bytes)
{
	union ibv_gid gid;
	uint32_t end;

	memcpy(&gid, bytes, sizeof(gid));
	/* Any subnet's ports go by the link-local prefix too. */
	if (gid.global.subnet_prefix != htobe64(VB_DEFAULT_PREFIX) &&
	    gid.global.subnet_prefix != htobe64(vb_subnet_prefix(query->client)))
		return VB_NONE;
	end = vb_cluster()->is_lone
		      ? VB_NONE
		      : vb_find_end_by_guid(vb_topology(), be64toh(gid.global.interface_id));
	sa_for_each_endport(port, query, end)
		if (port_guid(port) == be64toh(gid.global.interface_id))
			return port;
	return VB_NONE;
}

static sa_method *method_of(const struct sa_record_type *type, uint8_t method)
{
	if (!type)
		return NULL;
	if (method == UMAD_METHOD_SET)
		return type->set;
	if (method == UMAD_SA_METHOD_DELETE)
		return type->delete;
	return method == UMAD_METHOD_GET || type != &class_port_info ? type->find : NULL;
}

static uint16_t run(struct sa_query *query)
{
	const struct umad_hdr *header = &query->request->mad_hdr;
	sa_method *method;
	uint16_t status;

	if (header->class_version != UMAD_SA_CLASS_VERSION)
		return UMAD_STATUS_BAD_VERSION;
	if (!vb_mad_is_get_or_set(header) && header->method != UMAD_SA_METHOD_GET_TABLE &&
	    header->method != UMAD_SA_METHOD_DELETE)
		return UMAD_STATUS_METHOD_NOT_SUPPORTED;
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (types[i]->attribute == be16toh(header->attr_id))
			query->type = types[i];
	method = method_of(query->type, header->method);
	if (!method)
		return UMAD_STATUS_ATTR_NOT_SUPPORTED;
	mark(query, query->components, true);
	status = method(query);
	if (query->overflowed)
		return SA_STATUS(NO_RESOURCES);
	if (status || header->method == UMAD_SA_METHOD_GET_TABLE || query->count == 1)
		return status;
	return query->count ? SA_STATUS(TOO_MANY_RECORDS) : SA_STATUS(NO_RECORDS);
}

struct umad_sa_packet *vb_sa_answer(struct vb_router *router, uint32_t client,
				    const struct umad_sa_packet *request, size_t *length)
{
	const uint8_t method = request->mad_hdr.method;
	struct sa_query query = { router,
				  client,
				  vb_subnet_of(client),
				  request,
				  be64toh(request->comp_mask),
				  .room = VB_MAD_BYTES };
	struct umad_sa_packet *answer;
	uint16_t status;

	if (vb_mad_is_response(&request->mad_hdr) || !(query.answer = calloc(1, query.room)))
		return NULL;
	status = run(&query);
	answer = (void *)query.answer;
	answer->mad_hdr = request->mad_hdr;
	answer->mad_hdr.method =
		method == UMAD_METHOD_SET ? UMAD_METHOD_GET_RESP : method | UMAD_METHOD_RESP_MASK;
	answer->mad_hdr.status = htobe16(status);
	answer->comp_mask = request->comp_mask;
	answer->attr_offset = htobe16(status ? 0 : stride_of(&query) / sizeof(uint64_t));
	*length = VB_MAD_BYTES;
	if (status) {
		memcpy(answer->data, request->data, sizeof(answer->data));
	} else if (method == UMAD_SA_METHOD_GET_TABLE) {
		answer->rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
		*length = HEADER_BYTES + query.count * stride_of(&query);
	}
	return answer;
}
