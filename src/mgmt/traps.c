// SPDX-License-Identifier: BSD-2-Clause
/* The traps that agents send to their subnet manager: IBA 14.2.5.1. */
#include "mgmt/attributes.h"
#include "mgmt/mad.h"
#include "mgmt/node.h"

enum {
	URGENT = 1,
	INFORMATIONAL = 4
};

static uint8_t *begin(uint32_t port, uint16_t number, uint8_t type, uint64_t id, union vb_mad *trap)
{
	uint8_t *notice = trap->smp.data;

	*trap = (union vb_mad){ 0 };
	trap->header = (struct umad_hdr){
		UMAD_BASE_VERSION, UMAD_CLASS_SUBN_LID_ROUTED, 1,
		UMAD_METHOD_TRAP,  .tid = htobe64(id),	       .attr_id = htobe16(UMAD_ATTR_NOTICE)
	};
	set(notice, NOTICE_IS_GENERIC, true);
	set(notice, NOTICE_TYPE, type);
	set(notice, NOTICE_PRODUCER, node_type(vb_node_with(port)));
	set(notice, NOTICE_TRAP, number);
	set(notice, NOTICE_ISSUER_LID, vb_lids_of(port).base);
	return notice;
}

bool vb_trap_of_links(const struct vb_router *router, uint32_t node, union vb_mad *trap)
{
	const uint64_t changes = switch_link_changes(&router->conditions, node);
	const uint32_t port = vb_port0(node);
	uint64_t repressed;

	vb_setting_read(port, changes_repressed, &repressed);
	if (changes == repressed || !port_is_present(&router->conditions, port))
		return false;
	set(begin(port, UMAD_SM_LINK_STATE_CHANGED_TRAP, URGENT, changes, trap), NOTICE_128_LID,
	    vb_lids_of(port).base);
	return true;
}

void vb_trap_of_capabilities(uint32_t port, union vb_mad *trap)
{
	uint8_t *notice = begin(port, UMAD_SM_LOCAL_CHANGES_TRAP, INFORMATIONAL, 0, trap);

	set(notice, NOTICE_144_LID, vb_lids_of(port).base);
	set(notice, NOTICE_144_CAPABILITIES, port_capabilities(port));
}
