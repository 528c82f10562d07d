// SPDX-License-Identifier: BSD-2-Clause
/* Where an address lives, and the path there. */
#include "cm/route.h"

#include <errno.h>
#include <ifaddrs.h>

#include "cm/port.h"
#include "device/hca/adapter.h"
#include "device/hca/gid_table.h"
#include "device/hca/pkey.h"
#include "device/transport/qp.h"
#include "fabric/fabric.h"
#include "fabric/path.h"
#include "link/roce/address.h"
#include "mgmt/path_record.h"
#include "util/clock.h"
#include "util/settings.h"

enum {
	ROCE_HOP_LIMIT = 64,
};

/* Listing the interfaces takes longer than making a connection, so a hit is trusted this long. */
#define HIT_LIFETIME (100 * VB_MSEC)

static bool same_gid(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(union ibv_gid)) == 0;
}

/* Returns 1 or 0, or an explained negative errno. */
static int an_interface_has(const union ibv_gid *wanted)
{
	static union ibv_gid hit;
	static uint64_t hit_expires;
	struct ifaddrs *list;
	bool found = false;

	if (same_gid(wanted, &hit) && vb_now() < hit_expires)
		return 1;
	if (getifaddrs(&list)) {
		const int error = errno;

		return vb_refuse(error, "cannot list this host's addresses: %s", strerror(error));
	}
	for (const struct ifaddrs *at = list; at && !found; at = at->ifa_next) {
		union cm_address address = {};

		if (!vb_cm_address_length(at->ifa_addr))
			continue;
		memcpy(&address, at->ifa_addr, vb_cm_address_length(at->ifa_addr));

		union ibv_gid gid = cm_address_gid(&address);

		found = same_gid(&gid, wanted);
	}
	freeifaddrs(list);
	if (found) {
		hit = *wanted;
		hit_expires = vb_now() + HIT_LIFETIME;
	}
	return found;
}

/* The port of the fabric whose own address or GID it is, or VB_NO_PORT. */
static vb_port_t port_with(const union cm_address *address)
{
	const union ibv_gid gid = cm_address_gid(address);

	return vb_port_of_address(vb_first_port(), &gid);
}

/* The host of a cluster that has it, by itself or on a port; or VB_NONE. */
static uint32_t cluster_host_with(const union cm_address *address)
{
	const union ibv_gid gid = cm_address_gid(address);
	const vb_port_t port = vb_cluster()->is_lone ? VB_NO_PORT : port_with(address);

	return port == VB_NO_PORT ? vb_host_of_address(&gid) : vb_port_host(port);
}

bool route_is_elsewhere(const union cm_address *address)
{
	const uint32_t host = cluster_host_with(address);

	return host != VB_NONE && host != vb_cluster()->host;
}

/* The host's other addresses stand for the first port that is up; with --address, for its port. */
static vb_port_t default_port(void)
{
	vb_for_each_port(port, vb_cluster()->host)
		if (vb_address() || !vb_port_is_down(port))
			return port;
	return vb_first_port();
}

static int check_own_port(const union cm_address *address, vb_port_t port)
{
	const char *why = NULL;

	if (vb_port_host(port) != vb_cluster()->host)
		why = "is another host's";
	else if (!vb_port_is_own(port))
		why = "is not among this program's --devices and --ports";
	else if (!vb_adapter_of(port))
		why = "is unplugged";
	else if (vb_cable_state(vb_cable_of(port)) == VB_CABLE_ADMIN_DOWN)
		why = "has lost it by verbatim link down --admin";
	return why ? vb_refuse(EADDRNOTAVAIL, "%s is the address of %s, which %s",
			       vb_cm_address_text(address).text, vb_port_name(port).text, why)
		   : 0;
}

static int check_host_address(const union cm_address *address)
{
	union ibv_gid gid = cm_address_gid(address);
	const uint32_t host = vb_host_of_address(&gid);
	int found;

	if (host == vb_cluster()->host)
		return 0;
	found = address->family == AF_IB || host != VB_NONE ? 0 : an_interface_has(&gid);
	if (!found)
		return vb_refuse(EADDRNOTAVAIL, "%s is not an address of this host",
				 vb_cm_address_text(address).text);
	/* As on Linux for an interface that is no RDMA device's. */
	if (found > 0 && vb_address())
		return vb_refuse(ENODEV, "%s is this host's, but the device has only its --address",
				 vb_cm_address_text(address).text);
	if (found > 0 && !vb_cluster()->is_lone)
		return vb_refuse(ENODEV, "%s is the machine's, and no port of %s has it",
				 vb_cm_address_text(address).text,
				 vb_host_name(vb_cluster()->host));
	return found < 0 ? found : 0;
}

