// SPDX-License-Identifier: BSD-2-Clause
/* Addresses. */
#include "device/hca/av.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/ip.h>
#include <string.h>

#include "device/hca/numbers.h"
#include "fabric/fabric.h"
#include "link/link.h"
#include "link/roce/roce.h"
#include "link/shm/shm.h"
#include "util/crc.h"

enum {
	NEXT_HEADER_BTH = 0x1b,
	/* Around a datagram's payload on the wire: the BTH, the DETH and the ICRC. */
	TRANSPORT_BYTES = 12 + 8 + 4,
	UDP_BYTES = 8,
	REPLY_HOP_LIMIT = 64,
	IPV4_IN_GID = 12,
};

bool gid_is_multicast(vb_port_t port, const union ibv_gid *gid)
{
	return gid->raw[0] == 0xff || (vb_port_is_ethernet(port) && vb_gid_is_ipv4(gid) &&
				       gid->raw[IPV4_IN_GID] >> 4 == 0xe);
}

static vb_port_t destination_port(const struct vb_av *av)
{
	vb_port_t port;

	if (vb_port_is_ethernet(av->src_port))
		return vb_port_of_gid(av->src_port, &av->dgid);
	port = vb_port_of_lid(av->src_port, av->dlid);
	if (port != VB_NO_PORT && av->is_global && vb_port_gid_entry(port, &av->dgid, true) < 0)
		return VB_NO_PORT;
	return port;
}

void vb_av_locate(struct vb_av *av)
{
	const bool group = av->is_global && gid_is_multicast(av->src_port, &av->dgid);
	const vb_port_t port = group ? VB_NO_PORT : destination_port(av);

	av->dest_port = port == VB_NO_PORT ? av->src_port : port;
	if (group)
		av->reach = VB_GROUP;
	else if (port != VB_NO_PORT)
		av->reach = VB_IN_FABRIC;
	else
		av->reach = vb_port_is_networked(av->src_port) ? VB_OTHER_HOST : VB_NOWHERE;
	vb_channels_use_port(av->src_port);
	av->slid = vb_port_slid(av->src_port, av->src_path_bits);
	av->dest_path_bits =
		av->reach == VB_IN_FABRIC && av->slid ? av->dlid - vb_port_lid(port) : 0;
}

static int check_destination(vb_port_t port, enum vb_gid_entry sgid,
			     const struct ibv_global_route *grh)
{
	const union ibv_gid source = vb_port_gid(port, sgid);

	if (!grh->dgid.global.subnet_prefix && !grh->dgid.global.interface_id)
		return vb_refuse(EINVAL, "the address has no destination GID");
	if (!gid_is_multicast(port, &grh->dgid) &&
	    vb_gid_is_ipv4(&source) != vb_gid_is_ipv4(&grh->dgid))
		return vb_refuse(
			EINVAL,
			"the GID at sgid_index %u and the destination GID are not both IPv4 or both IPv6",
			grh->sgid_index);
	return 0;
}

static int resolve(vb_port_t port, const struct ibv_ah_attr *attr,
		   int (*entry_at)(vb_port_t port, uint32_t index), struct vb_av *av)
{
	const struct ibv_global_route *grh = &attr->grh;
	const bool ethernet = vb_port_is_ethernet(port);
	const int sgid = attr->is_global ? entry_at(port, grh->sgid_index) : 0;

	if (!attr->is_global && ethernet)
		return vb_refuse(EINVAL, "on Ethernet an address needs is_global and a GID");
	if (sgid < 0)
		return vb_refuse(EINVAL, "there is no GID at sgid_index %u of %s", grh->sgid_index,
				 vb_port_name(port).text);
	if (ethernet && check_destination(port, sgid, grh))
		return -EINVAL;
	*av = (struct vb_av){ .dlid = attr->dlid,
			      .src_path_bits = attr->src_path_bits,
			      .sl = attr->sl,
			      .sgid = sgid,
			      .src_port = port };
	if (attr->is_global) {
		av->is_global = true;
		av->dgid = grh->dgid;
		av->flow_label = grh->flow_label;
		av->traffic_class = grh->traffic_class;
		av->hop_limit = grh->hop_limit;
	}
	vb_av_locate(av);
	return 0;
}

int vb_av_resolve(const struct vb_adapter *adapter, const struct ibv_ah_attr *attr,
		  struct vb_av *av)
{
	return vb_adapter_check_port(adapter, attr->port_num)
		       ?: resolve(vb_adapter_port(adapter, attr->port_num), attr, vb_gid_entry_at,
				  av);
}

