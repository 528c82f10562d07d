// SPDX-License-Identifier: BSD-2-Clause
/* Addresses, the GID references in them, and address handles. */
#include <netinet/ip.h>

#include "core/core.h"

enum {
	GRH_FLOW_LABEL_BITS = 20,
	ROUTE_HOP_LIMIT = 64,
	REPLY_HOP_LIMIT = 255,
	MULTICAST_PREFIX = 0xff,
	IPV4_IN_GID = 12, /* the offset of an IPv4 address that is mapped into IPv6 */
};

/* For the calls that return nothing. */
static bool both_there(const char *call, const void *first, const void *second)
{
	if (!first || !second)
		vb_say("%s: there is no address", call);
	return first && second;
}

void rdma_copy_ah_attr(struct rdma_ah_attr *dest, const struct rdma_ah_attr *src)
{
	if (!both_there(__func__, dest, src))
		return;
	*dest = *src;
	rdma_hold_gid_attr(dest->grh.sgid_attr);
}

void rdma_replace_ah_attr(struct rdma_ah_attr *old, const struct rdma_ah_attr *new_attr)
{
	const struct ib_gid_attr *before;

	if (!both_there(__func__, old, new_attr))
		return;
	before = old->grh.sgid_attr;
	rdma_copy_ah_attr(old, new_attr);
	rdma_put_gid_attr(before);
}

void rdma_move_ah_attr(struct rdma_ah_attr *dest, struct rdma_ah_attr *src)
{
	if (!both_there(__func__, dest, src) || dest == src)
		return;
	rdma_destroy_ah_attr(dest);
	*dest = *src;
	src->grh.sgid_attr = NULL;
}

void rdma_move_grh_sgid_attr(struct rdma_ah_attr *attr, union ib_gid *dgid, u32 flow_label,
			     u8 hop_limit, u8 traffic_class, const struct ib_gid_attr *sgid_attr)
{
	if (!attr || IS_ERR_OR_NULL(sgid_attr)) {
		vb_say("%s: there is no %s", __func__, attr ? "GID entry" : "address");
		return;
	}
	rdma_ah_set_grh(attr, dgid, flow_label, sgid_attr->index, hop_limit, traffic_class);
	attr->grh.sgid_attr = sgid_attr;
}

void rdma_destroy_ah_attr(struct rdma_ah_attr *ah_attr)
{
	if (!ah_attr) {
		vb_say("%s: there is no address", __func__);
		return;
	}
	rdma_put_gid_attr(ah_attr->grh.sgid_attr);
	ah_attr->grh.sgid_attr = NULL;
}

int check_sgid_attr(const struct ib_device *device, const struct rdma_ah_attr *attr)
{
	const struct ib_gid_attr *sgid = attr->grh.sgid_attr;

	if (IS_ERR(sgid))
		return vb_refuse(EINVAL, "sgid_attr is an error, not a GID entry");
	if (sgid && (sgid->index != attr->grh.sgid_index || sgid->port_num != attr->port_num))
		return vb_refuse(EINVAL,
				 "sgid_attr is GID %u of port %u, but the address says %u of %u",
				 sgid->index, sgid->port_num, attr->grh.sgid_index, attr->port_num);
	return sgid ? check_same_device(device, sgid->device, "GID entry") : 0;
}

static union ibv_gid user_gid(const union ib_gid *gid)
{
	return (union ibv_gid){ .global = { gid->global.subnet_prefix, gid->global.interface_id } };
}

static bool multicast_dmac(const union ib_gid *gid, u8 *dmac)
{
	const union ibv_gid address = user_gid(gid);
	const u8 *tail = &gid->raw[IPV4_IN_GID];

	if (vb_gid_is_ipv4(&address) && tail[0] >> 4 == 0xe) /* RFC 1112 */
		memcpy(dmac, (u8[]){ 0x01, 0x00, 0x5e, tail[1] & 0x7f, tail[2], tail[3] }, 6);
	else if (gid->raw[0] == MULTICAST_PREFIX) /* RFC 2464 */
		memcpy(dmac, (u8[]){ 0x33, 0x33, tail[0], tail[1], tail[2], tail[3] }, 6);
	else
		return false;
	return true;
}

/* What lies outside the fabric is reached by the port itself, as by a router. */
void resolve_dmac(const struct ib_device *device, struct rdma_ah_attr *attr)
{
	const vb_port_t own = vb_adapter_port(device->hw, attr->port_num == 2 ? 2 : 1);
	const union ibv_gid dgid = user_gid(&attr->grh.dgid);
	vb_port_t port;

	if (attr->type != RDMA_AH_ATTR_TYPE_ROCE ||
	    multicast_dmac(&attr->grh.dgid, attr->roce.dmac))
		return;
	port = vb_port_of_gid(own, &dgid);
	vb_port_mac(port == VB_NO_PORT ? own : port, attr->roce.dmac);
	attr->grh.hop_limit = ROUTE_HOP_LIMIT;
}

