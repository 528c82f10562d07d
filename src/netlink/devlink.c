// SPDX-License-Identifier: BSD-2-Clause
/* What `devlink dev` asks of mlx5_core: its functions, enable_roce, and the e-switch's mode. */
#include <errno.h>
#include <linux/devlink.h>
#include <linux/genetlink.h>
#include <string.h>

#include "netlink/message.h"

enum {
	PARAM_TYPE_FLAG = 6 /* NLA_FLAG, which only the kernel's headers have */
};

static const char roce_parameter[] = "enable_roce";

static uint8_t command_of(const struct nlmsghdr *request)
{
	return ((const struct genlmsghdr *)NLMSG_DATA(request))->cmd;
}

static bool request_names(const struct nlmsghdr *request, int type, const char *name)
{
	size_t length;
	const void *value = request_find(request, GENL_HDRLEN, type, &length);

	return value && length == strlen(name) + 1 && !memcmp(value, name, length);
}

bool is_devlink_request(const struct nlmsghdr *request)
{
	return request->nlmsg_len >= NLMSG_LENGTH(GENL_HDRLEN) &&
	       (request->nlmsg_type == VB_DEVLINK_FAMILY ||
		(request->nlmsg_type == GENL_ID_CTRL && command_of(request) == CTRL_CMD_GETFAMILY &&
		 request_names(request, CTRL_ATTR_FAMILY_NAME, DEVLINK_GENL_NAME)));
}

static void begin(struct exchange *exchange, uint8_t command)
{
	reply_begin(exchange);
	reply_append(exchange, &(struct genlmsghdr){ .cmd = command, .version = 1 }, GENL_HDRLEN);
}

static void describe_family(struct exchange *exchange)
{
	begin(exchange, CTRL_CMD_NEWFAMILY);
	put_string(exchange, CTRL_ATTR_FAMILY_NAME, DEVLINK_GENL_NAME);
	put_u16(exchange, CTRL_ATTR_FAMILY_ID, VB_DEVLINK_FAMILY);
	put_u32(exchange, CTRL_ATTR_VERSION, DEVLINK_GENL_VERSION);
	put_u32(exchange, CTRL_ATTR_MAXATTR, DEVLINK_ATTR_MAX);
	reply_end(exchange);
}

static int describe_parameter(struct exchange *exchange, const struct vb_adapter *adapter)
{
	struct nlattr *parameter, *values, *value;

	(void)adapter;
	if (!exchange->dump &&
	    !request_names(exchange->request, DEVLINK_ATTR_PARAM_NAME, roce_parameter))
		return -EINVAL;
	parameter = nest_begin(exchange, DEVLINK_ATTR_PARAM);
	put_string(exchange, DEVLINK_ATTR_PARAM_NAME, roce_parameter);
	put_flag(exchange, DEVLINK_ATTR_PARAM_GENERIC);
	put_u8(exchange, DEVLINK_ATTR_PARAM_TYPE, PARAM_TYPE_FLAG);
	values = nest_begin(exchange, DEVLINK_ATTR_PARAM_VALUES_LIST);
	value = nest_begin(exchange, DEVLINK_ATTR_PARAM_VALUE);
	put_u8(exchange, DEVLINK_ATTR_PARAM_VALUE_CMODE, DEVLINK_PARAM_CMODE_DRIVERINIT);
	put_flag(exchange, DEVLINK_ATTR_PARAM_VALUE_DATA);
	nest_end(exchange, value);
	nest_end(exchange, values);
	nest_end(exchange, parameter);
	return 0;
}

static int describe_eswitch(struct exchange *exchange, const struct vb_adapter *adapter)
{
	put_u16(exchange, DEVLINK_ATTR_ESWITCH_MODE, DEVLINK_ESWITCH_MODE_LEGACY);
	return adapter->ethernet ? 0 : -EOPNOTSUPP;
}

static const struct {
	uint8_t request, reply;
	int (*describe)(struct exchange *exchange, const struct vb_adapter *adapter);
} commands[] = {
	{ DEVLINK_CMD_GET, DEVLINK_CMD_NEW, NULL },
	{ DEVLINK_CMD_PARAM_GET, DEVLINK_CMD_PARAM_GET, describe_parameter },
	{ DEVLINK_CMD_ESWITCH_GET, DEVLINK_CMD_ESWITCH_GET, describe_eswitch },
};

int answer_devlink(struct exchange *exchange)
{
	const struct nlmsghdr *request = exchange->request;
	struct vb_adapter *adapters[VB_MAX_ADAPTERS];
	const unsigned int count = vb_adapters_list(adapters);
	int error = exchange->dump ? 0 : -ENODEV;
	size_t row = 0;

	if (request->nlmsg_type == GENL_ID_CTRL) {
		describe_family(exchange);
		return 0;
	}
	while (row < ARRAY_SIZE(commands) && commands[row].request != command_of(request))
		row++;
	/* As of a driver that has no such objects. */
	if (row == ARRAY_SIZE(commands))
		return exchange->dump ? 0 : -EOPNOTSUPP;
	for (unsigned int i = 0; i < count; i++) {
		char name[sizeof(VB_PCI_NAME) + 8];

		snprintf(name, sizeof(name), VB_PCI_NAME, VB_PCI_BUS(adapters[i]->slot));
		if (!adapters[i]->model->mlx5 ||
		    (!exchange->dump && !(request_names(request, DEVLINK_ATTR_BUS_NAME, "pci") &&
					  request_names(request, DEVLINK_ATTR_DEV_NAME, name))))
			continue;
		begin(exchange, commands[row].reply);
		put_string(exchange, DEVLINK_ATTR_BUS_NAME, "pci");
		put_string(exchange, DEVLINK_ATTR_DEV_NAME, name);
		error = commands[row].describe ? commands[row].describe(exchange, adapters[i]) : 0;
		if (!error)
			reply_end(exchange);
	}
	return error;
}