int vb_av_resolve_in_wqe(vb_port_t port, const struct ibv_ah_attr *attr, struct vb_av *av)
{
	return resolve(port, attr, gid_entry_in_use, av);
}

int vb_av_check_neighbour(const struct vb_av *av)
{
	char gid[INET6_ADDRSTRLEN];

	if (av->reach != VB_NOWHERE ||
	    vb_port_gid_type(av->src_port, av->sgid) != IBV_GID_TYPE_ROCE_V2 ||
	    !vb_gid_is_the_fabrics(&av->dgid))
		return 0;
	return vb_refuse(ETIMEDOUT,
			 "no port in the fabric has GID %s, so nobody answers for its MAC address",
			 inet_ntop(AF_INET6, &av->dgid, gid, sizeof(gid)));
}

bool vb_av_reply(vb_port_t port, uint16_t slid, const void *grh, struct vb_av *av)
{
	*av = (struct vb_av){ .dlid = slid, .src_port = port };
	if (vb_port_is_ethernet(port)) {
		const union ibv_gid addressed = grh ? grh_destination(grh) : av->dgid;
		const int sgid =
			grh ? vb_port_gid_entry(port, &addressed, grh_is_infiniband(grh)) : -ENOENT;

		if (sgid < 0)
			return false;
		av->is_global = true;
		av->sgid = sgid;
		av->dgid = grh_source(grh);
		av->hop_limit = REPLY_HOP_LIMIT;
	}
	vb_av_locate(av);
	return true;
}

static struct in6_addr destination_of(const struct vb_av *av)
{
	struct in6_addr address;

	memcpy(&address, &av->dgid, sizeof(address));
	return address;
}

bool av_leads_to(const struct vb_av *av, const struct vb_channel *channel)
{
	return !memcmp(&av->dgid, roce_channel_host(channel), sizeof(av->dgid));
}

void av_explain_link_layers(vb_port_t from, uint32_t number, struct vb_reason *why)
{
	static const char *const layers[] = { "InfiniBand", "Ethernet" };
	const bool ethernet = vb_port_is_ethernet(from);

	vb_reason_set(
		why,
		"an %s port never reaches an %s one, as that of QP %#x is; give both programs the same --link-layer",
		layers[ethernet], layers[!ethernet], number);
}

bool vb_link_layers_differ(vb_port_t port, uint32_t number, struct vb_reason *why)
{
	const uint32_t member = vb_qpn_member(number);

	/* A member that has just gone has no claim either. */
	if (!member || !!vb_claim_owner(VB_CLAIM_ETHERNET, member) == vb_port_is_ethernet(port) ||
	    !vb_qpn_member(number))
		return false;
	av_explain_link_layers(port, number, why);
	return true;
}

static VB_COLD void explain_nowhere(const struct vb_av *av, uint32_t number, struct vb_reason *why)
{
	const bool ethernet = vb_port_is_ethernet(av->src_port);
	const vb_port_t by_lid = ethernet ? VB_NO_PORT : vb_port_of_lid(av->src_port, av->dlid);
	const char *mend =
		!vb_cluster()->is_lone ? ""
		: !ethernet || !vb_address()
			? "; to reach another host, run with --address and an IP address of this one"
		: av->reach == VB_GROUP
			? ""
			: "; only the first port has the --address, and reaches other hosts";
	char gid[INET6_ADDRSTRLEN];

	inet_ntop(AF_INET6, &av->dgid, gid, sizeof(gid));
	if (vb_link_layers_differ(av->src_port, number, why) ||
	    vb_ports_explain_cut(av->src_port, av->dest_port, why))
		return;
	if (!ethernet && by_lid == VB_NO_PORT)
		vb_reason_set(why, "no port%s has LID %#x; this one's is %#x",
			      vb_topology()->head->subnets > 1 ? " of this subnet" : "", av->dlid,
			      vb_port_lid(av->src_port));
	else if (vb_port_of_gid(av->src_port, &av->dgid) != VB_NO_PORT)
		vb_reason_set(why, "LID %#x is that of %s, but GID %s is another port's", av->dlid,
			      vb_port_name(by_lid).text, gid);
	else
		vb_reason_set(why, "no port in the fabric has GID %s%s", gid, mend);
}

static VB_COLD bool route_to_host(const struct vb_av *av, struct vb_route *route,
				  struct vb_reason *why)
{
	const struct in6_addr host = destination_of(av);

	return !roce_route(&host, route) ||
	       vb_because(why, "there is no room for one more host, %s",
			  vb_address_text(&host).text);
}

static VB_COLD bool route_misses_host(const struct vb_av *av, uint32_t number,
				      struct vb_route *route, struct vb_reason *why)
{
	const uint32_t host = vb_load(&route->channel->host);

