// SPDX-License-Identifier: BSD-2-Clause
/*
 * Scripts find a card's address by asking "ip address" about its interface, and take the first.
 * The ports lie on lo, whose own address leads to no device, so theirs come before it.
 */
#include "sysfs/address_dump.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "device/hca/ip_address.h"
#include "sysfs/interfaces.h"

struct address_message {
	struct nlmsghdr header;
	struct ifaddrmsg body;
	struct {
		struct rtattr header;
		struct in_addr value;
	} address, local;
	struct {
		struct rtattr header;
		char value[IFNAMSIZ];
	} label;
};

static bool announces_localhost(const struct address_message *message)
{
	return message->header.nlmsg_type == RTM_NEWADDR &&
	       (message->header.nlmsg_flags & NLM_F_MULTI) && message->body.ifa_family == AF_INET &&
	       message->body.ifa_index == VB_LOOPBACK_IFINDEX &&
	       message->address.value.s_addr == htonl(INADDR_LOOPBACK);
}

static void describe(struct address_message *message, const struct ifaddrs *interface)
{
	const struct in_addr address = ((const struct sockaddr_in *)interface->ifa_addr)->sin_addr;

	message->header.nlmsg_len = sizeof(*message);
	message->address.header = (struct rtattr){ sizeof(message->address), IFA_ADDRESS };
	message->local.header = (struct rtattr){ sizeof(message->local), IFA_LOCAL };
	message->label.header = (struct rtattr){ sizeof(message->label), IFA_LABEL };
	message->address.value = message->local.value = address;
	*stpncpy(message->label.value, interface->ifa_name, IFNAMSIZ - 1) = '\0';
}

size_t vb_sysfs_add_addresses(void *datagram, size_t length, size_t room)
{
	struct address_message message;
	struct ifaddrs *interfaces;
	char *at = datagram;

	if (length < sizeof(message))
		return length;
	memcpy(&message, datagram, sizeof(message));
	if (!announces_localhost(&message))
		return length;
	interfaces = vb_sysfs_interfaces(NULL, NULL);
	for (const struct ifaddrs *interface = interfaces;
	     interface && length + sizeof(message) <= room; interface = interface->ifa_next) {
		describe(&message, interface);
		if (announces_localhost(&message))
			continue;
		memmove(at + sizeof(message), at, length - (at - (char *)datagram));
		at = mempcpy(at, &message, sizeof(message));
		length += sizeof(message);
	}
	free(interfaces);
	return length;
}
