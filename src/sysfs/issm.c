// SPDX-License-Identifier: BSD-2-Clause
/* What opening /dev/infiniband/issmN does. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "fabric/issm.h"
#include "mad/agent.h"
#include "sysfs/tree.h"

unsigned int vb_mad_node_number(vb_port_t wanted)
{
	unsigned int number = 0;

	vb_for_each_port(port, vb_cluster()->host)
		number += port < wanted;
	return number;
}

static int hold(int fd, vb_port_t port)
{
	const bool waits = !(fcntl(fd, F_GETFL) & O_NONBLOCK);
	const int held = vb_mad_start() ?: vb_issm_open(vb_port_end(port), waits);

	if (held == -EAGAIN)
		return vb_refuse(EAGAIN, "%s has a subnet manager already",
				 vb_port_name(port).text);
	if (held < 0)
		return vb_refuse(-held, "cannot mark %s: %s", vb_port_name(port).text,
				 strerror(-held));
	dup3(held, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
	close(held);
	vb_mad_announce_sm(port);
	return 0;
}

int vb_sysfs_become_sm(int fd, unsigned int number)
{
	VB_CALL_NAMED("open");

	vb_for_each_port(port, vb_cluster()->host)
		if (!number--)
			return vb_port_is_ethernet(port) ? 0 : hold(fd, port);
	return 0;
}