bool route_is_any(const union cm_address *address)
{
	return cm_address_is_wildcard(address) ||
	       (cm_address_is_loopback(address) && port_with(address) == VB_NO_PORT &&
		cluster_host_with(address) == VB_NONE);
}

int route_check_source(const union cm_address *address, vb_port_t *port)
{
	*port = VB_NO_PORT;
	if (route_is_any(address))
		return 0;
	if (address->family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->in6.sin6_addr) &&
	    !address->in6.sin6_scope_id)
		return vb_refuse(EINVAL, "%s is link-local, and has no sin6_scope_id",
				 vb_cm_address_text(address).text);
	*port = port_with(address);
	if (*port != VB_NO_PORT)
		return check_own_port(address, *port);

	const int error = check_host_address(address);

	if (error)
		return error;
	*port = default_port();
	return vb_adapter_of(*port) ? 0 : vb_refuse(ENODEV, "no adapter is up; see verbatim link");
}

/* The host has more addresses than the port has GIDs: it takes that of the same IP version. */
union ibv_gid route_local_gid(vb_port_t port, const union cm_address *address)
{
	const union ibv_gid wanted = cm_address_gid(address);

	return vb_port_gid(port, vb_port_is_ethernet(port) && vb_gid_is_ipv4(&wanted)
					 ? VB_GID_ADDRESS_V2
					 : VB_GID_LINK_LOCAL_V2);
}

bool route_network_address(union cm_address *address)
{
	union ibv_gid gid;

	if (!vb_address())
		return false;
	memcpy(&gid, vb_address(), sizeof(gid));
	memset(address, 0, sizeof(*address));
	address->family = vb_gid_is_ipv4(&gid) ? AF_INET : AF_INET6;
	cm_address_set_host(address, &gid);
	return true;
}

/* Whether we have a network address of the IP version of @address. */
static bool on_network(const union cm_address *address, union cm_address *ours)
{
	union ibv_gid gid = cm_address_gid(address);

	return route_network_address(ours) && vb_gid_is_ipv4(&gid) == (ours->family == AF_INET);
}

/* 127.0.0.1 or ::1. */
static union ibv_gid localhost(const union cm_address *address)
{
	static const union ibv_gid ipv4 = { .raw = { [10] = 0xff, 0xff, IN_LOOPBACKNET, 0, 0, 1 } };
	static const union ibv_gid ipv6 = { .raw[15] = 1 };
	union ibv_gid gid = cm_address_gid(address);

	return vb_gid_is_ipv4(&gid) ? ipv4 : ipv6;
}

/* On a network, every address but ours is another host's, even if this machine has it too. */
static bool is_other_host(const union cm_address *destination, uint64_t service_id)
{
	union ibv_gid gid = cm_address_gid(destination), local = localhost(destination);
	union cm_address ours;

	if (!on_network(destination, &ours) || port_with(destination) != VB_NO_PORT)
		return false;
	if (!cm_address_is_loopback(destination))
		return true;
	/* Hosts that share a machine's loopback may each have a listener on this port. */
	return cm_address_is_loopback(&ours) &&
	       !(same_gid(&gid, &local) &&
		 port_listening_member(vb_cluster()->host, service_id, destination));
}

/* The address by which @port shows itself to @destination, which is @remote or not. */
static union ibv_gid source_for(vb_port_t port, const union cm_address *destination, bool remote)
{
	union ibv_gid gid = cm_address_gid(destination);
	bool nameless = cm_address_is_wildcard(destination) || cm_address_is_multicast(destination);
	union cm_address ours;

	if (destination->family == AF_IB)
		return route_local_gid(port, destination);
	if (port_with(destination) != VB_NO_PORT || cluster_host_with(destination) != VB_NONE)
		return vb_gid_is_ipv4(&gid) ? vb_port_address(port)
					    : route_local_gid(port, destination);
	if (on_network(destination, &ours) && (remote || nameless))
		return cm_address_gid(&ours);
	return nameless || cm_address_is_loopback(destination) ? localhost(destination) : gid;
}

/* Said even without --explain, because the mend lies outside the program. */
static int refuse_unreachable(const union cm_address *destination, const char *why)
{
	if (vb_settings()->explain)
		vb_explain_refusal(NULL, "%s is unreachable: %s",
				   vb_cm_address_text(destination).text, why);
	else
		vb_report("%s is unreachable: %s", vb_cm_address_text(destination).text, why);
	return -EHOSTUNREACH;
}

