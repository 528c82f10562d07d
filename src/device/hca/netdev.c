// SPDX-License-Identifier: BSD-2-Clause
/* The machine's interfaces that --netdev ties to ports. */
#include "device/hca/netdev.h"

#include <net/ethernet.h>
#include <net/if_arp.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "device/hca/model.h"
#include "fabric/cluster.h"
#include "util/descriptor.h"

enum {
	TAG_BYTES = 4
};

static struct vb_tied_netdev netdevs[VB_HOST_PORTS];

static bool ask(const char *name, unsigned long question, struct ifreq *request)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool answered;

	*request = (struct ifreq){ 0 };
	memcpy(request->ifr_name, name, IF_NAMESIZE);
	answered = fd >= 0 && !ioctl(fd, question, request);
	vb_fd_close(&fd);
	return answered;
}

static bool describe(struct vb_tied_netdev *netdev, struct vb_reason *why)
{
	struct ifreq index, address, mtu;

	if (!ask(netdev->name, SIOCGIFINDEX, &index) ||
	    !ask(netdev->name, SIOCGIFHWADDR, &address) || !ask(netdev->name, SIOCGIFMTU, &mtu))
		return vb_because(why, "--netdev %s: %m", netdev->name);
	if (address.ifr_hwaddr.sa_family != ARPHRD_ETHER)
		return vb_because(why, "--netdev %s: that is no Ethernet interface", netdev->name);
	netdev->index = index.ifr_ifindex;
	memcpy(netdev->mac, address.ifr_hwaddr.sa_data, sizeof(netdev->mac));
	vb_store(&netdev->mtu, mtu.ifr_mtu);
	return true;
}

static struct vb_reason complaint;

static void read_all(void)
{
	const char *names = vb_settings()->netdev;

	vb_for_each_port(port, vb_cluster()->host) {
		struct vb_tied_netdev *netdev = &netdevs[vb_port_index(port)];
		const size_t length = strcspn(names, ",");

		if (!length)
			break;
		memcpy(netdev->name, names, length);
		names += length + (names[length] == ',');
		if (!describe(netdev, &complaint))
			return;
	}
	if (*names)
		vb_reason_set(&complaint, "--netdev has no port left for %.64s; see --devices",
			      names);
}

static void read_once(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_all);
}

const char *vb_netdevs_error(void)
{
	if (vb_settings()->netdev)
		read_once();
	return *complaint.text ? complaint.text : NULL;
}

const struct vb_tied_netdev *vb_tied_netdev(vb_port_t port)
{
	if (likely(!vb_settings()->netdev) || vb_port_host(port) != vb_cluster()->host)
		return NULL;
	read_once();
	return netdevs[vb_port_index(port)].index ? &netdevs[vb_port_index(port)] : NULL;
}

void netdev_review(vb_port_t port)
{
	struct ifreq mtu;

	if (vb_tied_netdev(port) && ask(netdevs[vb_port_index(port)].name, SIOCGIFMTU, &mtu))
		vb_store(&netdevs[vb_port_index(port)].mtu, mtu.ifr_mtu);
}

uint32_t vb_port_frame_bytes(vb_port_t port)
{
	const uint32_t mtu = vb_load(&netdevs[vb_port_index(port)].mtu);

	return mtu ? vb_min(mtu + ETH_HLEN + TAG_BYTES, VB_MAX_FRAME) : VB_MAX_FRAME;
}
