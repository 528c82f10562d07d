// SPDX-License-Identifier: BSD-2-Clause
/* The option table, and how the environment is read through it. */
#include "util/settings.h"

#include <arpa/inet.h>
#include <errno.h>
#include <grp.h>
#include <net/if.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "util/explain.h"
#include "util/fault_spec.h"
#include "util/hops.h"

/* Returns the place of @word in @list, which is "a|b|c", or -1. */
static int index_in(const char *list, const char *word)
{
	for (int index = 0; *list; index++) {
		size_t length = strcspn(list, "|");

		if (strlen(word) == length && !strncasecmp(list, word, length))
			return index;
		list += length + (list[length] == '|');
	}
	return -1;
}

static int parse_switch(const struct vb_option *option, const char *text, void *field,
			struct vb_reason *why)
{
	int index = index_in("0|1|no|yes|off|on|false|true", text);

	(void)option;
	if (index < 0) {
		vb_reason_set(why, "use 1 or 0");
		return -EINVAL;
	}
	*(bool *)field = index % 2;
	return 0;
}

/* The field is an enum whose values are in the order of the choices. */
static int parse_choice(const struct vb_option *option, const char *text, void *field,
			struct vb_reason *why)
{
	int index = index_in(option->argument, text);

	if (index < 0) {
		vb_reason_set(why, "use one of %s", option->argument);
		return -EINVAL;
	}
	memcpy(field, &index, sizeof(index));
	return 0;
}

static int parse_text(const struct vb_option *option, const char *text, void *field,
		      struct vb_reason *why)
{
	if (!*text) {
		vb_reason_set(why, "give a %s", option->type->is_path ? "path" : "name");
		return -EINVAL;
	}
	*(const char **)field = text;
	return 0;
}

static bool is_host_address(const char *text)
{
	struct in6_addr v6;
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) == 1)
		return v4.s_addr != INADDR_ANY && ntohl(v4.s_addr) < INADDR_UNSPEC_GROUP;
	return inet_pton(AF_INET6, text, &v6) == 1 && !IN6_IS_ADDR_UNSPECIFIED(&v6) &&
	       !IN6_IS_ADDR_MULTICAST(&v6) && !IN6_IS_ADDR_V4MAPPED(&v6);
}

static int parse_address(const struct vb_option *option, const char *text, void *field,
			 struct vb_reason *why)
{
	(void)option;
	if (!is_host_address(text)) {
		vb_reason_set(why, "give one IPv4 or IPv6 address of this host, such as 127.0.0.2");
		return -EINVAL;
	}
	*(const char **)field = text;
	return 0;
}

static int parse_number(const struct vb_option *option, const char *text, void *field,
			struct vb_reason *why)
{
	(void)option;
	return vb_parse_number(text, field, why) ? 0 : -EINVAL;
}

static int parse_count(const char *text, unsigned int most, unsigned int *field,
		       struct vb_reason *why)
{
	uint64_t count;

	if (!vb_parse_number(text, &count, NULL) || !count || count > most) {
		vb_reason_set(why, "give a count from 1 to %u", most);
		return -EINVAL;
	}
	*field = count;
	return 0;
}

static int parse_hosts(const struct vb_option *option, const char *text, void *field,
		       struct vb_reason *why)
{
	(void)option;
	return parse_count(text, VB_MAX_HOSTS, field, why);
}

static int parse_devices(const struct vb_option *option, const char *text, void *field,
			 struct vb_reason *why)
{
	(void)option;
	return parse_count(text, VB_MAX_ADAPTERS, field, why);
}

static int parse_ports(const struct vb_option *option, const char *text, void *field,
		       struct vb_reason *why)
{
	(void)option;
	return parse_count(text, VB_MAX_PORTS, field, why);
}

static int parse_size(const struct vb_option *option, const char *text, void *field,
		      struct vb_reason *why)
{
	(void)option;
	return vb_parse_size(text, field, why) ? 0 : -EINVAL;
}

static int parse_faults(const struct vb_option *option, const char *text, void *field,
			struct vb_reason *why)
{
	(void)option;
	if (vb_faults_parse(text, NULL, why) < 0)
		return -EINVAL;
	*(const char **)field = text;
	return 0;
}

/* `verbatim run` hands the number on, so that programs need not look a name up. */
static int parse_group(const struct vb_option *option, const char *text, void *field,
		       struct vb_reason *why)
{
	static char members[1 << 18];
	struct group entry, *found = NULL;
	uint64_t id;

	(void)option;
	if (!vb_parse_number(text, &id, NULL))
		id = getgrnam_r(text, &entry, members, sizeof(members), &found) || !found
			     ? (gid_t)-1
			     : found->gr_gid;
	if (id >= (gid_t)-1) {
		vb_reason_set(why, "there is no such group; give a name or a number");
		return -EINVAL;
	}
	*(struct vb_group *)field = (struct vb_group){ true, id };
	return 0;
}