/* For a @destination that is no other machine's. */
static int check_destination(const union cm_address *destination)
{
	const union ibv_gid gid = cm_address_gid(destination);
	const bool lone = vb_cluster()->is_lone;
	int found;

	if (port_with(destination) != VB_NO_PORT || cluster_host_with(destination) != VB_NONE ||
	    (cm_address_is_loopback(destination) && (lone || !vb_address_is_for_ports(&gid))))
		return 0;
	if (!lone)
		return refuse_unreachable(destination,
					  "no host of the cluster has it; see verbatim link");
	found = destination->family == AF_IB || vb_address() ? 0 : an_interface_has(&gid);
	if (!found)
		return refuse_unreachable(
			destination,
			vb_address()
				? "--address has the other IP version"
				: "it is not this host's; to reach another, run both sides with --address IP");
	return found < 0 ? found : 0;
}

/* As in Linux, the route to an address of one's own leaves by the port that has it. */
static vb_port_t port_towards(vb_port_t to)
{
	const vb_port_t own = vb_port_is_own(to) ? to : vb_port_facing(to, vb_cluster()->host);

	return vb_port_is_own(own) ? own : default_port();
}

/* For a host's own address: the first of our ports that reaches one of its, unless @port is set. */
static vb_port_t choose_ports(uint32_t host, vb_port_t *port)
{
	vb_port_t to;

	vb_for_each_port(own, vb_cluster()->host)
		if (*port == VB_NO_PORT && vb_port_facing(own, host) != VB_NO_PORT)
			*port = own;
	if (*port == VB_NO_PORT)
		*port = default_port();
	to = vb_port_facing(*port, host);
	return to == VB_NO_PORT ? vb_port_at(host, vb_first_port()) : to;
}

/* What ARP would find. IPoIB's interface is in the partition of its port's first P_Key. */
static bool explain_no_answer(vb_port_t from, vb_port_t to, struct vb_reason *why)
{
	if (vb_ports_explain_cut(from, to, why) || vb_ports_explain_cut(to, from, why))
		return true;
	if (vb_pkeys_match(vb_port_pkey(from, 0), vb_port_pkey(to, 0)))
		return false;
	vb_reason_set(why, "the first P_Key of %s is %#x, and that of %s is %#x",
		      vb_port_name(from).text, vb_port_pkey(from, 0), vb_port_name(to).text,
		      vb_port_pkey(to, 0));
	return true;
}

int route_resolve(union cm_address *source, union cm_address *destination, uint64_t service_id,
		  vb_port_t *port, union ibv_gid *gid)
{
	const bool group = cm_address_is_multicast(destination);
	bool remote = false;
	struct vb_reason why;

	if (cm_address_is_wildcard(destination)) {
		union ibv_gid host = cm_address_is_wildcard(source)
					     ? source_for(default_port(), destination, false)
					     : cm_address_gid(source);

		cm_address_set_host(destination, &host);
	} else if (!group) {
		remote = is_other_host(destination, service_id);

		int error = remote ? 0 : check_destination(destination);

		if (error)
			return error;
	}

	vb_port_t to = port_with(destination);
	const uint32_t host = to == VB_NO_PORT ? cluster_host_with(destination) : VB_NONE;

	if (host != VB_NONE)
		to = choose_ports(host, port);
	if (*port == VB_NO_PORT)
		*port = to == VB_NO_PORT ? default_port() : port_towards(to);
	if (to == VB_NO_PORT)
		to = group || remote ? *port : default_port();
	if (explain_no_answer(*port, to, &why))
		return refuse_unreachable(destination, why.text);
	if (remote && !vb_port_is_networked(*port))
		return refuse_unreachable(
			destination,
			"only the first port has the --address, and reaches other hosts");
	if (cm_address_is_wildcard(source)) {
		union ibv_gid host = source_for(*port, destination, remote);

		cm_address_set_host(source, &host);
		if (source->family == AF_INET6)
			source->in6.sin6_scope_id = destination->in6.sin6_scope_id;
	}
	*gid = remote ? cm_address_gid(destination) : route_local_gid(to, destination);
	return 0;
}

/* On InfiniBand, the port that has @gid. Otherwise, and for a group, @from. */
static vb_port_t peer_of(vb_port_t from, const union ibv_gid *gid)
{
	const vb_port_t port = vb_port_is_ethernet(from) ? VB_NO_PORT : vb_port_of_gid(from, gid);

	return port == VB_NO_PORT ? from : port;
}

int route_check_path(vb_port_t port, const union ibv_gid *dgid)
{
	struct vb_reason why;

	if (vb_port_is_ethernet(port) || !explain_no_answer(port, peer_of(port, dgid), &why))
		return 0;
	return vb_refuse(EINVAL, "the subnet administrator has no path: %s", why.text);
}

