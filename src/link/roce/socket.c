// SPDX-License-Identifier: BSD-2-Clause
/*
 * The ICRC covers IPv4's ID and flags, so we must know what the kernel writes there. On a socket
 * that is not connected and never fragments, Linux numbers the packets of each GSO batch from 0.
 */
#include "link/roce/socket.h"

#include <errno.h>
#include <linux/filter.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link/roce/address.h"
#include "util/descriptor.h"

enum {
	BUFFER_WISH = 4 << 20 /* the system's limit applies */
};

/* What the two versions of IP call the same things. */
static const struct ip_version {
	int family, level;
	socklen_t endpoint_bytes;
	int mtu_discover, never_fragment;
	int traffic_class, hop_limit, show_traffic_class, show_hop_limit;
} ipv4 = { AF_INET,	    IPPROTO_IP,	    sizeof(struct sockaddr_in),
	   IP_MTU_DISCOVER, IP_PMTUDISC_DO, IP_TOS,
	   IP_TTL,	    IP_RECVTOS,	    IP_RECVTTL },
  ipv6 = { AF_INET6,	      IPPROTO_IPV6,	sizeof(struct sockaddr_in6),
	   IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO, IPV6_TCLASS,
	   IPV6_HOPLIMIT,     IPV6_RECVTCLASS,	IPV6_RECVHOPLIMIT };

struct control {
	_Alignas(struct cmsghdr) uint8_t bytes[3 * CMSG_SPACE(sizeof(int))];
};

static const struct ip_version *version_of(const struct in6_addr *address)
{
	return roce_is_ipv4(address) ? &ipv4 : &ipv6;
}

struct in6_addr endpoint_address(const union roce_endpoint *endpoint)
{
	if (endpoint->any.sa_family == AF_INET6)
		return endpoint->in6.sin6_addr;
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff),
						 endpoint->in.sin_addr.s_addr } };
}

static union roce_endpoint endpoint_of(const struct in6_addr *address, uint16_t port)
{
	union roce_endpoint endpoint = { .in6 = { version_of(address)->family, htons(port) } };

