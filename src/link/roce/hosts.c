// SPDX-License-Identifier: BSD-2-Clause
/* The table of other hosts. It only grows, and is read with no lock. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "link/roce/host.h"
#include "link/roce/roce.h"

enum {
	MAX_HOSTS = 2048,
	MAX_STRANGERS = MAX_HOSTS / 2, /* so that they cannot crowd out those that we call */
	SLOT_BITS = 12,
	SLOTS = 1 << SLOT_BITS,

	/* Fits the socket buffer that Linux allows by default, with the kernel's overhead. */
	WINDOW = 128 << 10,
	LARGEST_WINDOW = 512 << 10,
	WINDOWS_PER_BUFFER = 4,
};

static struct {
	struct vb_lock lock; /* for adding */
	unsigned int count;
	_Atomic(struct host *) *slots;
} hosts;

/* Only of a peer on this machine do we know the buffer: it is as large as ours. */
static uint32_t choose_window(void)
{
	const size_t room = roce.loopback ? socket_receive_room(roce.sender) : 0;
	uint32_t window = LARGEST_WINDOW;

	while (window > WINDOW && window > room / WINDOWS_PER_BUFFER)
		window /= 2;
	return window;
}

static struct host *create(const struct in6_addr *address, const struct vb_channel_ops *ops)
{
	struct host *host = aligned_alloc(_Alignof(struct host), sizeof(*host) + OUTGOING_BYTES);

	if (!host)
		return NULL;
	*host = (struct host){
		.channel = { .ops = ops, .window = choose_window() },
		.flow = { *vb_address(), *address, socket_port(roce.sender) },
	};
	vb_host_window_init(&host->channel.shared);
	if (channel_register(&host->channel))
		return host;
	free(host);
	return NULL;
}

/* The slot that has @address, or the empty one where it belongs. */
static _Atomic(struct host *) *slot_for(const struct in6_addr *address, struct host **found)
{
	uint32_t hash = 0;

	for (size_t i = 0; i < ARRAY_SIZE(address->s6_addr32); i++)
		hash = (hash ^ ntohl(address->s6_addr32[i])) * UINT32_C(0x9e3779b1);
	for (uint32_t slot = hash >> (32 - SLOT_BITS);; slot = (slot + 1) % SLOTS) {
		*found = vb_load_acquire(&hosts.slots[slot]);
		if (!*found || IN6_ARE_ADDR_EQUAL(&(*found)->flow.destination, address))
			return &hosts.slots[slot];
	}
}

struct host *host_find(const struct in6_addr *address)
{
	struct host *host;

	slot_for(address, &host);
	return host;
}

static struct host *find_or_add(const struct in6_addr *address, unsigned int limit)
{
	struct host *host = host_find(address);
	_Atomic(struct host *) *slot;

	if (likely(host))
		return host;
	vb_lock(&hosts.lock);
	slot = slot_for(address, &host);
	if (!host && hosts.count < limit && (host = create(address, &host_channel_ops))) {
		hosts.count++;
		/* The host's fields, before readers find it. */
		vb_store_release(slot, host);
	}
	vb_unlock(&hosts.lock);
	return host;
}

struct host *host_admit(const struct in6_addr *address)
{
	return find_or_add(address, MAX_STRANGERS);
}

int roce_route(const struct in6_addr *address, struct vb_route *route)
{
	struct host *host = find_or_add(address, MAX_HOSTS);

	*route = host ? vb_route_of(&host->channel) : (struct vb_route){ 0 };
	return host ? 0 : -ENOMEM;
}

struct vb_route roce_datagram_route(void)
{
	return vb_route_of(&roce.datagrams->channel);
}

const struct in6_addr *roce_channel_host(const struct vb_channel *channel)
{
	return &container_of(channel, const struct host, channel)->flow.destination;
}

int hosts_start(void)
{
	hosts.slots = calloc(SLOTS, sizeof(*hosts.slots));
	roce.datagrams = create(&in6addr_any, &datagram_channel_ops);
	return hosts.slots && roce.datagrams ? 0 : -ENOMEM;
}

void hosts_stop(void)
{
	for (size_t slot = 0; hosts.slots && slot < SLOTS; slot++)
		free(vb_load(&hosts.slots[slot]));
	free(hosts.slots);
	free(roce.datagrams);
	roce.datagrams = NULL;
	memset(&hosts, 0, sizeof(hosts));
}