	*route = (struct vb_route){ 0 };
	return vb_because(why, "the address leads to %s, but QP %#x is on %s",
			  vb_port_name(av->dest_port).text, number, vb_host_name(host));
}

bool av_route(const struct vb_av *av, uint32_t number, struct vb_route *route,
	      struct vb_reason *why)
{
	int err;

	*route = (struct vb_route){ 0 };
	if (unlikely(av->reach == VB_OTHER_HOST))
		return route_to_host(av, route, why);
	if (unlikely(av->reach != VB_IN_FABRIC)) {
		if (why)
			explain_nowhere(av, number, why);
		return false;
	}
	err = vb_link_route(number, route);
	if (!err && unlikely(vb_load(&route->channel->host) != vb_port_host(av->dest_port)))
		return route_misses_host(av, number, route, why);
	if (err == -EHOSTUNREACH)
		return vb_because(
			why,
			"no process in this fabric has number %#x: it has exited, or runs with another --fabric",
			number);
	if (err && why && !shm_why_apart(number >> VB_BLOCK_BITS, why))
		vb_reason_set(why, "cannot reach the process that has number %#x: %s", number,
			      strerror(-err));
	return !err;
}

void av_route_datagram(const struct vb_av *av, uint32_t qpn, struct vb_route *route)
{
	if (unlikely(av->reach == VB_OTHER_HOST))
		*route = roce_datagram_route();
	else
		av_route(av, qpn, route, NULL);
}

/* RoCE v2 over IPv4 has its IP header in the last 20 bytes. */
static void write_ipv4(const struct vb_av *av, const union ibv_gid *source, uint32_t length,
		       uint8_t *grh)
{
	struct iphdr header = {
		.version = 4,
		.ihl = sizeof(header) / 4,
		.tos = av->traffic_class,
		.tot_len = htons(sizeof(header) + length),
		.frag_off = htons(IP_DF),
		.ttl = av->hop_limit,
		.protocol = IPPROTO_UDP,
	};

	memcpy(&header.saddr, source->raw + IPV4_IN_GID, sizeof(header.saddr));
	memcpy(&header.daddr, av->dgid.raw + IPV4_IN_GID, sizeof(header.daddr));
	header.check = htons(vb_ip_checksum(0, &header, sizeof(header)));
	memset(grh, 0, VB_GRH_BYTES - sizeof(header));
	memcpy(grh + VB_GRH_BYTES - sizeof(header), &header, sizeof(header));
}

void av_write_grh(const struct vb_av *av, vb_port_t port, uint32_t length, void *grh)
{
	const union ibv_gid source = vb_port_gid(port, av->sgid);
	const bool over_udp = vb_port_gid_type(port, av->sgid) == IBV_GID_TYPE_ROCE_V2;
	struct ibv_grh header;

	length = vb_align(length, 4) + TRANSPORT_BYTES + (over_udp ? UDP_BYTES : 0);
	if (over_udp && vb_gid_is_ipv4(&source) && vb_gid_is_ipv4(&av->dgid)) {
		write_ipv4(av, &source, length, grh);
		return;
	}
	header = (struct ibv_grh){
		.version_tclass_flow =
			htonl(6U << 28 | av->traffic_class << 20 | (av->flow_label & 0xfffff)),
		.paylen = htons(length),
		.next_hdr = over_udp ? IPPROTO_UDP : NEXT_HEADER_BTH,
		.hop_limit = av->hop_limit,
		.sgid = source,
		.dgid = av->dgid,
	};
	memcpy(grh, &header, sizeof(header));
}

/* The header is of IPv6's form, or ends in one of IPv4. @which is 0 for the source. */
static union ibv_gid address_in(const uint8_t *grh, size_t which)
{
	union ibv_gid gid = { .raw = { [10] = 0xff, 0xff } };

	if (grh[0] >> 4 == 6)
		memcpy(&gid, grh + offsetof(struct ibv_grh, sgid) + which * sizeof(gid),
		       sizeof(gid));
	else
		memcpy(gid.raw + IPV4_IN_GID, grh + VB_GRH_BYTES - (2 - which) * sizeof(in_addr_t),
		       sizeof(in_addr_t));
	return gid;
}

union ibv_gid grh_source(const void *grh)
{
	return address_in(grh, 0);
}

union ibv_gid grh_destination(const void *grh)
{
	return address_in(grh, 1);
}

bool grh_is_infiniband(const void *grh)
{
	const uint8_t *bytes = grh;

	return bytes[0] >> 4 == 6 && bytes[offsetof(struct ibv_grh, next_hdr)] == NEXT_HEADER_BTH;
}