int ib_resolve_eth_dmac(struct ib_device *device, struct rdma_ah_attr *ah_attr)
{
	VB_CALL();
	const int error = ah_attr ? admit_device(device, NULL) : refuse_missing("address");

	if (error)
		return error;
	if (ah_attr->type != RDMA_AH_ATTR_TYPE_ROCE || !(ah_attr->ah_flags & IB_AH_GRH))
		return vb_refuse(EINVAL, "only a RoCE address with a GRH has a MAC address");
	if (!ah_attr->grh.sgid_attr && !multicast_dmac(&ah_attr->grh.dgid, ah_attr->roce.dmac))
		return vb_refuse(EINVAL, "a unicast address needs its grh.sgid_attr");
	resolve_dmac(device, ah_attr);
	return 0;
}

static struct ib_ah *create_ah(struct ib_pd *pd, const struct rdma_ah_attr *attr, bool user)
{
	int error = attr ? admit(pd, "PD") : refuse_missing("address");
	struct ibv_ah_attr path;
	struct core_ah *ah;
	struct vb_av av;

	if (error)
		return ERR_PTR(error);
	vb_ah_attr_to_user(&path, attr);
	error = check_sgid_attr(pd->device, attr) ?: vb_av_resolve(pd->device->hw, &path, &av);
	if (!error && user)
		error = vb_av_check_neighbour(&av);
	if (error)
		return ERR_PTR(error);
	ah = malloc(sizeof(*ah));
	if (!ah)
		return ERR_PTR(refuse_no_memory());
	ah->path = path;
	ah->av = av;
	ah->ib = (struct ib_ah){
		.device = pd->device,
		.pd = pd,
		.sgid_attr = hold_source_gid(pd->device, attr),
		.type = rdma_ah_find_type(pd->device, path.port_num),
		.res = pd->res,
	};
	atomic_inc(&pd->usecnt);
	return &ah->ib;
}

const struct vb_av *vb_ib_ah_av(const struct ib_ah *ah)
{
	return &to_ah(ah)->av;
}

struct ib_ah *rdma_create_ah(struct ib_pd *pd, struct rdma_ah_attr *ah_attr, u32 flags)
{
	VB_CALL();

	if (flags & ~RDMA_CREATE_AH_SLEEPABLE)
		return refuse_pointer(EINVAL, "flags %#x has unknown bits", flags);
	if (flags)
		vb_might_sleep(vb_current_call);
	return create_ah(pd, ah_attr, false);
}

struct ib_ah *rdma_create_user_ah(struct ib_pd *pd, struct rdma_ah_attr *ah_attr,
				  struct ib_udata *udata)
{
	VB_CALL();
	struct ib_ah *ah = create_ah(pd, ah_attr, true);

	(void)udata;
	if (!IS_ERR(ah))
		resolve_dmac(pd->device, ah_attr);
	return ah;
}

int rdma_query_ah(struct ib_ah *ah, struct rdma_ah_attr *ah_attr)
{
	VB_CALL();
	const int error = ah_attr ? admit_inherited(ah, "AH") : refuse_missing("result");

	if (!error)
		vb_ah_attr_from_user(ah_attr, &to_ah(ah)->path);
	return error;
}

int rdma_destroy_ah_user(struct ib_ah *ah, u32 flags, struct ib_udata *udata)
{
	VB_CALL();
	const int error = admit_inherited(ah, "AH");

	(void)udata;
	if (error)
		return error;
	if (flags & ~RDMA_DESTROY_AH_SLEEPABLE)
		return vb_refuse(EINVAL, "flags %#x has unknown bits", flags);
	rdma_put_gid_attr(ah->sgid_attr);
	atomic_dec(&ah->pd->usecnt);
	free(to_ah(ah));
	return 0;
}

static union ib_gid gid_of_ipv4(uint32_t address)
{
	return (union ib_gid){ .global.interface_id = htobe64(0xffffULL << 32 | be32toh(address)) };
}

