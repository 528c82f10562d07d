/* SPDX-License-Identifier: BSD-2-Clause */
/* Addresses as text, and the names of interfaces. Socket addresses are the C library's. */
#ifndef VERBATIM_LINUX_NET_H
#define VERBATIM_LINUX_NET_H

#include <verbatim/linux/base.h>

typedef unsigned short __kernel_sa_family_t;

#define ETH_ALEN 6
#ifndef IFNAMSIZ
#define IFNAMSIZ 16
#endif

/* There is one namespace: the process's. */
struct net {
	int unused;
};

extern struct net init_net;
#define get_net(net) (net)
#define put_net(net) ((void)(net))

struct net_device {
	char name[IFNAMSIZ];
	int ifindex;
};

/* The result lasts as long as the process. */
struct net_device *dev_get_by_name(struct net *net, const char *name);
#define __dev_get_by_name dev_get_by_name
#define dev_put(device) ((void)(device))

__be32 in_aton(const char *text);
/* The text ends after @length bytes unless that is -1, and at @delimiter. They return 1 or 0. */
int in4_pton(const char *text, int length, u8 *address, int delimiter, const char **end);
int in6_pton(const char *text, int length, u8 *address, int delimiter, const char **end);
/* @family may be AF_UNSPEC, and @port NULL. */
int inet_pton_with_scope(struct net *net, sa_family_t family, const char *text, const char *port,
			 struct sockaddr_storage *address);

#endif
