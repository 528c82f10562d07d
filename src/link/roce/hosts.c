// SPDX-License-Identifier: BSD-2-Clause
/* The table of other hosts. Those that we have called stay; strangers make room for newer ones. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "link/roce/host.h"
#include "link/roce/roce.h"
#include "util/clock.h"
#include "util/hash.h"

enum {
	MAX_HOSTS = 2048,
	MAX_STRANGERS = MAX_HOSTS / 2, /* so that they cannot crowd out those that we call */

	/* Fits the socket buffer that Linux allows by default, with the kernel's overhead. */
	WINDOW = 128 << 10,
	LARGEST_WINDOW = 512 << 10,
	WINDOWS_PER_BUFFER = 4,
};

#define SILENT_STRANGER VB_SEC

static struct {
	struct vb_lock lock; /* taken before a channel's tx_lock */
	struct vb_hash_table table;
	unsigned int called_count;
	struct vb_list called, strangers; /* the latter by when they were last heard */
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
	vb_list_init(&host->link);
	vb_host_window_init(&host->channel.shared);
	if (channel_register(&host->channel))
		return host;
	free(host);
	return NULL;
}

static uint64_t key_of(const struct in6_addr *address)
{
	uint64_t halves[2];

	memcpy(halves, address, sizeof(halves));
	return vb_hash_word(halves[0]) ^ halves[1];
}

static void move_to(struct vb_list *list, struct host *host)
{
	vb_list_remove(&host->link);
	vb_list_append(list, &host->link);
	host->heard_at = list == &hosts.strangers ? vb_now() : 0;
}

static struct host *find(const struct in6_addr *address)
{
	struct host *host;

	vb_hash_for_key(host, &hosts.table, key_of(address), entry)
		if (IN6_ARE_ADDR_EQUAL(&host->flow.destination, address))
			return host;
	return NULL;
}

/* A channel's memory must last, so it passes to the new host. */
static struct host *take_over_from_stranger(const struct in6_addr *address)
{
	const uint64_t now = vb_now();
	struct host *host;

	vb_list_for_each(host, &hosts.strangers, link) {
		if (now - host->heard_at < SILENT_STRANGER)
			break;
		if (vb_load(&host->channel.dc_connections))
			continue;
		vb_hash_remove(&hosts.table, &host->entry);
		vb_lock(&host->channel.tx_lock);
		atomic_fetch_add(&host->channel.generation, 1);
		host->flow.destination = *address;
		vb_unlock(&host->channel.tx_lock);
		return host;
	}
	return NULL;
}

static struct host *add(const struct in6_addr *address, unsigned int limit)
{
	struct host *host = hosts.table.count < limit ? create(address, &host_channel_ops)
						      : take_over_from_stranger(address);

	if (host) {
		vb_hash_add(&hosts.table, &host->entry, key_of(address));
		move_to(&hosts.strangers, host);
	}
	return host;
}

struct host *host_of_sender(const struct in6_addr *address, bool may_be_new)
{
	struct host *host;

	vb_lock(&hosts.lock);
	host = find(address);
	if (unlikely(!host))
		host = may_be_new
			       ? add(address, vb_min(hosts.called_count + MAX_STRANGERS, MAX_HOSTS))
			       : NULL;
	else if (host->heard_at)
		move_to(&hosts.strangers, host);
	vb_unlock(&hosts.lock);
	return host;
}

int roce_route(const struct in6_addr *address, struct vb_route *route)
{
	struct host *host;

	vb_lock(&hosts.lock);
	host = find(address) ?: add(address, MAX_HOSTS);
	if (host && host->heard_at) {
		move_to(&hosts.called, host);
		hosts.called_count++;
	}
	*route = host ? vb_route_of(&host->channel) : (struct vb_route){ 0 };
	vb_unlock(&hosts.lock);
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
	vb_list_init(&hosts.called);
	vb_list_init(&hosts.strangers);
	roce.datagrams = create(&in6addr_any, &datagram_channel_ops);
	return roce.datagrams ? 0 : -ENOMEM;
}

void hosts_stop(void)
{
	struct host *host;

	/* A forked child finds the lock held if the lists are torn. */
	if (roce.datagrams && !vb_is_locked(&hosts.lock)) {
		vb_list_splice(&hosts.called, &hosts.strangers);
		vb_list_for_each_safe(host, &hosts.called, link)
			free(host);
		vb_hash_forget(&hosts.table);
	}
	free(roce.datagrams);
	roce.datagrams = NULL;
	memset(&hosts, 0, sizeof(hosts));
}
