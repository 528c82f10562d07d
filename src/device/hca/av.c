// SPDX-License-Identifier: BSD-2-Clause
/* Addresses. */
#include "device/hca/av.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/ip.h>
#include <string.h>

#include "device/hca/identity.h"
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
	IPV4_IN_GID = 12,
};

static const union ibv_gid ipv4_prefix = { .raw = { [10] = 0xff, 0xff } };

static bool gid_is_ipv4(const union ibv_gid *gid)
{
	return !memcmp(gid, &ipv4_prefix, IPV4_IN_GID);
}

bool gid_is_multicast(const union ibv_gid *gid)
{
	return gid->raw[0] == 0xff ||
	       (vb_is_ethernet() && gid_is_ipv4(gid) && gid->raw[IPV4_IN_GID] >> 4 == 0xe);
}

static const char *gid_text(const union ibv_gid *gid, char text[INET6_ADDRSTRLEN])
{
	return inet_ntop(AF_INET6, gid, text, INET6_ADDRSTRLEN);
}

int vb_av_check(const struct ibv_ah_attr *path)
{
	static const union ibv_gid zero;
	struct ibv_gid_entry source;

	if (path->port_num != VB_PORT)
		return vb_refuse(EINVAL, "the address has port_num %u; the device has only port %d",
				 path->port_num, VB_PORT);
	if (!path->is_global && vb_is_ethernet())
		return vb_refuse(EINVAL, "on Ethernet an address needs is_global and a GID");
	if (!path->is_global)
		return 0;
	if (vb_query_gid(path->grh.sgid_index, &source))
		return vb_refuse(EINVAL, "there is no GID at sgid_index %u", path->grh.sgid_index);
	if (vb_is_ethernet() && !memcmp(&path->grh.dgid, &zero, sizeof(zero)))
		return vb_refuse(EINVAL, "the address has no destination GID");
	if (vb_is_ethernet() && !gid_is_multicast(&path->grh.dgid) &&
	    gid_is_ipv4(&source.gid) != gid_is_ipv4(&path->grh.dgid))
		return vb_refuse(
			EINVAL,
			"the GID at sgid_index %u and the destination GID are not both IPv4 or both IPv6",
			path->grh.sgid_index);
	return 0;
}

static struct in6_addr destination_of(const struct ibv_ah_attr *path)
{
	struct in6_addr address;

	memcpy(&address, &path->grh.dgid, sizeof(address));
	return address;
}

bool av_leads_to_another_host(const struct ibv_ah_attr *path)
{
	return vb_address() && path->is_global && vb_find_gid(&path->grh.dgid) < 0 &&
	       !gid_is_multicast(&path->grh.dgid);
}

bool av_leads_somewhere(const struct ibv_ah_attr *path, struct vb_reason *why)
{
	char text[INET6_ADDRSTRLEN];

	if (!vb_is_ethernet() && path->dlid != VB_LID)
		return vb_because(why, "no port has LID %#x; this one's is %#x", path->dlid,
				  VB_LID);
	if (path->is_global && vb_find_gid(&path->grh.dgid) < 0 && !av_leads_to_another_host(path))
		return vb_because(
			why, "no port in the fabric has GID %s%s", gid_text(&path->grh.dgid, text),
			vb_address()
				? ""
				: "; to reach another host, run with --address and an IP address of this one");
	return true;
}

bool av_leads_to(const struct ibv_ah_attr *path, const struct vb_channel *channel)
{
	return !memcmp(&path->grh.dgid, roce_channel_host(channel), sizeof(path->grh.dgid));
}

static VB_COLD bool route_to_host(const struct ibv_ah_attr *path, struct vb_route *route,
				  struct vb_reason *why)
{
	const struct in6_addr host = destination_of(path);

	return !roce_route(&host, route) ||
	       vb_because(why, "there is no room for one more host, %s",
			  vb_address_text(&host).text);
}

bool av_route(const struct ibv_ah_attr *path, uint32_t number, struct vb_route *route,
	      struct vb_reason *why)
{
	int err;

	*route = (struct vb_route){ 0 };
	if (!av_leads_somewhere(path, why))
		return false;
	if (unlikely(av_leads_to_another_host(path)))
		return route_to_host(path, route, why);
	err = vb_link_route(number, route);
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

void av_route_datagram(const struct ibv_ah_attr *path, uint32_t qpn, struct vb_route *route)
{
	if (unlikely(av_leads_to_another_host(path)))
		*route = roce_datagram_route();
	else
		av_route(path, qpn, route, NULL);
}

/* RoCE v2 over IPv4 has its IP header in the last 20 bytes. */
static void write_ipv4(const struct ibv_global_route *route, const union ibv_gid *source,
		       uint32_t length, uint8_t *grh)
{
	struct iphdr header = {
		.version = 4,
		.ihl = sizeof(header) / 4,
		.tos = route->traffic_class,
		.tot_len = htons(sizeof(header) + length),
		.frag_off = htons(IP_DF),
		.ttl = route->hop_limit,
		.protocol = IPPROTO_UDP,
	};

	memcpy(&header.saddr, source->raw + IPV4_IN_GID, sizeof(header.saddr));
	memcpy(&header.daddr, route->dgid.raw + IPV4_IN_GID, sizeof(header.daddr));
	header.check = htons(vb_ip_checksum(0, &header, sizeof(header)));
	memset(grh, 0, VB_GRH_BYTES - sizeof(header));
	memcpy(grh + VB_GRH_BYTES - sizeof(header), &header, sizeof(header));
}

void av_write_grh(const struct ibv_ah_attr *path, uint32_t length, void *grh)
{
	const struct ibv_global_route *route = &path->grh;
	struct ibv_gid_entry source;
	struct ibv_grh header;

	vb_query_gid(route->sgid_index, &source);
	length = vb_align(length, 4) + TRANSPORT_BYTES + (vb_is_ethernet() ? UDP_BYTES : 0);
	if (gid_is_ipv4(&source.gid) && gid_is_ipv4(&route->dgid)) {
		write_ipv4(route, &source.gid, length, grh);
		return;
	}
	header = (struct ibv_grh){
		.version_tclass_flow = htonl(6U << 28 | route->traffic_class << 20 |
					     (route->flow_label & 0xfffff)),
		.paylen = htons(length),
		.next_hdr = vb_is_ethernet() ? IPPROTO_UDP : NEXT_HEADER_BTH,
		.hop_limit = route->hop_limit,
		.sgid = source.gid,
		.dgid = route->dgid,
	};
	memcpy(grh, &header, sizeof(header));
}

union ibv_gid grh_destination(const void *grh)
{
	const uint8_t *bytes = grh;
	union ibv_gid gid = ipv4_prefix;

	if (bytes[0] >> 4 == 6)
		memcpy(&gid, bytes + offsetof(struct ibv_grh, dgid), sizeof(gid));
	else
		memcpy(gid.raw + IPV4_IN_GID, bytes + VB_GRH_BYTES - sizeof(in_addr_t),
		       sizeof(in_addr_t));
	return gid;
}