/* A subnet administrator knows the whole path, and Ethernet only its own interface. */
void route_make_path(vb_port_t port, const union ibv_gid *sgid, const union ibv_gid *dgid,
		     struct ibv_sa_path_rec *path)
{
	const vb_port_t to = peer_of(port, dgid);
	const struct vb_path route = vb_path_between(port, to);

	vb_path_describe(&route, vb_port_end(port), vb_port_end(to), path);
	path->sgid = *sgid;
	path->dgid = *dgid;
	path->numb_path = 1;
	path->pkey = htobe16(vb_port_pkey(port, 0));
	path->mtu = vb_min(vb_min(path->mtu, vb_port_mtu(port)),
			   vb_path_between(to, port).shape.mtu ?: IBV_MTU_4096);
	if (vb_port_is_ethernet(port)) {
		path->slid = path->dlid = 0;
		path->hop_limit = ROCE_HOP_LIMIT;
	}
}

/* Linux's connection manager prefers RoCE v2. */
static enum vb_gid_entry source_entry(vb_port_t port, const struct ibv_sa_path_rec *path)
{
	const int entry = vb_port_gid_entry(port, &path->sgid, false);

	return entry < 0 ? VB_GID_LINK_LOCAL_V1 : entry;
}

void route_path_to_ah_attr(vb_port_t port, const struct ibv_sa_path_rec *path,
			   struct ibv_ah_attr *attr)
{
	*attr = (struct ibv_ah_attr){
		.dlid = be16toh(path->dlid),
		.sl = path->sl,
		.static_rate = path->rate,
		.port_num = vb_port_number(port),
	};
	if (!vb_port_is_ethernet(port) && !path->hop_limit)
		return;

	int index = vb_gid_index(port, source_entry(port, path));

	attr->is_global = 1;
	attr->grh = (struct ibv_global_route){
		.dgid = path->dgid,
		.flow_label = be32toh(path->flow_label),
		.sgid_index = index < 0 ? 0 : index,
		.hop_limit = path->hop_limit,
		.traffic_class = path->traffic_class,
	};
}

/*
 * If nobody listens, a QP 1 must still refuse. Ours speaks for the host, unless a member may be
 * about to listen: the one that has bound the port, or the one that we last asked for it.
 */
static uint32_t member_to_ask(uint32_t host, uint64_t service_id,
			      const union cm_address *destination)
{
	static uint32_t last_member;
	static uint16_t last_port;
	uint32_t member = port_listening_member(host, service_id, destination);

	if (member) {
		last_port = (uint16_t)service_id;
		return last_member = member;
	}
	member = port_holding_member(host, service_id);
	if (member)
		return member;
	if (last_member && last_port == (uint16_t)service_id &&
	    vb_member_host(last_member) == host &&
	    vb_claim_owner(VB_CLAIM_BLOCK, last_member) == last_member)
		return last_member;
	return vb_fabric_member();
}

struct gsi_peer route_find_peer(vb_port_t port, const struct ibv_sa_path_rec *path,
				const union cm_address *destination, uint64_t service_id)
{
	struct gsi_peer peer = { GSI_REMOTE_QPN,
				 { .src_port = port,
				   .dlid = vb_port_lid(peer_of(port, &path->dgid)) } };
	struct vb_reason why;

	if (vb_port_is_ethernet(port)) {
		peer.av.is_global = true;
		peer.av.dgid = path->dgid;
		peer.av.sgid = source_entry(port, path);
		peer.av.hop_limit = ROCE_HOP_LIMIT;
	}
	vb_av_locate(&peer.av);
	if (peer.av.reach == VB_OTHER_HOST)
		return peer;
	peer.qpn =
		vb_gsi_qpn(member_to_ask(vb_port_host(peer.av.dest_port), service_id, destination));
	/* On this link layer nobody listens, then. */
	if (vb_link_layers_differ(port, peer.qpn, &why)) {
		refuse_unreachable(destination, why.text);
		peer.qpn = vb_gsi_qpn(vb_fabric_member());
	}
	if (peer.qpn == vb_gsi_qpn(vb_fabric_member()) &&
	    vb_port_host(peer.av.dest_port) != vb_cluster()->host) {
		peer.av.dlid = vb_port_lid(port);
		peer.av.dgid = vb_port_gid(port, peer.av.sgid);
		vb_av_locate(&peer.av);
	}
	return peer;
}

bool route_peer_is_gone(const struct gsi_peer *peer)
{
	uint32_t member = vb_qpn_member(peer->qpn);

	return peer->qpn != GSI_REMOTE_QPN &&
	       (!member || vb_claim_owner(VB_CLAIM_BLOCK, member) != member);
}