static int parse_netdevs(const struct vb_option *option, const char *text, void *field,
			 struct vb_reason *why)
{
	for (const char *name = text; name;
	     name = strchr(name, ',') ? strchr(name, ',') + 1 : NULL) {
		if (!strcspn(name, ",") || strcspn(name, ",") >= IF_NAMESIZE) {
			vb_reason_set(
				why,
				"use names of interfaces with commas between, as in veth0,veth1");
			return -EINVAL;
		}
	}
	return parse_text(option, text, field, why);
}

static const struct vb_option_type netdevs_type = { .parse = parse_netdevs };
static const struct vb_option_type group_type = { .parse = parse_group };
static const struct vb_option_type address_type = { .parse = parse_address };
static const struct vb_option_type number_type = { .parse = parse_number };
static const struct vb_option_type devices_type = { .parse = parse_devices };
static const struct vb_option_type ports_type = { .parse = parse_ports };
static const struct vb_option_type size_type = { .parse = parse_size };
static const struct vb_option_type faults_type = { .parse = parse_faults, .is_list = true };
static const struct vb_option_type switch_type = { .parse = parse_switch };
static const struct vb_option_type choice_type = { .parse = parse_choice };
static const struct vb_option_type hosts_type = { .parse = parse_hosts };
static const struct vb_option_type name_type = { .parse = parse_text };
static const struct vb_option_type path_type = { .parse = parse_text, .is_path = true };

#define FIELD(name) offsetof(struct vb_settings, name)

const struct vb_option vb_options[] = {
	{ "fabric", "VERBATIM_FABRIC", &path_type, "DIR", NULL,
	  "Programs that name the same directory can reach each other. Without it there is one "
	  "private fabric for each user and network namespace.",
	  FIELD(fabric) },
	{ "share", "VERBATIM_SHARE", &group_type, "GROUP", NULL,
	  "Let this group's members and root use the fabric. They can reach each other's registered "
	  "memory. Each group has a default fabric of its own.",
	  FIELD(share) },
	{ "topology", "VERBATIM_TOPOLOGY", &path_type, "FILE", NULL,
	  "Make the fabric the cluster that ibnetdiscover has printed into this file. Each cluster "
	  "has a default fabric of its own.",
	  FIELD(topology) },
	{ "hosts", "VERBATIM_HOSTS", &hosts_type, "N", NULL,
	  "Make it a leaf-and-spine cluster of node1 to nodeN, each with the --devices and --ports.",
	  FIELD(hosts) },
	{ "rails", "VERBATIM_RAILS", &switch_type, NULL, NULL,
	  "With --hosts, put each host's Nth adapter into a subnet that has no others.",
	  FIELD(rails) },
	{ "host", "VERBATIM_HOST", &name_type, "NAME", NULL,
	  "The cluster's host to be on. By default it is the first.", FIELD(host) },
	{ "sm", "VERBATIM_SM", &choice_type, "builtin|external", "builtin",
	  "The subnet manager. With external, ports stay in INIT until one such as opensm brings "
	  "them up, and there is a default fabric for that.",
	  FIELD(sm) },
	{ "model", "VERBATIM_MODEL", &choice_type, "mlx5|generic", "mlx5",
	  "The adapter: mlx5_0, a ConnectX-6, or vb0, which the mlx5dv calls refuse.",
	  FIELD(model) },
	{ "devices", "VERBATIM_DEVICES", &devices_type, "N", "1",
	  "How many adapters there are, up to 32: mlx5_0, mlx5_1 and so on.", FIELD(devices) },
	{ "ports", "VERBATIM_PORTS", &ports_type, "1|2", "1", "How many ports each adapter has.",
	  FIELD(ports) },
	{ "link-layer", "VERBATIM_LINK_LAYER", &choice_type, "infiniband|ethernet", "infiniband",
	  "InfiniBand takes LIDs and GIDs. Ethernet is RoCE, and wants a GRH in every address.",
	  FIELD(link_layer) },
	{ "address", "VERBATIM_ADDRESS", &address_type, "IP", NULL,
	  "Reach other hosts by RoCE v2, on UDP port 4791 of this address. Implies Ethernet, and a "
	  "default fabric of its own.",
	  FIELD(address) },
	{ "netdev", "VERBATIM_NETDEV", &netdevs_type, "IF[,IF...]", NULL,
	  "Give each port in turn the name, the MAC address and the MTU of one of the machine's "
	  "interfaces, as DPDK needs. Frames stay within the fabric. Implies Ethernet.",
	  FIELD(netdev) },
	{ "explain", "VERBATIM_EXPLAIN", &switch_type, NULL, NULL,
	  "Say on stderr why each refused call was refused.", FIELD(explain) },
	{ "quiet", "VERBATIM_QUIET", &switch_type, NULL, NULL, "Do not explain error completions.",
	  FIELD(quiet) },
	{ "fault", "VERBATIM_FAULT", &faults_type, "KIND:KEY=VALUE,...", NULL,
	  "Fail on purpose, as in drop:rate=2%. May be repeated. See verbatim faults.",
	  FIELD(faults) },
	{ "seed", "VERBATIM_SEED", &number_type, "N", "1",
	  "The same seed and the same requests give the same faults.", FIELD(seed) },
	{ "capture", "VERBATIM_CAPTURE", &path_type, "FILE", NULL,
	  "Write the packets to a pcapng file, as RoCE v2. %p stands for the process id.",
	  FIELD(capture) },
	{ "capture-snap", "VERBATIM_CAPTURE_SNAP", &size_type, "SIZE", "0",
	  "Keep only so much of each packet; 0 keeps all.", FIELD(capture_snap) },
	{ "capture-limit", "VERBATIM_CAPTURE_LIMIT", &size_type, "SIZE", "1GiB",
	  "End a capture when its file has this size; 0 sets no limit.", FIELD(capture_limit) },
	{ "check", "VERBATIM_CHECK", &switch_type, NULL, NULL,
	  "Report misuse of verbs that a card forgives until the timing changes. After an error, an "
	  "exit status of 0 becomes 66.",
	  FIELD(check) },
	{ "no-direct", "VERBATIM_NO_DIRECT", &switch_type, NULL, NULL,
	  "Never call process_vm_readv or process_vm_writev, for sandboxes that punish the attempt.",
	  FIELD(no_direct) },
	{ "no-fast-path", "VERBATIM_NO_FAST_PATH", &switch_type, NULL, NULL,
	  "Send even the commonest messages through the whole transport, to rule out a fault of the short cut.",
	  FIELD(no_fast_path) },
	{ "no-pinning", "VERBATIM_NO_PINNING", &switch_type, NULL, NULL,
	  "Leave the C library's code alone, for sandboxes that punish a change to it. A region then follows its addresses, as on no card.",
	  FIELD(no_pinning) },
	{ "no-traps", "VERBATIM_NO_TRAPS", &switch_type, NULL, NULL,
	  "Watch mlx5 doorbells on a timer, for programs that take SIGSEGV behind the C library's back.",
	  FIELD(no_traps) },
	{ "ucx-direct", "VERBATIM_UCX_DIRECT", &switch_type, NULL, NULL,
	  "Show Mellanox's PCI vendor id, by which UCX picks its mlx5 transports.",
	  FIELD(ucx_direct) },
	{ 0 },
};

