// SPDX-License-Identifier: BSD-2-Clause
/*
 * A port's files that change. The tree is shared and never written again, so a program that opens
 * one of them is given a file in memory with the present value.
 */
#include "sysfs/live_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/device.h"
#include "device/hca/gid_table.h"
#include "device/hca/pkey.h"
#include "sysfs/layout.h"
#include "util/descriptor.h"

/* Each writes the file's line into @text, and returns false if reading it is to fail. */
typedef bool reader(vb_port_t port, const char *name, char text[SYSFS_TEXT_SIZE]);

static bool read_state(vb_port_t port, const char *name, char text[SYSFS_TEXT_SIZE])
{
	static const char *const physical[] = { [2] = "Polling", [3] = "Disabled", [5] = "LinkUp" };
	static const char *const logical[] = { "NOP", "DOWN", "INIT", "ARMED", "ACTIVE" };
	struct ibv_port_attr attr;

	vb_query_port(port, &attr);
	if (*name == 'p')
		return sprintf(text, "%d: %s\n", attr.phys_state, physical[attr.phys_state]);
	return sprintf(text, "%d: %s\n", attr.state, logical[attr.state]);
}

static bool read_subnet(vb_port_t port, const char *name, char text[SYSFS_TEXT_SIZE])
{
	struct ibv_port_attr attr;

	vb_query_port(port, &attr);
	if (!strcmp(name, "cap_mask"))
		return sprintf(text, "0x%08x\n", attr.port_cap_flags);
	if (!strcmp(name, "lid") || !strcmp(name, "sm_lid"))
		return sprintf(text, "0x%x\n", *name == 'l' ? attr.lid : attr.sm_lid);
	return sprintf(text, "%d\n", *name == 'l' ? attr.lmc : attr.sm_sl);
}

static bool find_gid(vb_port_t port, const char *name, struct ibv_gid_entry *entry)
{
	return !vb_query_gid(port, strtoul(strrchr(name, '/') + 1, NULL, 10), entry);
}

static bool read_gid(vb_port_t port, const char *name, char text[SYSFS_TEXT_SIZE])
{
	struct ibv_gid_entry entry;

	find_gid(port, name, &entry);
	return sprintf(text, "%s\n", sysfs_identifier(&entry.gid, sizeof(entry.gid)).text);
}

static bool read_gid_type(vb_port_t port, const char *name, char text[SYSFS_TEXT_SIZE])
{
	struct ibv_gid_entry entry;

	return find_gid(port, name, &entry) &&
	       sprintf(text, "%s\n", sysfs_gid_type((int)entry.gid_type));
}

static bool read_gid_netdev(vb_port_t port, const char *name, char text[SYSFS_TEXT_SIZE])
{
	struct ibv_gid_entry entry;

	return find_gid(port, name, &entry) && entry.ndev_ifindex &&
	       sprintf(text, "%s\n", vb_port_netdev(port).name);
}

static bool read_pkey(vb_port_t port, const char *name, char text[SYSFS_TEXT_SIZE])
{
	return sprintf(text, "0x%04x\n",
		       vb_port_pkey(port, strtoul(strrchr(name, '/') + 1, NULL, 10)));
}

static bool read_counter(vb_port_t port, const char *name, char text[SYSFS_TEXT_SIZE])
{
	const struct counter_file *file = counter_files;
	uint64_t of_device[VB_COUNTER_COUNT], of_link[VB_LINK_COUNTERS], value = 0;

	while (strcmp(file->name, strrchr(name, '/') + 1) != 0)
		if (++file == counter_files + ARRAY_SIZE(counter_files))
			return false;
	vb_device_update_counters();
	if (vb_counters_read(port, of_device, NULL))
		return false;
	if (file->kind == OF_DEVICE)
		value = of_device[file->counter];
	if (file->kind == OF_LINK) {
		vb_link_counters_read(vb_port_end(port), of_link);
		value = vb_link_counter_shown(file->counter, of_link[file->counter]);
	}
	return sprintf(text, "%" PRIu64 "\n", value);
}

static const struct {
	const char *prefix; /* within the port's directory */
	reader *read;
} readers[] = {
	{ "state", read_state },
	{ "phys_state", read_state },
	{ "cap_mask", read_subnet },
	{ "lid", read_subnet },
	{ "sm_", read_subnet },
	{ "gids/", read_gid },
	{ "gid_attrs/types/", read_gid_type },
	{ "gid_attrs/ndevs/", read_gid_netdev },
	{ "pkeys/", read_pkey },
	{ "counters/", read_counter },
	{ "hw_counters/", read_counter },
};

/* From ".../mlx5_1/ports/2/NAME" returns NAME, or NULL if that is none of our ports. */
static const char *find_port(const char *path, vb_port_t *found)
{
	vb_for_each_port(port, vb_cluster()->host) {
		char directory[SYSFS_TEXT_SIZE];
		const char *at;

		snprintf(directory, sizeof(directory), "/infiniband/%s/ports/%u/",
			 vb_adapter_name(port, vb_settings()->model).text, vb_port_number(port));
		at = strstr(path, directory);
		*found = port;
		if (at)
			return at + strlen(directory);
	}
	return NULL;
}

static int file_with(const char *text)
{
	int fd = memfd_create("verbatim-sysfs", MFD_CLOEXEC);

	if (fd >= 0 && (vb_file_write(fd, text, strlen(text)) || lseek(fd, 0, SEEK_SET)))
		vb_fd_close(&fd);
	return fd;
}

bool sysfs_read_live(const char *path, char text[SYSFS_TEXT_SIZE])
{
	vb_port_t port;
	const char *name = find_port(path, &port);

	for (size_t i = 0; name && i < ARRAY_SIZE(readers); i++) {
		if (strncmp(name, readers[i].prefix, strlen(readers[i].prefix)) != 0)
			continue;
		if (!readers[i].read(port, name, text))
			*text = '\0';
		return true;
	}
	return false;
}

void vb_sysfs_bring_to_life(int fd, const char *path)
{
	char text[SYSFS_TEXT_SIZE];
	int stand_in;

	if (!sysfs_read_live(path, text))
		return;
	/* Reading an epoll descriptor gives EINVAL, as Linux does for an empty slot. */
	stand_in = *text ? file_with(text) : epoll_create1(EPOLL_CLOEXEC);
	if (stand_in >= 0)
		dup3(stand_in, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
	vb_fd_close(&stand_in);
}
