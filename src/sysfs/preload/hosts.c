// SPDX-License-Identifier: BSD-2-Clause
/*
 * A cluster's hosts, in the C library's calls on names. A host's name is replaced by its address
 * in digits, for which the library asks no server, and is put back into the answer.
 */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "sysfs/identity.h"
#include "util/preload/wrap.h"

struct known_host {
	const char *name; /* NULL if it is not the cluster's */
	char digits[INET_ADDRSTRLEN];
};

static const char *own_name(void)
{
	return may_be_in_cluster() ? vb_host_own_name() : NULL;
}

static struct known_host by_name(text name)
{
	struct in_addr address;
	struct known_host host = { name && may_be_in_cluster() ? vb_host_resolve(name, &address)
							       : NULL };

	if (host.name)
		inet_ntop(AF_INET, &address, host.digits, sizeof(host.digits));
	return host;
}

static struct known_host by_address(const void *bytes, socklen_t length, int family)
{
	struct known_host host = { 0 };
	struct in_addr address;

	if (!bytes || length != sizeof(address) || family != AF_INET || !may_be_in_cluster())
		return host;
	memcpy(&address, bytes, sizeof(address));
	host.name = vb_host_resolve_address(address);
	inet_ntop(AF_INET, &address, host.digits, sizeof(host.digits));
	return host;
}

static struct hostent *named(struct hostent *entry, const struct known_host *host)
{
	if (entry && host->name)
		entry->h_name = (char *)host->name;
	return entry;
}

WRAP(int, uname, (struct utsname * names))
{
	const int result = next_uname()(names);
	const char *name = result ? NULL : own_name();

	if (name)
		snprintf(names->nodename, sizeof(names->nodename), "%s", name);
	return result;
}

WRAP(int, gethostname, (char *to, size_t size))
{
	const char *name = own_name();

	if (!name)
		return next_gethostname()(to, size);
	if (memccpy(to, name, '\0', size))
		return 0;
	errno = ENAMETOOLONG;
	return -1;
}

WRAP(int, __gethostname_chk, (char *to, size_t size, size_t room))
{
	return size > room ? next___gethostname_chk()(to, size, room) : wrap_gethostname(to, size);
}

/* As glibc makes it of the host's address. */
WRAP(long, gethostid, (void))
{
	const char *name = own_name();
	struct in_addr address;

	if (!name || !vb_host_resolve(name, &address))
		return next_gethostid()();
	return (int32_t)(address.s_addr << 16 | address.s_addr >> 16);
}

WRAP(int, getaddrinfo,
     (text node, text service, const struct addrinfo *hints, struct addrinfo **list))
{
	const struct known_host host =
		by_name(hints && hints->ai_flags & AI_NUMERICHOST ? NULL : node);
	struct addrinfo ours = hints ? *hints : (struct addrinfo){ 0 };
	char *name;
	int error;

	if (!host.name)
		return next_getaddrinfo()(node, service, hints, list);
	/* That flag does not count addresses on loopback. */
	ours.ai_flags &= ~AI_ADDRCONFIG;
	error = next_getaddrinfo()(host.digits, service, &ours, list);
	name = error || !(*list)->ai_canonname ? NULL : strdup(host.name);
	if (name) {
		free((*list)->ai_canonname);
		(*list)->ai_canonname = name;
	}
	return error;
}

WRAP(int, getnameinfo,
     (const struct sockaddr_in *address, socklen_t length, char *node, socklen_t node_size,
      char *service, socklen_t service_size, int flags))
{
	const bool asks = address && length >= sizeof(*address) && node && node_size &&
			  !(flags & NI_NUMERICHOST);
	const struct known_host host =
		asks ? by_address(&address->sin_addr, sizeof(address->sin_addr),
				  address->sin_family)
		     : (struct known_host){ 0 };

	if (!host.name)
		return next_getnameinfo()(address, length, node, node_size, service, service_size,
					  flags);
	if (!memccpy(node, host.name, '\0', node_size))
		return EAI_OVERFLOW;
	return service && service_size ? next_getnameinfo()(address, length, NULL, 0, service,
							    service_size, flags & ~NI_NAMEREQD)
				       : 0;
}

WRAP(struct hostent *, gethostbyname, (text name))
{
	const struct known_host host = by_name(name);

	return named(next_gethostbyname()(host.name ? host.digits : name), &host);
}

WRAP(struct hostent *, gethostbyname2, (text name, int family))
{
	const struct known_host host = by_name(name);

	return named(next_gethostbyname2()(host.name ? host.digits : name, family), &host);
}

WRAP(struct hostent *, gethostbyaddr, (const void *address, socklen_t length, int family))
{
	const struct known_host host = by_address(address, length, family);

	return host.name ? named(next_gethostbyname()(host.digits), &host)
			 : next_gethostbyaddr()(address, length, family);
}

/* The last parameters of the reentrant forms. */
#define RESULT struct hostent *entry, char *buffer, size_t size, struct hostent **found, int *error
#define INTO_RESULT entry, buffer, size, found, error

static int named_result(int status, struct hostent **found, const struct known_host *host)
{
	if (!status)
		named(*found, host);
	return status;
}

WRAP(int, gethostbyname_r, (text name, RESULT))
{
	const struct known_host host = by_name(name);

	return named_result(next_gethostbyname_r()(host.name ? host.digits : name, INTO_RESULT),
			    found, &host);
}

WRAP(int, gethostbyname2_r, (text name, int family, RESULT))
{
	const struct known_host host = by_name(name);

	return named_result(
		next_gethostbyname2_r()(host.name ? host.digits : name, family, INTO_RESULT), found,
		&host);
}

WRAP(int, gethostbyaddr_r, (const void *address, socklen_t length, int family, RESULT))
{
	const struct known_host host = by_address(address, length, family);

	return host.name ? named_result(next_gethostbyname_r()(host.digits, INTO_RESULT), found,
					&host)
			 : next_gethostbyaddr_r()(address, length, family, INTO_RESULT);
}
