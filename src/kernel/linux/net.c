// SPDX-License-Identifier: BSD-2-Clause
/* Addresses as text, and the names of interfaces. */
#include <arpa/inet.h>
#include <net/if.h>

#include "kernel/linux/runtime.h"

struct net init_net;

struct net_device *dev_get_by_name(struct net *net, const char *name)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct known {
		struct net_device device;
		struct known *older;
	} * newest;
	const int index = (int)if_nametoindex(name);
	struct known *known;

	(void)net;

	LOCKED(&lock);

	for (known = newest; known; known = known->older)
		if (known->device.ifindex == index)
			return &known->device;
	known = index ? malloc(sizeof(*known)) : NULL;
	if (!known)
		return NULL;
	*known = (struct known){ .device.ifindex = index, .older = newest };
	strscpy(known->device.name, name);
	newest = known;
	return &known->device;
}

/* As in Linux it takes anything: a part that is missing is 0. */
__be32 in_aton(const char *text)
{
	u32 address = 0;

	for (int part = 0; part < 4; part++) {
		address = address << 8 | simple_strtoul(text, NULL, 10);
		text += strcspn(text, ".\n");
		text += !!*text;
	}
	return htonl(address);
}

/* The length of the address at @text, or 0 if something that is no delimiter follows it. */
static size_t measure(const char *text, int length, const char *characters, int delimiter,
		      const char **end)
{
	const size_t most = length < 0 ? strlen(text) : strnlen(text, length);
	size_t found = 0;

	while (found < most && text[found] != delimiter && strchr(characters, text[found]))
		found++;
	if (end)
		*end = text + found;
	/* With no delimiter any other character ends it, and a port may always follow IPv4. */
	return found == most || delimiter == -1 || text[found] == delimiter || text[found] == ':'
		       ? found
		       : 0;
}

int in4_pton(const char *text, int length, u8 *address, int delimiter, const char **end)
{
	const char *const stop = text + measure(text, length, "0123456789.", delimiter, end);
	u8 parts[4];

	/* inet_pton() would refuse leading zeros. */
	for (size_t i = 0; i < sizeof(parts); i++) {
		const char *const first = text;
		unsigned int part = 0;

		for (; text < stop && *text != '.' && part <= U8_MAX; text++)
			part = part * 10 + (*text - '0');
		if (text == first || part > U8_MAX || (text == stop) != (i == sizeof(parts) - 1))
			return 0;
		parts[i] = part;
		text++;
	}
	memcpy(address, parts, sizeof(parts));
	return 1;
}

int in6_pton(const char *text, int length, u8 *address, int delimiter, const char **end)
{
	const int found = (int)measure(text, length, "0123456789abcdefABCDEF:.", delimiter, end);
	char copy[INET6_ADDRSTRLEN];

	return snprintf(copy, sizeof(copy), "%.*s", found, text) < (int)sizeof(copy) &&
	       inet_pton(AF_INET6, copy, address) == 1;
}

static int parse_ipv6(const char *text, struct sockaddr_in6 *address)
{
	const char *scope;

	if (!in6_pton(text, -1, address->sin6_addr.s6_addr, '%', &scope))
		return -EINVAL;
	address->sin6_family = AF_INET6;
	if (*scope++ != '%' || !IN6_IS_ADDR_LINKLOCAL(&address->sin6_addr))
		return 0;
	address->sin6_scope_id = if_nametoindex(scope);
	return address->sin6_scope_id || !kstrtouint(scope, 0, &address->sin6_scope_id) ? 0
											: -EINVAL;
}

int inet_pton_with_scope(struct net *net, sa_family_t family, const char *text, const char *port,
			 struct sockaddr_storage *address)
{
	struct sockaddr_in *in = (void *)address;
	u16 number = 0;

	(void)net;
	if (port && kstrtou16(port, 0, &number))
		return -EINVAL;
	in->sin_port = htons(number); /* in the same place for both families */
	if ((family == AF_INET || family == AF_UNSPEC) &&
	    in4_pton(text, -1, (u8 *)&in->sin_addr, '\n', NULL)) {
		in->sin_family = AF_INET;
		return 0;
	}
	return family == AF_INET6 || family == AF_UNSPEC ? parse_ipv6(text, (void *)address)
							 : -EINVAL;
}
