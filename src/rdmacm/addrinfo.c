// SPDX-License-Identifier: BSD-2-Clause
/* Names and services to addresses, through the C library's resolver. */
#include <netdb.h>
#include <stdlib.h>

#include "device/device.h"
#include "rdmacm/objects.h"

static struct addrinfo socket_hints(const struct rdma_addrinfo *hints)
{
	struct addrinfo result = {
		.ai_flags = (hints->ai_flags & RAI_PASSIVE ? AI_PASSIVE : 0) |
			    (hints->ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
		.ai_family = hints->ai_family == AF_IB ? AF_UNSPEC : hints->ai_family,
	};

	if (hints->ai_qp_type)
		result.ai_socktype = hints->ai_qp_type == IBV_QPT_UD ? SOCK_DGRAM : SOCK_STREAM;
	if (hints->ai_port_space == RDMA_PS_TCP)
		result.ai_protocol = IPPROTO_TCP;
	if (hints->ai_port_space == RDMA_PS_UDP || hints->ai_port_space == RDMA_PS_IPOIB)
		result.ai_protocol = IPPROTO_UDP;
	return result;
}

/* Whether the node is a GID, written as an IPv6 address. */
static bool names_gid(const struct rdma_addrinfo *hints)
{
	const int flags = RAI_FAMILY | RAI_NUMERICHOST;

	return hints->ai_family == AF_IB && (hints->ai_flags & flags) == flags;
}

static struct sockaddr_ib gid_address(const union cm_address *ip, int port_space)
{
	uint16_t port = cm_address_port(ip);
	struct sockaddr_ib address = {
		.sib_family = AF_IB,
		.sib_pkey = htobe16(0xffff),
		.sib_sid = htobe64((uint64_t)port_space << 16 | port),
		.sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK | (port ? RDMA_IB_IP_PORT_MASK : 0)),
	};

	if (ip->family == AF_INET6) {
		memcpy(&address.sib_addr, &ip->in6.sin6_addr, sizeof(address.sib_addr));
		address.sib_scope_id = ip->in6.sin6_scope_id;
	}
	return address;
}

static int copy_address(struct sockaddr **to, socklen_t *to_length, const void *from,
			socklen_t length)
{
	if (!from || !length)
		return 0;
	*to = malloc(length);
	if (!*to)
		return vb_refuse(ENOMEM, "no memory for an address");
	memcpy(*to, from, length);
	*to_length = length;
	return 0;
}

static int take_answer(struct rdma_addrinfo *info, const struct rdma_addrinfo *hints,
		       const struct addrinfo *answer)
{
	bool datagrams = answer->ai_socktype == SOCK_DGRAM;
	union cm_address address = {};

	if (!info->ai_qp_type)
		info->ai_qp_type = datagrams ? IBV_QPT_UD : IBV_QPT_RC;
	if (!info->ai_port_space)
		info->ai_port_space = datagrams ? RDMA_PS_UDP : RDMA_PS_TCP;
	memcpy(&address, answer->ai_addr, vb_min(answer->ai_addrlen, sizeof(address)));
	if (names_gid(hints))
		address.ib = gid_address(&address, info->ai_port_space);
	info->ai_family = address.family;
	info->ai_flags &= RAI_PASSIVE;

	socklen_t length = vb_cm_address_length(&address.generic);

	if (info->ai_flags)
		return copy_address(&info->ai_src_addr, &info->ai_src_len, &address, length);
	return copy_address(&info->ai_dst_addr, &info->ai_dst_len, &address, length);
}

/* Leaves a failure of the resolver itself in @failure, as one of its EAI_* codes. */
static int look_up(struct rdma_addrinfo *info, const char *node, const char *service,
		   const struct rdma_addrinfo *hints, int *failure)
{
	struct addrinfo wanted = socket_hints(hints), *answer;

	*failure = getaddrinfo(node, service, &wanted, &answer);
	if (*failure) {
		int error = *failure == EAI_SYSTEM ? errno : ENOENT;

		return vb_refuse(error, "cannot resolve node '%s', service '%s': %s",
				 node ? node : "", service ? service : "", gai_strerror(*failure));
	}

	int error = take_answer(info, hints, answer);

	freeaddrinfo(answer);
	return error;
}

