// SPDX-License-Identifier: BSD-2-Clause
/* Address handles. */
#include "verbs/edge.h"

enum {
	NO_VLAN = 0xffff
};

static int destroy_ah(struct ib_uobject *uobject)
{
	struct user_ah *ah = container_of(uobject, struct user_ah, uobject);
	const int error = rdma_destroy_ah_user(ah->core, RDMA_DESTROY_AH_SLEEPABLE, NULL);

	if (error)
		return error;
	vb_uobject_remove(uobject);
	release_driver_data(ah->driver);
	release_pd(ah->ibv.pd);
	free(ah);
	return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	VB_CALL();
	const int error = require(pd, attr);
	struct user_ah *ah = error ? return_null(error) : new_object(sizeof(*ah));
	struct vb_udata udata = { 0 };
	struct rdma_ah_attr address;

	if (!ah)
		return NULL;
	vb_ah_attr_from_user(&address, attr);
	vb_ah_attr_to_user(&ah->path, &address);
	ah->core =
		rdma_create_user_ah(to_core_pd(pd), &address, udata_for(&udata, pd->context, pd));
	if (IS_ERR(ah->core))
		return abandon(ah, PTR_ERR(ah->core));
	ah->core->uobject = &ah->uobject;
	ah->av = *vb_ib_ah_av(ah->core);
	hold_pd(pd);
	vb_uobject_add(to_ucontext(pd->context), &ah->uobject, destroy_ah);
	ah->ibv = (struct ibv_ah){ pd->context, pd, ah->uobject.handle };
	return &ah->ibv;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	VB_CALL();

	return return_errno(require(ah) ?: destroy_ah(&to_user_ah(ah)->uobject));
}

static int route_back(struct ibv_context *context, uint8_t port_num, const struct ib_grh *grh,
		      struct ibv_ah_attr *ah_attr)
{
	const struct ib_wc completion = { .wc_flags = IB_WC_GRH };
	struct ib_device *device = to_ucontext(context)->device;
	struct rdma_ah_attr address;
	int error;

	/* The kernel would answer from a GID of its own choice. */
	if (grh && vb_grh_is_multicast(grh))
		return vb_refuse(EINVAL, "the datagram went to a group, not to a GID of the port");
	error = ib_init_ah_attr_from_wc(device, port_num, &completion, grh, &address);
	if (error)
		return error;
	vb_ah_attr_to_user(ah_attr, &address);
	rdma_destroy_ah_attr(&address);
	/* The kernel answers with the largest hop limit, libibverbs with the one that came. */
	ah_attr->grh.hop_limit = vb_grh_hop_limit(grh);
	return 0;
}

/* Whether the address is of any use without a GRH is for ibv_create_ah() to say. */
int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc,
			struct ibv_grh *grh, struct ibv_ah_attr *ah_attr)
{
	VB_CALL();
	struct ibv_ah_attr path = { .port_num = port_num };
	int error = require(context, wc, ah_attr) ?: admit_user_port(context, port_num);

	if (!error && wc->wc_flags & IBV_WC_GRH)
		error = route_back(context, port_num, (const void *)grh, &path);
	if (error)
		return return_minus_one(error);
	path.dlid = wc->slid;
	path.sl = wc->sl;
	path.src_path_bits = wc->dlid_path_bits;
	*ah_attr = path;
	return 0;
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
				     uint8_t port_num)
{
	VB_CALL();
	struct ibv_ah_attr attr;

	if (return_errno(require(pd)) || ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attr))
		return NULL;
	return ibv_create_ah(pd, &attr);
}

/* Alone in this library, it returns a negative errno. */
int ibv_resolve_eth_l2_from_gid(struct ibv_context *context, struct ibv_ah_attr *attr,
				uint8_t eth_mac[ETHERNET_LL_SIZE], uint16_t *vid)
{
	VB_CALL();
	int error = require(context, attr, eth_mac);
	struct rdma_ah_attr address;
	struct ibv_ah_attr global;
	struct ib_device *device;

	if (error)
		return -return_errno(error);
	device = to_ucontext(context)->device;
	global = *attr;
	global.is_global = true;
	vb_ah_attr_from_user(&address, &global);
	address.grh.sgid_attr = rdma_get_gid_attr(device, attr->port_num, attr->grh.sgid_index);
	error = PTR_ERR_OR_ZERO(address.grh.sgid_attr) ?: ib_resolve_eth_dmac(device, &address);
	rdma_destroy_ah_attr(&address);
	if (error)
		return -return_errno(error);
	memcpy(eth_mac, address.roce.dmac, ETHERNET_LL_SIZE);
	if (vid)
		*vid = NO_VLAN;
	return 0;
}