static int parse_into(struct vb_settings *into, const struct vb_option *option, const char *text,
		      struct vb_reason *why)
{
	return option->type->parse(option, text, (char *)into + option->offset, why);
}

int vb_option_check(const struct vb_option *option, const char *text, struct vb_reason *why)
{
	struct vb_settings scratch = { 0 };

	return parse_into(&scratch, option, text, why);
}

static struct vb_settings settings;
static struct vb_reason first_error;

static void read_variable(const struct vb_option *option)
{
	/* Values are copied here, since the program may change or overwrite its environment. */
	static char copies[16384];
	static size_t used;
	const char *value = getenv(option->variable);
	struct vb_reason why;

	if (!value || !*value)
		return;
	settings.sm_is_given |= option->offset == FIELD(sm);
	if (option->offset == FIELD(host))
		value = vb_follow_hops(value);
	if (strlen(value) >= sizeof(copies) - used) {
		vb_reason_set(&why, "it is too long");
	} else {
		char *copy = memcpy(copies + used, value, strlen(value) + 1);

		used += strlen(copy) + 1;
		if (!parse_into(&settings, option, copy, &why))
			return;
	}
	if (!settings.error) {
		vb_reason_set(&first_error, "bad %s '%.64s': %s", option->variable, value,
			      why.text);
		settings.error = first_error.text;
	}
}

static void require_ethernet(const char *conflict)
{
	const char *link_layer = getenv("VERBATIM_LINK_LAYER");

	if (link_layer && *link_layer && settings.link_layer != VB_LINK_ETHERNET && !settings.error)
		settings.error = conflict;
	settings.link_layer = VB_LINK_ETHERNET;
}

static const char *conflict_of_cluster(void)
{
	if (settings.topology && settings.hosts)
		return "--topology and --hosts each describe the whole cluster; drop one";
	if (settings.address && (settings.topology || settings.hosts))
		return "--address leads to other machines, and a cluster lies on this one; drop one";
	if (settings.address && settings.netdev)
		return "with --address the port has that address's interface; drop --netdev";
	if (settings.address && settings.sm == VB_SM_EXTERNAL)
		return "--address is RoCE, which has no subnet manager; drop --sm";
	return NULL;
}

static void read_environment(void)
{
	struct vb_reason why;

	for (const struct vb_option *option = vb_options; option->flag; option++) {
		if (option->fallback)
			parse_into(&settings, option, option->fallback, &why);
		read_variable(option);
	}
	if (settings.address)
		require_ethernet(
			"--address is RoCE, which --link-layer infiniband rules out; drop one");
	if (settings.netdev)
		require_ethernet(
			"--netdev is for Ethernet, which --link-layer infiniband rules out; drop one");
	settings.error = settings.error ?: conflict_of_cluster();
}

const struct vb_settings *vb_settings(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_environment);
	return &settings;
}