static bool ipv4_header_is_sound(const struct iphdr *ip)
{
	uint16_t words[sizeof(*ip) / 2];
	uint32_t sum = 0;

	memcpy(words, ip, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	return ip->version == 4 && ip->ihl == sizeof(*ip) / 4 && sum % 0xffff == 0;
}

/* On RoCE v2 over IPv4 the last 20 bytes are an IP header, and the first 20 are undefined. */
static struct ib_grh read_grh(const struct ib_grh *received)
{
	struct ib_grh grh;
	struct iphdr ip;

	memcpy(&grh, received, sizeof(grh));
	memcpy(&ip, (const char *)received + sizeof(grh) - sizeof(ip), sizeof(ip));
	if (!vb_port_is_ethernet(vb_first_port()) || ip.version != 4 ||
	    (be32toh(grh.version_tclass_flow) >> 28 == 6 && !ipv4_header_is_sound(&ip)))
		return grh;
	return (struct ib_grh){
		.version_tclass_flow = htobe32(ip.tos << GRH_FLOW_LABEL_BITS),
		.hop_limit = ip.ttl,
		.sgid = gid_of_ipv4(ip.saddr),
		.dgid = gid_of_ipv4(ip.daddr),
	};
}

u8 vb_grh_hop_limit(const struct ib_grh *grh)
{
	return read_grh(grh).hop_limit;
}

bool vb_grh_is_multicast(const struct ib_grh *grh)
{
	const struct ib_grh header = read_grh(grh);
	u8 dmac[6];

	return multicast_dmac(&header.dgid, dmac);
}

/* The GID to answer from: the one that was addressed, or for a group the first of its family. */
static const struct ib_gid_attr *hold_reply_gid(struct ib_device *device, u32 port_num,
						const struct ib_grh *header)
{
	const vb_port_t port = vb_adapter_port(device->hw, port_num);
	union ibv_gid gid = user_gid(&header->dgid);
	int entry;

	if (gid_is_multicast(port, &gid))
		gid = vb_port_gid(port,
				  vb_gid_is_ipv4(&gid) ? VB_GID_ADDRESS_V2 : VB_GID_LINK_LOCAL_V2);
	entry = vb_port_gid_entry(port, &gid, grh_is_infiniband(header));
	return entry < 0 ? NULL : hold_gid(device, port_num, vb_gid_index(port, entry));
}

int ib_init_ah_attr_from_wc(struct ib_device *device, u32 port_num, const struct ib_wc *wc,
			    const struct ib_grh *grh, struct rdma_ah_attr *ah_attr)
{
	VB_CALL();
	const int error = wc && ah_attr ? admit_port(device, port_num)
					: refuse_missing(wc ? "result" : "completion");
	const struct ib_gid_attr *sgid;
	struct ib_grh header;
	u32 class_and_label;

	if (error)
		return error;
	*ah_attr = (struct rdma_ah_attr){ .sl = wc->sl,
					  .port_num = port_num,
					  .type = rdma_ah_find_type(device, port_num) };
	rdma_ah_set_dlid(ah_attr, wc->slid);
	rdma_ah_set_path_bits(ah_attr, wc->dlid_path_bits);
	if (!(wc->wc_flags & IB_WC_GRH))
		return device->hw->ethernet ? vb_refuse(EPROTOTYPE, "the completion has no GRH")
					    : 0;
	if (!grh)
		return refuse_missing("GRH");
	header = read_grh(grh);
	sgid = hold_reply_gid(device, port_num, &header);
	if (!sgid)
		return vb_refuse(ENOENT, "the GRH's destination is none of this port's GIDs");
	class_and_label = be32toh(header.version_tclass_flow);
	rdma_move_grh_sgid_attr(ah_attr, &header.sgid,
				class_and_label & ((1 << GRH_FLOW_LABEL_BITS) - 1), REPLY_HOP_LIMIT,
				class_and_label >> GRH_FLOW_LABEL_BITS, sgid);
	resolve_dmac(device, ah_attr);
	return 0;
}

struct ib_ah *ib_create_ah_from_wc(struct ib_pd *pd, const struct ib_wc *wc,
				   const struct ib_grh *grh, u32 port_num)
{
	VB_CALL();
	struct rdma_ah_attr attr;
	const int error = check_usable(pd, "PD")
				  ?: ib_init_ah_attr_from_wc(pd->device, port_num, wc, grh, &attr);
	struct ib_ah *ah;

	if (error)
		return ERR_PTR(error);
	ah = create_ah(pd, &attr, false);
	rdma_destroy_ah_attr(&attr);
	return ah;
}

int rdma_destroy_ah(struct ib_ah *ah, u32 flags)
{
	VB_CALL();

	if (flags & RDMA_DESTROY_AH_SLEEPABLE)
		vb_might_sleep(__func__);
	return warn_unless_destroyed(rdma_destroy_ah_user(ah, flags, NULL), "address handle");
}
