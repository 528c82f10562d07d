/* SPDX-License-Identifier: BSD-2-Clause */
/* The messages of the InfiniBand CM (IBA volume 1, 12.6 and 12.11), and the IP CM header (A11). */
#ifndef VB_CM_MAD_H
#define VB_CM_MAD_H

#include "cm/address.h"
#include "mad/gsi.h"

enum {
	CM_MAX_PRIVATE_DATA = 224,
	CM_IP_HEADER_SIZE = 36,
};

/* The attribute ids. */
enum cm_type {
	CM_REQ = 0x10,
	CM_MRA,
	CM_REJ,
	CM_REP,
	CM_RTU,
	CM_DREQ,
	CM_DREP,
	CM_SIDR_REQ,
	CM_SIDR_REP,
};

/* The message that an MRA or a REJ answers. */
enum cm_subject {
	CM_ABOUT_REQ,
	CM_ABOUT_REP,
	CM_ABOUT_OTHER,
};

enum cm_reject_reason {
	CM_REJ_TIMEOUT = 4,
	CM_REJ_INVALID_COMM_ID = 6,
	CM_REJ_INVALID_SERVICE_ID = 8,
	CM_REJ_INVALID_TRANSPORT = 9,
	CM_REJ_STALE_CONNECTION = 10,
	CM_REJ_INVALID_GID = 12,
	CM_REJ_INVALID_MTU = 26,
	CM_REJ_CONSUMER = 28,
	CM_REJ_VENDOR_OPTION = 35,
};

enum cm_sidr_status {
	CM_SIDR_SUCCESS,
	CM_SIDR_UNSUPPORTED,
	CM_SIDR_REJECTED,
};

enum cm_transport {
	CM_TRANSPORT_RC = 0,
	CM_TRANSPORT_UC = 1,
	CM_TRANSPORT_EXTENDED = 3,
	CM_EXTENDED_XRC = 1,
};

/*
 * Any message, in host order. "Local" is its sender. A field that its type lacks is zero. Times
 * are exponents: 4.096 us * 2^n.
 */
struct cm_message {
	uint16_t type;
	uint64_t transaction;
	uint32_t local_id, remote_id;

	uint64_t service_id, guid;
	uint32_t qpn, xrc_qpn, qkey, psn;
	uint32_t ece_vendor, ece_options;
	uint8_t transport, extended_transport;
	uint8_t responder_resources, initiator_depth;
	uint8_t flow_control, srq, retry_count, rnr_retry_count;
	uint8_t local_response_time, remote_response_time, max_cm_retries;
	uint8_t target_ack_delay;

	union ibv_gid local_gid, remote_gid;
	uint32_t flow_label;
	uint16_t pkey, local_lid, remote_lid;
	uint8_t mtu, rate, traffic_class, hop_limit, sl, subnet_local, ack_timeout;

	uint8_t subject, service_time;
	uint16_t reason; /* of a REJ, or the status of a SIDR_REP */
	uint8_t info_length;

	uint8_t private_data[CM_MAX_PRIVATE_DATA];
};

size_t cm_private_data_size(enum cm_type type);
void cm_encode(const struct cm_message *message, uint8_t mad[MAD_SIZE]);
/* Takes any bytes. Returns false if they are not a CM message that we know. */
bool cm_decode(const uint8_t *mad, size_t length, struct cm_message *message);

void cm_encode_ip_header(const union cm_address *source, const union cm_address *destination,
			 uint8_t header[CM_IP_HEADER_SIZE]);
/* The destination's port is not in the header, but in the service id. */
bool cm_decode_ip_header(const uint8_t header[CM_IP_HEADER_SIZE], union cm_address *source,
			 union cm_address *destination);

#endif
