// SPDX-License-Identifier: BSD-2-Clause
/* Another host, played by a plain UDP socket. */
#include "roce/stranger.h"

#include <arpa/inet.h>
#include <netinet/udp.h>

static struct in6_addr mapped(const char *ipv4)
{
	struct in6_addr address = { .s6_addr32[2] = htonl(0xffff) };

	assert_int_equal(inet_pton(AF_INET, ipv4, &address.s6_addr32[3]), 1);
	return address;
}

static struct sockaddr_in endpoint_at(const struct in6_addr *address, uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { address->s6_addr32[3] }, { 0 } };
}

static void bind_socket(struct stranger *stranger, struct in6_addr address, uint16_t port)
{
	struct sockaddr_in own = endpoint_at(&address, port);

	stranger->socket = socket(AF_INET, SOCK_DGRAM, 0);
	assert_ok(setsockopt(stranger->socket, IPPROTO_IP, IP_MTU_DISCOVER,
			     &(int){ IP_PMTUDISC_DO }, sizeof(int)));
	assert_ok(bind(stranger->socket, (void *)&own, sizeof(own)));
	assert_ok(getsockname(stranger->socket, (void *)&own, &(socklen_t){ sizeof(own) }));
	stranger->flow.source = address;
	stranger->flow.destination = mapped(loopback_address(getpid(), 0));
	stranger->flow.source_port = ntohs(own.sin_port);
}

static struct stranger *open_socket(struct in6_addr address, uint16_t port)
{
	struct stranger *stranger = owned_pages(sizeof(*stranger));

	bind_socket(stranger, address, port);
	return stranger;
}

void move_stranger(struct stranger *stranger, in_addr_t address)
{
	struct in6_addr next = stranger->flow.source;

	next.s6_addr32[3] = htonl(address);
	assert_ok(close(stranger->socket));
	bind_socket(stranger, next, ROCE_PORT);
}

struct stranger *meet_stranger(const struct endpoint_options *options)
{
	struct stranger *stranger = open_socket(mapped(loopback_address(getpid(), 1)), ROCE_PORT);
	struct endpoint *ep;

	setenv("VERBATIM_ADDRESS", loopback_address(getpid(), 0), 1);
	ep = stranger->ep = open_endpoint_with(options);
	ep->remote = (struct address){ .qpn = STRANGER_QPN, .psn = STRANGER_PSN };
	memcpy(&ep->remote.gid, &stranger->flow.source, sizeof(ep->remote.gid));
	bring_up(ep, IBV_QPS_RTS);
	return stranger;
}

struct stranger *impostor_of(const struct stranger *stranger)
{
	struct stranger *impostor = open_socket(mapped("127.0.0.1"), 0);

	impostor->ep = stranger->ep;
	return impostor;
}

struct vb_header request(const struct stranger *stranger, enum vb_op op, uint32_t length,
			 uint32_t nth)
{
	const struct address *ours = &stranger->ep->local;

	return (struct vb_header){
		.op = op,
		.service = VB_SERVICE_RC,
		.flags = VB_FIRST | VB_LAST | VB_ACK_REQUEST,
		.dest_qpn = ours->qpn,
		.psn = STRANGER_PSN + nth,
		.length = op == VB_OP_READ ? 0 : length,
		.va = ours->addr,
		.key = ours->rkey,
		.total = length,
	};
}

void compose(struct stranger *stranger, struct vb_header header, const void *payload)
{
	uint8_t pattern[ROCE_MAX_PAYLOAD];

	fill_pattern(pattern, sizeof(pattern), 1);
	header.pkey = 0xffff;
	stranger->length = roce_encode(&header, payload ?: pattern, stranger->bytes);
	assert_true(stranger->length);
	roce_seal(&stranger->flow, 0, stranger->bytes, stranger->length);
}

void send_composed(struct stranger *stranger)
{
	const struct sockaddr_in to = endpoint_at(&stranger->flow.destination, ROCE_PORT);

	assert_int_equal(sendto(stranger->socket, stranger->bytes, stranger->length, 0,
				(const void *)&to, sizeof(to)),
			 stranger->length);
}

void say(struct stranger *stranger, struct vb_header header)
{
	compose(stranger, header, NULL);
	send_composed(stranger);
}

void say_together(struct stranger *stranger, struct vb_header first, struct vb_header second)
{
	uint8_t later[ROCE_MAX_PACKET];
	size_t length;

	compose(stranger, second, NULL);
	length = stranger->length;
	memcpy(later, stranger->bytes, length);
	compose(stranger, first, NULL);
	assert_ok(setsockopt(stranger->socket, SOL_UDP, UDP_SEGMENT, &(int){ stranger->length },
			     sizeof(int)));
	memcpy(stranger->bytes + stranger->length, later, length);
	stranger->length += length;
	send_composed(stranger);
	assert_ok(setsockopt(stranger->socket, SOL_UDP, UDP_SEGMENT, &(int){ 0 }, sizeof(int)));
}

const struct vb_header *listen_for_packet(struct stranger *stranger)
{
	struct roce_flow back = { stranger->flow.destination, stranger->flow.source };
	struct sockaddr_in from = { 0 };

	assert_true(is_readable(stranger->socket, DEADLINE_MS));
	stranger->length = recvfrom(stranger->socket, stranger->bytes, sizeof(stranger->bytes), 0,
				    (void *)&from, &(socklen_t){ sizeof(from) });
	back.source_port = ntohs(from.sin_port);
	assert_true(roce_is_intact(&back, 0, stranger->bytes, stranger->length));
	assert_true(roce_decode(stranger->bytes, stranger->length, &stranger->heard,
				&stranger->operands));
	assert_int_equal(stranger->heard.header.dest_qpn, STRANGER_QPN);
	return &stranger->heard.header;
}

void expect_acknowledgement(struct stranger *stranger, uint8_t syndrome, uint32_t nth)
{
	const struct vb_header *header = listen_for_packet(stranger);

	assert_int_equal(header->op, VB_OP_ACK);
	assert_int_equal(header->syndrome, syndrome);
	assert_int_equal(header->psn, (STRANGER_PSN + nth) & VB_PSN_MASK);
}

uint64_t counter(enum vb_counter which)
{
	uint64_t values[VB_COUNTER_COUNT];

	assert_ok(vb_counters_read(VB_NO_PORT, values, NULL));
	return values[which];
}
