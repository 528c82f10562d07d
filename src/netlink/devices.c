// SPDX-License-Identifier: BSD-2-Clause
/* What `rdma dev`, `rdma link` and `rdma system` ask. */
#include <errno.h>

#include "device/hca/gid_table.h"
#include "netlink/message.h"

int request_adapters(const struct exchange *exchange, struct vb_adapter *adapters[VB_MAX_ADAPTERS])
{
	const unsigned int count = vb_adapters_list(adapters);
	uint32_t index;

	if (!request_u32(exchange, RDMA_NLDEV_ATTR_DEV_INDEX, &index))
		return exchange->dump ? (int)count : -EINVAL;
	for (unsigned int i = 0; i < count; i++) {
		if (adapters[i]->index == index) {
			adapters[0] = adapters[i];
			return 1;
		}
	}
	return -EINVAL;
}

void reply_begin_about(struct exchange *exchange, const struct vb_adapter *adapter)
{
	reply_begin(exchange);
	put_u32(exchange, RDMA_NLDEV_ATTR_DEV_INDEX, adapter->index);
	put_string(exchange, RDMA_NLDEV_ATTR_DEV_NAME, adapter->name);
}

int answer_devices(struct exchange *exchange)
{
	struct vb_adapter *adapters[VB_MAX_ADAPTERS];
	const int count = request_adapters(exchange, adapters);
	struct ibv_device_attr_ex attr;

	for (int i = 0; i < count; i++) {
		vb_query_device(adapters[i], &attr);
		reply_begin_about(exchange, adapters[i]);
		put_u32(exchange, RDMA_NLDEV_ATTR_PORT_INDEX, adapters[i]->port_count);
		put_u64(exchange, RDMA_NLDEV_ATTR_CAP_FLAGS, attr.device_cap_flags_ex);
		put_string(exchange, RDMA_NLDEV_ATTR_FW_VERSION, attr.orig_attr.fw_ver);
		put_u64(exchange, RDMA_NLDEV_ATTR_NODE_GUID, be64toh(attr.orig_attr.node_guid));
		put_u64(exchange, RDMA_NLDEV_ATTR_SYS_IMAGE_GUID,
			be64toh(attr.orig_attr.sys_image_guid));
		put_u8(exchange, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, IBV_NODE_CA);
		put_string(exchange, RDMA_NLDEV_ATTR_DEV_PROTOCOL,
			   adapters[i]->ethernet ? "roce" : "ib");
		reply_end(exchange);
	}
	return count < 0 ? count : 0;
}

static void describe_port(struct exchange *exchange, const struct vb_adapter *adapter,
			  unsigned int number)
{
	const vb_port_t port = vb_adapter_port(adapter, number);
	const struct vb_netdev netdev = vb_port_netdev(port);
	struct ibv_port_attr attr;

	vb_query_port(port, &attr);
	reply_begin_about(exchange, adapter);
	put_u32(exchange, RDMA_NLDEV_ATTR_PORT_INDEX, number);
	if (adapter->ethernet) {
		put_u32(exchange, RDMA_NLDEV_ATTR_NDEV_INDEX, netdev.index);
		put_string(exchange, RDMA_NLDEV_ATTR_NDEV_NAME, netdev.name);
	} else {
		put_u64(exchange, RDMA_NLDEV_ATTR_CAP_FLAGS, attr.port_cap_flags);
		put_u64(exchange, RDMA_NLDEV_ATTR_SUBNET_PREFIX,
			be64toh(vb_port_gid(port, 0).global.subnet_prefix));
		put_u32(exchange, RDMA_NLDEV_ATTR_LID, attr.lid);
		put_u32(exchange, RDMA_NLDEV_ATTR_SM_LID, attr.sm_lid);
		put_u8(exchange, RDMA_NLDEV_ATTR_LMC, attr.lmc);
	}
	put_u8(exchange, RDMA_NLDEV_ATTR_PORT_STATE, attr.state);
	put_u8(exchange, RDMA_NLDEV_ATTR_PORT_PHYS_STATE, attr.phys_state);
	reply_end(exchange);
}

int answer_ports(struct exchange *exchange)
{
	struct vb_adapter *adapters[VB_MAX_ADAPTERS];
	const int count = request_adapters(exchange, adapters);
	uint32_t wanted = 0;

	if (count < 0)
		return count;
	if (!exchange->dump && (!request_u32(exchange, RDMA_NLDEV_ATTR_PORT_INDEX, &wanted) ||
				wanted - 1 >= adapters[0]->port_count))
		return -EINVAL;
	for (int i = 0; i < count; i++)
		for (unsigned int number = 1; number <= adapters[i]->port_count; number++)
			if (!wanted || number == wanted)
				describe_port(exchange, adapters[i], number);
	return 0;
}

int answer_system(struct exchange *exchange)
{
	reply_begin(exchange);
	put_u8(exchange, RDMA_NLDEV_SYS_ATTR_NETNS_MODE, true); /* shared */
	put_u8(exchange, NLDEV_ATTR_COPY_ON_FORK, true);
	reply_end(exchange);
	return 0;
}
