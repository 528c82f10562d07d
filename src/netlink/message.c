// SPDX-License-Identifier: BSD-2-Clause
/* The format of netlink's messages. */
#include "netlink/message.h"

#include <string.h>

const void *request_find(const struct nlmsghdr *request, size_t header, int type, size_t *length)
{
	const char *bytes = (const char *)request;
	struct nlattr attr;

	for (size_t at = NLMSG_LENGTH(header); at + sizeof(attr) <= request->nlmsg_len;
	     at += NLA_ALIGN(attr.nla_len)) {
		memcpy(&attr, bytes + at, sizeof(attr));
		if (attr.nla_len < sizeof(attr) || at + attr.nla_len > request->nlmsg_len)
			break;
		if (attr.nla_type == type) {
			*length = attr.nla_len - sizeof(attr);
			return bytes + at + sizeof(attr);
		}
	}
	return NULL;
}

bool request_u32(const struct exchange *exchange, int type, uint32_t *value)
{
	size_t length;
	const void *found = request_find(exchange->request, 0, type, &length);

	return found && length == sizeof(*value) && memcpy(value, found, length);
}

static void *draft_end(struct exchange *exchange)
{
	return exchange->draft.bytes + exchange->draft.header.nlmsg_len;
}

void reply_append(struct exchange *exchange, const void *bytes, size_t length)
{
	memset(mempcpy(draft_end(exchange), bytes, length), 0, NLA_ALIGN(length) - length);
	exchange->draft.header.nlmsg_len += NLA_ALIGN(length);
}

void reply_begin(struct exchange *exchange)
{
	exchange->draft.header = (struct nlmsghdr){
		.nlmsg_len = NLMSG_HDRLEN,
		.nlmsg_type = exchange->request->nlmsg_type,
		.nlmsg_flags = exchange->dump ? NLM_F_MULTI : 0,
		.nlmsg_seq = exchange->request->nlmsg_seq,
		.nlmsg_pid = exchange->port_id,
	};
}

void reply_end(struct exchange *exchange)
{
	fwrite(exchange->draft.bytes, exchange->draft.header.nlmsg_len, 1, exchange->replies);
}

void put_bytes(struct exchange *exchange, int type, const void *bytes, size_t length)
{
	reply_append(exchange, &(struct nlattr){ NLA_HDRLEN + length, type }, NLA_HDRLEN);
	reply_append(exchange, bytes, length);
}

void put_string(struct exchange *exchange, int type, const char *text)
{
	put_bytes(exchange, type, text, strlen(text) + 1);
}

struct nlattr *nest_begin(struct exchange *exchange, int type)
{
	struct nlattr *nest = draft_end(exchange);

	put_bytes(exchange, type, "", 0);
	return nest;
}

void nest_end(struct exchange *exchange, struct nlattr *nest)
{
	nest->nla_len = (char *)draft_end(exchange) - (char *)nest;
}

void reply_conclude(struct exchange *exchange, int error)
{
	const bool done = exchange->dump && !error;

	if (!done && !error && !(exchange->request->nlmsg_flags & NLM_F_ACK))
		return;
	reply_begin(exchange);
	exchange->draft.header.nlmsg_type = done ? NLMSG_DONE : NLMSG_ERROR;
	reply_append(exchange, &error, sizeof(error));
	if (!done) {
		exchange->draft.header.nlmsg_flags = NLM_F_CAPPED;
		reply_append(exchange, exchange->request, NLMSG_HDRLEN);
	}
	reply_end(exchange);
}
