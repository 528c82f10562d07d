// SPDX-License-Identifier: BSD-2-Clause
/* The names of events and of the reasons for a rejection, spelt as in Linux's logs. */
#include "kernel/cma/id.h"

const char *rdma_event_msg(enum rdma_cm_event_type event)
{
	static const char *const names[] = {
		[RDMA_CM_EVENT_ADDR_RESOLVED] = "address resolved",
		[RDMA_CM_EVENT_ADDR_ERROR] = "address error",
		[RDMA_CM_EVENT_ROUTE_RESOLVED] = "route resolved ",
		[RDMA_CM_EVENT_ROUTE_ERROR] = "route error",
		[RDMA_CM_EVENT_CONNECT_REQUEST] = "connect request",
		[RDMA_CM_EVENT_CONNECT_RESPONSE] = "connect response",
		[RDMA_CM_EVENT_CONNECT_ERROR] = "connect error",
		[RDMA_CM_EVENT_UNREACHABLE] = "unreachable",
		[RDMA_CM_EVENT_REJECTED] = "rejected",
		[RDMA_CM_EVENT_ESTABLISHED] = "established",
		[RDMA_CM_EVENT_DISCONNECTED] = "disconnected",
		[RDMA_CM_EVENT_DEVICE_REMOVAL] = "device removal",
		[RDMA_CM_EVENT_MULTICAST_JOIN] = "multicast join",
		[RDMA_CM_EVENT_MULTICAST_ERROR] = "multicast error",
		[RDMA_CM_EVENT_ADDR_CHANGE] = "address change",
		[RDMA_CM_EVENT_TIMEWAIT_EXIT] = "timewait exit",
	};

	return (size_t)event < ARRAY_SIZE(names) ? names[event] : "unrecognized event";
}

const char *ibcm_reject_msg(int reason)
{
	static const char *const names[] = {
		[IB_CM_REJ_NO_QP] = "no QP",
		[IB_CM_REJ_NO_EEC] = "no EEC",
		[IB_CM_REJ_NO_RESOURCES] = "no resources",
		[IB_CM_REJ_TIMEOUT] = "timeout",
		[IB_CM_REJ_UNSUPPORTED] = "unsupported",
		[IB_CM_REJ_INVALID_COMM_ID] = "invalid comm ID",
		[IB_CM_REJ_INVALID_COMM_INSTANCE] = "invalid comm instance",
		[IB_CM_REJ_INVALID_SERVICE_ID] = "invalid service ID",
		[IB_CM_REJ_INVALID_TRANSPORT_TYPE] = "invalid transport type",
		[IB_CM_REJ_STALE_CONN] = "stale conn",
		[IB_CM_REJ_RDC_NOT_EXIST] = "RDC not exist",
		[IB_CM_REJ_INVALID_GID] = "invalid GID",
		[IB_CM_REJ_INVALID_LID] = "invalid LID",
		[IB_CM_REJ_INVALID_SL] = "invalid SL",
		[IB_CM_REJ_INVALID_TRAFFIC_CLASS] = "invalid traffic class",
		[IB_CM_REJ_INVALID_HOP_LIMIT] = "invalid hop limit",
		[IB_CM_REJ_INVALID_PACKET_RATE] = "invalid packet rate",
		[IB_CM_REJ_INVALID_ALT_GID] = "invalid alt GID",
		[IB_CM_REJ_INVALID_ALT_LID] = "invalid alt LID",
		[IB_CM_REJ_INVALID_ALT_SL] = "invalid alt SL",
		[IB_CM_REJ_INVALID_ALT_TRAFFIC_CLASS] = "invalid alt traffic class",
		[IB_CM_REJ_INVALID_ALT_HOP_LIMIT] = "invalid alt hop limit",
		[IB_CM_REJ_INVALID_ALT_PACKET_RATE] = "invalid alt packet rate",
		[IB_CM_REJ_PORT_CM_REDIRECT] = "port CM redirect",
		[IB_CM_REJ_PORT_REDIRECT] = "port redirect",
		[IB_CM_REJ_INVALID_MTU] = "invalid MTU",
		[IB_CM_REJ_INSUFFICIENT_RESP_RESOURCES] = "insufficient resp resources",
		[IB_CM_REJ_CONSUMER_DEFINED] = "consumer defined",
		[IB_CM_REJ_INVALID_RNR_RETRY] = "invalid RNR retry",
		[IB_CM_REJ_DUPLICATE_LOCAL_COMM_ID] = "duplicate local comm ID",
		[IB_CM_REJ_INVALID_CLASS_VERSION] = "invalid class version",
		[IB_CM_REJ_INVALID_FLOW_LABEL] = "invalid flow label",
		[IB_CM_REJ_INVALID_ALT_FLOW_LABEL] = "invalid alt flow label",
		[IB_CM_REJ_VENDOR_OPTION_NOT_SUPPORTED] = "vendor option is not supported",
	};

	return ((size_t)reason < ARRAY_SIZE(names) ? names[reason] : NULL) ?: "unrecognized reason";
}

const char *rdma_reject_msg(struct rdma_cm_id *id, int reason)
{
	(void)id;
	return ibcm_reject_msg(reason);
}

const void *rdma_consumer_reject_data(struct rdma_cm_id *id, struct rdma_cm_event *event,
				      u8 *length)
{
	const bool consumers = event->status == IB_CM_REJ_CONSUMER_DEFINED;

	(void)id;
	*length = consumers ? event->param.conn.private_data_len : 0;
	return consumers ? event->param.conn.private_data : NULL;
}
