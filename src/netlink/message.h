/* SPDX-License-Identifier: BSD-2-Clause */
/* Requests and replies of RDMA netlink's nldev client, and of devlink. */
#ifndef VB_NETLINK_MESSAGE_H
#define VB_NETLINK_MESSAGE_H

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <stdio.h>

#include "device/hca/adapter.h"
#include "netlink/server.h"

/* Of Linux 5.14, which older headers lack. */
enum {
	NLDEV_CMD_RES_CTX_GET = 22,
	NLDEV_CMD_RES_SRQ_GET,
	NLDEV_ATTR_RES_CTX = 86,
	NLDEV_ATTR_RES_CTX_ENTRY,
	NLDEV_ATTR_RES_SRQ,
	NLDEV_ATTR_RES_SRQ_ENTRY,
	NLDEV_ATTR_RES_SRQN,
	NLDEV_ATTR_COPY_ON_FORK = 93,
};

enum {
	NETLINK_DATAGRAM_BYTES = 4096 /* libmnl reads no more than a page */
};

/* One request, and the messages that answer it. */
struct exchange {
	const struct nlmsghdr *request;
	bool dump;
	uint32_t port_id; /* of the asking socket */
	FILE *replies;
	union {
		struct nlmsghdr header;
		char bytes[NETLINK_DATAGRAM_BYTES];
	} draft;
};

/* The value of the attribute @type, or NULL. Attributes begin after a family's @header bytes. */
const void *request_find(const struct nlmsghdr *request, size_t header, int type, size_t *length);
/* Whether the request has the attribute @type. */
bool request_u32(const struct exchange *exchange, int type, uint32_t *value);

/* A reply is begun, given attributes, and ended. The writer sees to it that they fit. */
void reply_begin(struct exchange *exchange);
void reply_end(struct exchange *exchange);
void reply_append(struct exchange *exchange, const void *bytes, size_t length);
void put_bytes(struct exchange *exchange, int type, const void *bytes, size_t length);
void put_string(struct exchange *exchange, int type, const char *text);
struct nlattr *nest_begin(struct exchange *exchange, int type);
void nest_end(struct exchange *exchange, struct nlattr *nest);

#define put_flag(exchange, type) put_bytes(exchange, type, "", 0)
#define put_u8(exchange, type, value) put_bytes(exchange, type, &(uint8_t){ value }, 1)
#define put_u16(exchange, type, value) put_bytes(exchange, type, &(uint16_t){ value }, 2)
#define put_u32(exchange, type, value) put_bytes(exchange, type, &(uint32_t){ value }, 4)
#define put_u64(exchange, type, value) put_bytes(exchange, type, &(uint64_t){ value }, 8)

/* Ends the exchange as Linux does, after @error, which is 0 or negative errno. */
void reply_conclude(struct exchange *exchange, int error);

/* devices.c. Each answers a command, and returns 0 or negative errno. */
int answer_devices(struct exchange *exchange);
int answer_ports(struct exchange *exchange);
int answer_system(struct exchange *exchange);
/* The adapter that the request names, or all for a dump that names none. Their number, or -EINVAL.
 */
int request_adapters(const struct exchange *exchange, struct vb_adapter *adapters[VB_MAX_ADAPTERS]);
/* reply_begin(), with the adapter's index and name. */
void reply_begin_about(struct exchange *exchange, const struct vb_adapter *adapter);

/* devlink.c */
bool is_devlink_request(const struct nlmsghdr *request);
int answer_devlink(struct exchange *exchange);

/* resources.c */
int answer_summary(struct exchange *exchange);
/* -EOPNOTSUPP if the command lists no kind of object. */
int answer_objects(struct exchange *exchange);

#endif