static int resolve(const char *node, const char *service, const struct rdma_addrinfo *hints,
		   struct rdma_addrinfo **result, int *failure)
{
	static const struct rdma_addrinfo no_hints;

	if (!result || (!node && !service && !hints))
		return vb_refuse(EINVAL,
				 "there is no node, service or hint, or no place for the result");
	if (!hints)
		hints = &no_hints;
	if (hints->ai_flags & RAI_SA)
		return vb_refuse(EOPNOTSUPP,
				 "RAI_SA asks a subnet administrator, and there is none");

	struct rdma_addrinfo *info = calloc(1, sizeof(*info));
	int error;

	if (!info)
		return vb_refuse(ENOMEM, "no memory for the result");
	info->ai_flags = hints->ai_flags;
	info->ai_family = hints->ai_family;
	info->ai_qp_type = hints->ai_qp_type;
	info->ai_port_space = hints->ai_port_space;
	if (node || service)
		error = look_up(info, node, service, hints, failure);
	else
		error = copy_address(&info->ai_dst_addr, &info->ai_dst_len, hints->ai_dst_addr,
				     hints->ai_dst_len);
	if (!error && !info->ai_src_addr)
		error = copy_address(&info->ai_src_addr, &info->ai_src_len, hints->ai_src_addr,
				     hints->ai_src_len);
	if (error)
		rdma_freeaddrinfo(info);
	else
		*result = info;
	return error;
}

int rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
		     struct rdma_addrinfo **res)
{
	VB_CALL();
	/* This does not open the device: programs look names up, and then fork their workers. */
	int failure = 0, error = vb_device_admit(vb_epoch);
	int result = cm_result(error ? error : resolve(node, service, hints, res, &failure));

	return failure ? failure : result;
}

void rdma_freeaddrinfo(struct rdma_addrinfo *res)
{
	while (res) {
		struct rdma_addrinfo *next = res->ai_next;

		free(res->ai_src_addr);
		free(res->ai_dst_addr);
		free(res->ai_src_canonname);
		free(res->ai_dst_canonname);
		free(res->ai_route);
		free(res->ai_connect);
		free(res);
		res = next;
	}
}

static int keep_result(struct cm_id *id, struct rdma_addrinfo *info, struct event *event)
{
	EDGE_LOCKED();

	if (id->addrinfo)
		return vb_refuse(EBUSY, "an earlier result waits for rdma_query_addrinfo()");
	id->addrinfo = info;
	channel_add_event(id->channel, event);
	return 0;
}

static int resolve_for(struct cm_id *id, const char *node, const char *service,
		       const struct rdma_addrinfo *hints)
{
	bool synchronous = id->synchronous;
	struct rdma_addrinfo *info = NULL;
	int failure = 0, status = resolve(node, service, hints, &info, &failure);

	/* An unknown name is an outcome, which the event reports. */
	if (status && !failure)
		return status;

	int type = status ? VB_CM_EVENT_ADDRINFO_ERROR : VB_CM_EVENT_ADDRINFO_RESOLVED;
	struct event *event = event_create(id, &(struct vb_cm_event){ type, status });
	int error =
		event ? keep_result(id, info, event) : vb_refuse(ENOMEM, "no memory for an event");

	if (error) {
		free(event);
		rdma_freeaddrinfo(info);
	}
	return error || !synchronous ? error : await_own_event(id);
}

int rdma_resolve_addrinfo(struct rdma_cm_id *id, const char *node, const char *service,
			  const struct rdma_addrinfo *hints)
{
	VB_CALL();
	int error = id_admit(id);

	return cm_result(error ? error : resolve_for(to_id(id), node, service, hints));
}

static int take_result(struct cm_id *id, struct rdma_addrinfo **info)
{
	EDGE_LOCKED();

	if (!info)
		return vb_refuse(EINVAL, "the place for the result is NULL");
	if (!id->addrinfo)
		return vb_refuse(ENOENT, "the id has no result of rdma_resolve_addrinfo()");
	*info = id->addrinfo;
	id->addrinfo = NULL;
	return 0;
}

int rdma_query_addrinfo(struct rdma_cm_id *id, struct rdma_addrinfo **info)
{
	VB_CALL();
	int error = id_admit(id);

	return cm_result(error ? error : take_result(to_id(id), info));
}
