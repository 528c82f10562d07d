// SPDX-License-Identifier: BSD-2-Clause
/* Addresses, and ports as they are shared between processes. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include "cm.h"

enum {
	REUSE = 1,
	V6_ONLY = 2,
	LISTEN = 4,
	UDP = 8,
	LATE_REUSE = 16
};

struct claim {
	const char *host;
	int flags;
};

#define OWN PORT_ADDRESS
#define OTHER "127.2.1.1"

/* Linux: cma_check_port(), to which loopback is a wildcard. */
static const struct {
	const char *name;
	struct claim first, second;
	int conflict;
} pairs[] = {
	{ "same_address", { OWN, 0 }, { OWN, 0 }, EADDRINUSE },
	{ "other_address", { OWN, LISTEN }, { OTHER, LISTEN }, 0 },
	{ "other_space", { OWN, LISTEN }, { OWN, UDP | LISTEN }, 0 },
	{ "wildcard_first", { "0.0.0.0", 0 }, { OWN, 0 }, EADDRNOTAVAIL },
	{ "wildcard_second", { OWN, 0 }, { "0.0.0.0", 0 }, EADDRNOTAVAIL },
	{ "two_loopbacks", { "127.0.0.1", 0 }, { "127.0.0.2", 0 }, EADDRNOTAVAIL },
	{ "loopback_and_a_port", { "127.0.0.1", 0 }, { OWN, 0 }, EADDRNOTAVAIL },
	{ "ipv4_wildcard_meets_ipv6", { "0.0.0.0", LISTEN }, { "::1", LISTEN }, EADDRNOTAVAIL },
	{ "ipv6_wildcard_covers_ipv4", { "::", 0 }, { OWN, 0 }, EADDRNOTAVAIL },
	{ "unless_ipv6_only", { "::", V6_ONLY | LISTEN }, { "0.0.0.0", LISTEN }, 0 },
	{ "both_reuse", { OWN, REUSE }, { OWN, REUSE }, 0 },
	{ "one_reuses", { OWN, 0 }, { OWN, REUSE }, EADDRINUSE },
	{ "one_reuses_once_bound", { OWN, LATE_REUSE }, { OWN, REUSE }, 0 },
	{ "a_listener_does_not_share",
	  { "0.0.0.0", REUSE | LISTEN },
	  { OWN, REUSE },
	  EADDRNOTAVAIL },
	{ "a_sharer_cannot_listen", { OWN, REUSE }, { OWN, REUSE | LISTEN }, EADDRINUSE },
};

static int refusal;

/* Returns NULL if the port is in use, and leaves the errno in "refusal". */
static struct rdma_cm_id *try_claim(struct claim claim, uint16_t port)
{
	struct rdma_cm_id *id = new_id(NULL, claim.flags & UDP ? RDMA_PS_UDP : RDMA_PS_TCP);

	set_flag(id, RDMA_OPTION_ID_REUSEADDR, claim.flags & REUSE);
	if (claim.flags & V6_ONLY)
		set_flag(id, RDMA_OPTION_ID_AFONLY, 1);
	refusal = 0;
	if (!rdma_bind_addr(id, address(claim.host, port)) &&
	    !(claim.flags & LISTEN && rdma_listen(id, 0))) {
		if (claim.flags & LATE_REUSE)
			set_flag(id, RDMA_OPTION_ID_REUSEADDR, 1);
		return id;
	}
	refusal = errno;
	assert_true(refusal == EADDRINUSE || refusal == EADDRNOTAVAIL);
	destroy(id);
	return NULL;
}

TEST_EACH(conflicts_are_the_same_within_and_between_processes, pairs)
{
	struct rdma_cm_id *first = NULL, *second;

	use_adapters(2, 1);
	start_peer();
	if (!is_peer()) {
		first = try_claim(row->first, SERVICE);
		assert_non_null(first);
		second = try_claim(row->second, SERVICE);
		assert_int_equal(refusal, row->conflict);
		if (second)
			destroy(second);
	}
	barrier();
	if (is_peer()) {
		second = try_claim(row->second, SERVICE);
		assert_int_equal(refusal, row->conflict);
		if (second)
			destroy(second);
	}
	barrier();
	if (first)
		destroy(first);
	barrier();
	if (is_peer())
		assert_non_null(try_claim((struct claim){ "::", LISTEN }, SERVICE));
}

TEST(death_frees_a_port)
{
	start_peer();
	if (is_peer())
		listen_on("0.0.0.0", SERVICE, RDMA_PS_TCP);
	barrier();
	if (is_peer())
		return;
	assert_null(try_claim((struct claim){ "0.0.0.0", 0 }, SERVICE));
	kill_peer();
	assert_non_null(try_claim((struct claim){ "0.0.0.0", LISTEN }, SERVICE));
}

TEST(a_chosen_port_is_held_like_any_other)
{
	const struct claim loopback = { "127.0.0.1", 0 };

	start_peer();

	struct rdma_cm_id *id = new_id(NULL, RDMA_PS_TCP);

	assert_ok(rdma_listen(id, 0));

	uint16_t port = ntohs(rdma_get_src_port(id));

	assert_address(rdma_get_local_addr(id), "0.0.0.0", -1);
	assert_null(id->verbs);
	assert_null(try_claim(loopback, port));
	exchange(port);
	assert_null(try_claim(loopback, port));
	barrier();
	destroy(id);
	barrier();
	assert_non_null(try_claim(loopback, port));
}

