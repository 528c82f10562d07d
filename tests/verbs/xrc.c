// SPDX-License-Identifier: BSD-2-Clause
/* XRC domains, SRQs and targets for the tests. */
#include "xrc.h"

int new_domain_file(void)
{
	char path[256];

	snprintf(path, sizeof(path), "%s/domain", owned_directory());
	return open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
}

struct ibv_xrcd *open_domain(struct ibv_context *context, int fd, int oflags)
{
	return ibv_open_xrcd(context,
			     &(struct ibv_xrcd_init_attr){
				     .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
				     .fd = fd,
				     .oflags = oflags,
			     });
}

struct endpoint *open_inbox(struct ibv_xrcd *domain)
{
	struct endpoint *ep =
		open_endpoint(.pd = owned(ibv_alloc_pd(domain->context)), .size = XRC_BUFFER);
	struct ibv_srq_init_attr_ex attr = {
		.attr = { 64, 1, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = ep->pd,
		.xrcd = domain,
		.cq = ep->cq,
	};

	destroy(ep->qp);
	ep->options.srq = owned(ibv_create_srq_ex(ep->context, &attr));
	assert_ok(ibv_get_srq_num(ep->options.srq, &ep->local.srqn));
	return ep;
}

struct ibv_qp *create_target(struct ibv_xrcd *domain)
{
	return owned(ibv_create_qp_ex(
		domain->context, &(struct ibv_qp_init_attr_ex){ .qp_type = IBV_QPT_XRC_RECV,
								.comp_mask = IBV_QP_INIT_ATTR_XRCD,
								.xrcd = domain }));
}

struct ibv_qp *open_target(struct ibv_xrcd *domain, uint32_t number)
{
	return ibv_open_qp(domain->context,
			   &(struct ibv_qp_open_attr){
				   .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
						IBV_QP_OPEN_ATTR_TYPE,
				   .qp_num = number,
				   .xrcd = domain,
				   .qp_type = IBV_QPT_XRC_RECV,
			   });
}

struct endpoint *open_responder(struct ibv_xrcd *domain)
{
	struct endpoint *ep = open_inbox(domain);

	ep->options.type = IBV_QPT_XRC_RECV;
	ep->qp = create_target(domain);
	ep->local.qpn = ep->qp->qp_num;
	return ep;
}