	if (roce_is_ipv4(address))
		endpoint.in.sin_addr.s_addr = address->s6_addr32[3];
	else
		endpoint.in6.sin6_addr = *address;
	if (IN6_IS_ADDR_LINKLOCAL(address) && vb_address_interface())
		endpoint.in6.sin6_scope_id = vb_address_interface()->index;
	return endpoint;
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int configure(int fd, const struct ip_version *ip)
{
	/* We can do without these. */
	set_option(fd, SOL_SOCKET, SO_RCVBUF, BUFFER_WISH);
	set_option(fd, SOL_SOCKET, SO_SNDBUF, BUFFER_WISH);
	set_option(fd, SOL_UDP, UDP_GRO, true);
	set_option(fd, ip->level, ip->show_traffic_class, true);
	set_option(fd, ip->level, ip->show_hop_limit, true);
	/* Adapters send no UDP checksum, not even over IPv6. */
	if (ip == &ipv6)
		set_option(fd, SOL_UDP, UDP_NO_CHECK6_RX, true);
	return set_option(fd, ip->level, ip->mtu_discover, ip->never_fragment);
}

void socket_explain(int err, struct vb_reason *why)
{
	const struct vb_address_text address = vb_address_text(vb_address());

	if (err == -EADDRNOTAVAIL)
		vb_reason_set(
			why,
			"%s is not an address of this host: give --address one that `ip address` lists, or one such as 127.0.0.2",
			address.text);
	else if (err == -EADDRINUSE)
		vb_reason_set(
			why,
			"UDP port %d of %s is in use, by Soft-RoCE, another fabric or another user: end that, join its --fabric, or choose another --address",
			ROCE_PORT, address.text);
	else
		vb_reason_set(why, "cannot open a UDP socket on --address %s: %s", address.text,
			      strerror(-err));
}

/* Of a call that returns 0, or else sets errno, which gets its old value back. */
static int outcome(int result, int errno_before)
{
	result = result ? -errno : 0;
	errno = errno_before;
	return result;
}

int socket_open(void)
{
	const struct ip_version *ip = version_of(vb_address());
	const int errno_before = errno;
	int fd = vb_fd_keep(socket(ip->family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
	const int err = outcome(fd < 0 || configure(fd, ip), errno_before);

	if (err)
		vb_fd_close(&fd);
	return err ?: fd;
}

int socket_bind(int fd, uint16_t port)
{
	const union roce_endpoint endpoint = endpoint_of(vb_address(), port);
	const int errno_before = errno;
	const int err = outcome(bind(fd, &endpoint.any, version_of(vb_address())->endpoint_bytes),
				errno_before);

	/* A link-local address that no interface has lacks a scope. */
	return err == -EINVAL ? -EADDRNOTAVAIL : err;
}

int socket_bind_shared(int fd)
{
	const int errno_before = errno;

	return outcome(set_option(fd, SOL_SOCKET, SO_REUSEPORT, true), errno_before)
		       ?: socket_bind(fd, ROCE_PORT);
}

void socket_steer(int fd, void *instructions, size_t bytes)
{
	const struct sock_fprog program = { bytes / sizeof(*program.filter), instructions };
	const int errno_before = errno;

	if (vb_fds_intact())
		setsockopt(fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof(program));
	errno = errno_before;
}

uint16_t socket_port(int fd)
{
	union roce_endpoint endpoint = { 0 };
	socklen_t length = sizeof(endpoint);

	getsockname(fd, &endpoint.any, &length);
	return ntohs(endpoint.in.sin_port);
}

size_t socket_receive_room(int fd)
{
	int bytes = 0;
	socklen_t length = sizeof(bytes);

	getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, &length);
	return bytes;
}

bool socket_can_split(int fd)
{
	const int errno_before = errno;
	const bool can = !set_option(fd, SOL_UDP, UDP_SEGMENT, 0);

	errno = errno_before;
	return can;
}

/* Not through libc, whose wrappers are cancellation points. Returns a count, or negative errno. */
static long transfer(long call, int fd, void *data, size_t count, const union roce_endpoint *to,
		     socklen_t to_bytes)
{
	const int errno_before = errno;
	long result = syscall(call, fd, data, count, 0, to, to_bytes);

	if (result < 0)
		result = -errno;
	errno = errno_before;
	return result;
}

static void add_control(struct msghdr *message, int level, int type, const void *value,
			size_t length)
{
	struct cmsghdr *entry = (void *)((uint8_t *)message->msg_control + message->msg_controllen);

	memset(entry, 0, CMSG_SPACE(length));
	*entry = (struct cmsghdr){ CMSG_LEN(length), level, type };
	memcpy(CMSG_DATA(entry), value, length);
	message->msg_controllen += CMSG_SPACE(length);
}

int socket_send(int fd, const struct roce_flow *flow, const struct gso_batch *gso_batches,
		unsigned int count)
{
	const struct ip_version *ip = version_of(&flow->source);
	const int traffic_class = flow->traffic_class;
	union roce_endpoint to = endpoint_of(&flow->destination, ROCE_PORT);
	struct mmsghdr messages[MAX_GSO_BATCHES];
	struct control controls[MAX_GSO_BATCHES];
	struct iovec vectors[MAX_GSO_BATCHES];

	for (unsigned int i = 0; i < count; i++) {
		const uint16_t packet_length = gso_batches[i].packet_length;
		const int hop_limit = flow->hop_limit ?: gso_batches[i].hop_limit;
		struct msghdr *message = &messages[i].msg_hdr;

		vectors[i] = (struct iovec){ gso_batches[i].bytes, gso_batches[i].length };
		*message = (struct msghdr){
			.msg_name = &to,
			.msg_namelen = ip->endpoint_bytes,
			.msg_iov = &vectors[i],
			.msg_iovlen = 1,
			.msg_control = &controls[i],
		};
		if (gso_batches[i].length > packet_length)
			add_control(message, SOL_UDP, UDP_SEGMENT, &packet_length,
				    sizeof(packet_length));
		if (traffic_class)
			add_control(message, ip->level, ip->traffic_class, &traffic_class,
				    sizeof(int));
		if (hop_limit)
			add_control(message, ip->level, ip->hop_limit, &hop_limit, sizeof(int));
	}
	/* The simpler call is quicker, and each message of a ping-pong waits for two. */
	if (count == 1 && !messages->msg_hdr.msg_controllen) {
		const long sent = transfer(SYS_sendto, fd, gso_batches->bytes, gso_batches->length,
					   &to, ip->endpoint_bytes);

		return sent < 0 ? (int)sent : 1;
	}
	return (int)transfer(SYS_sendmmsg, fd, messages, count, NULL, 0);
}

/* IPv4 gives its traffic class as a byte. */
static int control_value(const struct cmsghdr *entry)
{
	int value = *CMSG_DATA(entry);

	if (entry->cmsg_len == CMSG_LEN(sizeof(value)))
		memcpy(&value, CMSG_DATA(entry), sizeof(value));
	return value;
}

static void read_controls(struct msghdr *message, struct roce_flow *flow, struct gso_batch *gso)
{
	const struct ip_version *ip = version_of(&flow->source);

	for (struct cmsghdr *at = CMSG_FIRSTHDR(message); at; at = CMSG_NXTHDR(message, at)) {
		if (at->cmsg_level == SOL_UDP && at->cmsg_type == UDP_GRO)
			gso->packet_length = control_value(at);
		else if (at->cmsg_level == ip->level && at->cmsg_type == ip->traffic_class)
			flow->traffic_class = control_value(at);
		else if (at->cmsg_level == ip->level && at->cmsg_type == ip->hop_limit)
			flow->hop_limit = control_value(at);
	}
}

bool socket_receive(int fd, struct roce_flow *flow, struct gso_batch *gso)
{
	struct iovec vector = { gso->bytes, RECEIVE_BYTES };
	union roce_endpoint from = { 0 };
	struct control control;
	struct msghdr message = {
		.msg_name = &from,
		.msg_namelen = sizeof(from),
		.msg_iov = &vector,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	const long length = transfer(SYS_recvmsg, fd, &message, 0, NULL, 0);

	if (length < 0)
		return false;
	*flow = (struct roce_flow){
		.source = endpoint_address(&from),
		.destination = *vb_address(),
		.source_port = ntohs(from.in.sin_port),
	};
	gso->length = gso->packet_length = length;
	read_controls(&message, flow, gso);
	return true;
}
