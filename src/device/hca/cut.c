// SPDX-License-Identifier: BSD-2-Clause
/* Saying why no packet passes from one port to another. */
#include "device/hca/cut.h"

#include "fabric/path.h"

static void explain_down(vb_port_t port, struct vb_reason *why)
{
	const struct vb_slot slot = vb_slot_of(port);
	const struct vb_port_name name = vb_port_name(port);

	if (vb_slot_is_unplugged(&slot))
		vb_reason_set(why, "the adapter of %s is unplugged; see verbatim link", name.text);
	else if (vb_port_end(port) == VB_NONE || vb_port_link(port)->peer == VB_NONE)
		vb_reason_set(why, "%s has no cable in the topology", name.text);
	else
		vb_reason_set(why, "the cable of %s is down; see verbatim link", name.text);
}

struct vb_port_name vb_node_port_name(uint32_t node, unsigned int number)
{
	const struct vb_topology *topology = vb_topology();
	struct vb_port_name name;

	if (node < topology->head->adapters)
		return vb_port_name(
			vb_end_port(topology->nodes[node].first_end + number - 1, false));
	snprintf(name.text, sizeof(name.text), "%.80s/%u",
		 vb_text(topology, topology->nodes[node].name), number);
	return name;
}

void vb_explain_culprit(const struct vb_path *path, struct vb_reason *why)
{
	static const char *const exits[] = {
		[VB_CUT_BY_DEAD_EXIT] = "which is down",
		[VB_CUT_BY_WRONG_EXIT] = "which leads to a port that does not have it",
		[VB_CUT_BY_LOOP] = "and so round a routing loop",
	};
	const char *name = vb_text(vb_topology(), vb_topology()->nodes[path->culprit].name);

	if (path->cut == VB_CUT_BY_STATE)
		vb_reason_set(why,
			      "%s is not active: it waits for a subnet manager, such as opensm",
			      vb_node_port_name(path->culprit, path->culprit_port).text);
	else if (path->cut == VB_CUT_BY_NO_ENTRY)
		vb_reason_set(why,
			      "the forwarding table of switch %.64s has no port for LID %u (%#x)",
			      name, path->lid, path->lid);
	else
		vb_reason_set(
			why,
			"the forwarding table of switch %.64s sends LID %u (%#x) out of port %u, %s",
			name, path->lid, path->lid, path->culprit_port, exits[path->cut]);
}

bool vb_explain_cut(const struct vb_path *path, vb_port_t from, vb_port_t to, struct vb_reason *why)
{
	static const char *const causes[] = {
		[VB_CUT_BY_SUBNETS] = "they are in different subnets; see verbatim map",
		[VB_CUT_BY_PARTITION] = "a partition lies between them; see verbatim heal",
		[VB_CUT_ON_THE_WAY] =
			"each way has a cable or a switch that is down; see verbatim link",
	};
	struct vb_reason cause;

	if (!path->cut || !why)
		return path->cut;
	if (path->cut <= VB_CUT_AT_DESTINATION) {
		explain_down(path->cut == VB_CUT_AT_SOURCE ? from : to, why);
		return true;
	}
	if (path->cut < VB_CUT_BY_LID)
		vb_reason_set(&cause, "%s", causes[path->cut]);
	else if (path->cut == VB_CUT_BY_LID)
		vb_reason_set(
			&cause,
			"the address has LID %u (%#x), and the subnet manager has since given that port LID %u",
			path->lid, path->lid, vb_port_lid(to));
	else
		vb_explain_culprit(path, &cause);
	vb_reason_set(why, "%s does not reach %s: %.200s", vb_port_name(from).text,
		      vb_port_name(to).text, cause.text);
	return true;
}

bool vb_ports_explain_cut(vb_port_t from, vb_port_t to, struct vb_reason *why)
{
	const struct vb_path path = vb_path_between(from, to);

	return path.cut && vb_explain_cut(&path, from, to, why);
}