TEST(a_chosen_port_takes_neighbours_and_outlasts_them)
{
	use_adapters(2, 1);

	struct rdma_cm_id *first = try_claim((struct claim){ OWN, REUSE }, 0);
	const uint16_t port = ntohs(rdma_get_src_port(first));
	struct rdma_cm_id *sharer = try_claim((struct claim){ OWN, REUSE }, port);
	struct rdma_cm_id *other = try_claim((struct claim){ OTHER, LISTEN }, port);

	assert_true(sharer && other);
	assert_fails(rdma_listen(first, 0), EADDRINUSE);
	destroy(sharer);
	assert_ok(rdma_listen(first, 0));
	assert_null(try_claim((struct claim){ OWN, REUSE }, port));
	destroy(first);
	assert_null(try_claim((struct claim){ "0.0.0.0", 0 }, port));
	destroy(other);
	assert_non_null(try_claim((struct claim){ "0.0.0.0", LISTEN }, port));
}

TEST(the_last_free_port_is_found)
{
	enum {
		PORTS = 60999 - 32768 + 1 /* net.ipv4.ip_local_port_range, by default */
	};
	static struct rdma_cm_id *ids[PORTS];
	struct rdma_event_channel *channel = new_channel();
	struct rdma_cm_id *late = new_id(channel, RDMA_PS_TCP);
	struct sockaddr any = *address("0.0.0.0", 0);

	for (int i = 0; i < PORTS; i++) {
		assert_ok(rdma_create_id(channel, &ids[i], NULL, RDMA_PS_TCP));
		assert_ok(rdma_bind_addr(ids[i], &any));
	}
	assert_fails(rdma_bind_addr(late, &any), EADDRNOTAVAIL);

	const __be16 freed = rdma_get_src_port(ids[0]);

	assert_ok(rdma_destroy_id(ids[0]));
	assert_ok(rdma_bind_addr(late, &any));
	assert_int_equal(rdma_get_src_port(late), freed);
	for (int i = 1; i < PORTS; i++)
		assert_ok(rdma_destroy_id(ids[i]));
}

TEST(every_address_of_the_host_leads_to_the_device, ALSO_ETHERNET)
{
	struct rdma_cm_id *listener = listen_on("::", SERVICE, RDMA_PS_TCP);
	struct ifaddrs *list;
	int tried = 0;

	assert_ok(getifaddrs(&list));
	for (const struct ifaddrs *at = list; at; at = at->ifa_next) {
		const struct sockaddr_in6 *ipv6 = (const void *)at->ifa_addr;
		const struct sockaddr_in *ipv4 = (const void *)at->ifa_addr;
		char host[INET6_ADDRSTRLEN];

		if (!ipv4 || !inet_ntop(ipv4->sin_family,
					ipv4->sin_family == AF_INET ? (const void *)&ipv4->sin_addr
								    : &ipv6->sin6_addr,
					host, sizeof(host)))
			continue;
		if (!strncmp(host, "fe80:", 5))
			assert_fails(rdma_bind_addr(new_id(NULL, RDMA_PS_TCP), address(host, 0)),
				     EINVAL);
		else
			assert_int_equal(!try_claim((struct claim){ host, 0 }, 0)->verbs,
					 !!(at->ifa_flags & IFF_LOOPBACK));
		assert_ok(rdma_connect(route_to(host, SERVICE, RDMA_PS_TCP),
				       &(struct rdma_conn_param){ .qp_num = tried }));

		struct rdma_cm_id *request =
			expect_cm(listener->channel, CONNECT_REQUEST, 0).event.id;

		assert_address(rdma_get_local_addr(request), host, SERVICE);
		tried++;
	}
	freeifaddrs(list);
	assert_true(tried > 0);
}

static const struct {
	const char *name, *host;
} loopbacks[] = { { "ipv4", "127.0.0.1" }, { "ipv6", "::1" } };

/* Linux's rdma_bind_addr() takes a device unless cma_any_addr(), and resolving takes one anyway. */
TEST_EACH(beside_an_address_loopback_gives_no_device_until_resolved, loopbacks)
{
	const char *own = loopback_address(getpid(), 0);

	setenv("VERBATIM_ADDRESS", own, 1);
	assert_non_null(try_claim((struct claim){ own, 0 }, 0)->verbs);
	assert_null(try_claim((struct claim){ loopback_address(getpid(), 1), 0 }, 0)->verbs);

	struct rdma_cm_id *id = try_claim((struct claim){ row->host, UDP }, 0);
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_UD };

	assert_address(rdma_get_local_addr(id), row->host, -1);
	assert_null(id->verbs);
	assert_fails(rdma_create_qp(id, NULL, &attr), EINVAL);
	assert_fails(rdma_join_multicast(id, address("239.1.2.3", 0), NULL), EINVAL);
	assert_ok(rdma_resolve_addr(id, NULL, address(row->host, SERVICE), 1000));
	assert_non_null(id->verbs);
}

TEST(a_wildcard_destination_is_this_host)
{
	struct rdma_cm_id *id = route_to("0.0.0.0", SERVICE, RDMA_PS_TCP);

	assert_address(rdma_get_peer_addr(id), "127.0.0.1", SERVICE);
}
