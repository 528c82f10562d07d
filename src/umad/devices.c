// SPDX-License-Identifier: BSD-2-Clause
/* Adapters and their ports, as libibumad lists and chooses them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/hca/gid_table.h"
#include "device/hca/pkey.h"
#include "sysfs/tree.h"
#include "umad/edge.h"

/* How well a port serves a program that has not said which it wants. */
enum fitness {
	UNFIT,
	NOT_DISABLED,
	LINKED,
	ACTIVE
};

struct adapters {
	struct vb_adapter *all[VB_MAX_ADAPTERS];
	unsigned int count;
};

static int by_name(const void *a, const void *b)
{
	return strcmp((*(struct vb_adapter *const *)a)->name,
		      (*(struct vb_adapter *const *)b)->name);
}

static struct adapters list_adapters(void)
{
	struct adapters adapters;

	if (vb_cluster()->error)
		vb_say("%s", vb_cluster()->error);
	adapters.count = vb_adapters_list(adapters.all);
	return adapters;
}

static enum fitness fitness_of(vb_port_t port)
{
	struct ibv_port_attr attr;

	vb_query_port(port, &attr);
	if (attr.phys_state == VB_PHYSICAL_DISABLED)
		return UNFIT;
	if (attr.phys_state != VB_PHYSICAL_LINK_UP || vb_port_is_ethernet(port))
		return NOT_DISABLED;
	return attr.state == IBV_PORT_ACTIVE ? ACTIVE : LINKED;
}

/* The first of its best, or only the one with @number. */
static enum fitness choose_port(const struct vb_adapter *adapter, int number, vb_port_t *chosen)
{
	enum fitness best = UNFIT;

	for (int each = 1; each <= (int)adapter->port_count; each++) {
		const vb_port_t port = vb_adapter_port(adapter, each);
		const enum fitness fitness = !number || (each == number && !adapter->ethernet)
						     ? fitness_of(port)
						     : UNFIT;

		if (fitness > best) {
			best = fitness;
			*chosen = port;
		}
	}
	return best;
}

int find_port(const char *name, int number, const struct vb_adapter **found, vb_port_t *chosen)
{
	const struct adapters adapters = list_adapters();

	*found = NULL;
	for (unsigned int i = 0; i < adapters.count; i++) {
		const struct vb_adapter *adapter = adapters.all[i];
		vb_port_t port = vb_adapter_port(adapter, 1);
		enum fitness fitness = ACTIVE;

		if (name && strcmp(name, adapter->name) != 0)
			continue;
		if (!name || !number)
			fitness = choose_port(adapter, number, &port);
		else if (vb_adapter_check_port(adapter, number))
			return -EINVAL;
		else
			port = vb_adapter_port(adapter, number);
		if (fitness == ACTIVE || (fitness && !*found)) {
			*found = adapter;
			*chosen = port;
		}
		if (fitness == ACTIVE)
			break;
	}
	if (*found)
		return 0;
	return vb_refuse(name && number ? EINVAL : ENODEV,
			 "%.64s is not there, or has no such port that is enabled",
			 name ?: "an adapter");
}

/* An adapter that is named need have no usable port. */
static const struct vb_adapter *find_adapter(const char *name)
{
	const struct vb_adapter *adapter;
	vb_port_t port;

	return find_port(name, !!name, &adapter, &port) ? NULL : adapter;
}

static int describe_port(const struct vb_adapter *adapter, vb_port_t port, umad_port_t *to)
{
	const union ibv_gid gid = vb_port_gid(port, VB_GID_LINK_LOCAL_V1);
	struct ibv_port_attr attr;

	vb_query_port(port, &attr);
	*to = (umad_port_t){
		.portnum = (int)vb_port_number(port),
		.base_lid = attr.lid,
		.lmc = attr.lmc,
		.sm_lid = attr.sm_lid,
		.sm_sl = attr.sm_sl,
		.state = attr.state,
		.phys_state = attr.phys_state,
		.rate = vb_end_rate(vb_port_link(port)) / 10,
		.capmask = htobe32(attr.port_cap_flags),
		.gid_prefix = gid.global.subnet_prefix,
		.port_guid = gid.global.interface_id,
		.pkeys_size = attr.pkey_tbl_len,
		.pkeys = calloc(VB_PKEYS, sizeof(*to->pkeys)),
	};
	snprintf(to->ca_name, sizeof(to->ca_name), "%s", adapter->name);
	snprintf(to->link_layer, sizeof(to->link_layer),
		 adapter->ethernet ? "Ethernet" : "InfiniBand");
	if (!to->pkeys)
		return vb_refuse(EIO, "no memory for a port's P_Keys");
	if (adapter->ethernet)
		*to->pkeys = VB_DEFAULT_PKEY;
	else
		vb_pkeys_read(vb_port_end(port), to->pkeys);
	return 0;
}

int umad_init(void)
{
	return 0;
}

int umad_done(void)
{
	return 0;
}

int umad_get_port(const char *name, int number, umad_port_t *result)
{
	VB_CALL();
	const struct vb_adapter *adapter;
	vb_port_t port;
	const int error = find_port(name, number, &adapter, &port);

	return error == -EINVAL ? -EIO : error ?: describe_port(adapter, port, result);
}

int umad_release_port(umad_port_t *port)
{
	if (!port)
		return -ENODEV;
	free(port->pkeys);
	port->pkeys = NULL;
	port->pkeys_size = 0;
	return 0;
}

int umad_get_ca(const char *name, umad_ca_t *ca)
{
	VB_CALL();
	const struct vb_adapter *adapter = find_adapter(name);
	int error = 0;

	if (!adapter)
		return name ? -ENOENT : -ENODEV;
	*ca = (umad_ca_t){ .node_type = IBV_NODE_CA,
			   .numports = (int)adapter->port_count,
			   .hw_ver = "0x0",
			   .node_guid = vb_node_guid(vb_adapter_port(adapter, 1)),
			   .system_guid = vb_system_guid(vb_adapter_port(adapter, 1)) };
	snprintf(ca->ca_name, sizeof(ca->ca_name), "%s", adapter->name);
	snprintf(ca->fw_ver, sizeof(ca->fw_ver), "%s", adapter->model->firmware);
	snprintf(ca->ca_type, sizeof(ca->ca_type), "%.39s", vb_hca_type(adapter->model).text);
	for (int number = 1; number <= ca->numports && !error; number++) {
		ca->ports[number] = malloc(sizeof(*ca->ports[number]));
		error = ca->ports[number] ? describe_port(adapter, vb_adapter_port(adapter, number),
							  ca->ports[number])
					  : vb_refuse(ENOMEM, "no memory for a port");
	}
	if (error)
		umad_release_ca(ca);
	return error;
}

int umad_release_ca(umad_ca_t *ca)
{
	if (!ca)
		return -ENODEV;
	for (int number = 0; number <= ca->numports; number++) {
		umad_release_port(ca->ports[number]);
		free(ca->ports[number]);
		ca->ports[number] = NULL;
	}
	return 0;
}

/* The first is that of port 0, which only a switch has. */
int umad_get_ca_portguids(const char *name, __be64 *guids, int most)
{
	VB_CALL();
	const struct vb_adapter *adapter = find_adapter(name);

	if (!adapter)
		return name ? -1 : -ENODEV;
	if (!guids)
		return 0;
	if (most <= (int)adapter->port_count)
		return vb_refuse(ENOMEM, "%s needs room for %u GUIDs", adapter->name,
				 adapter->port_count + 1);
	guids[0] = 0;
	for (unsigned int number = 1; number <= adapter->port_count; number++)
		guids[number] = vb_port_gid(vb_adapter_port(adapter, number), VB_GID_LINK_LOCAL_V1)
					.global.interface_id;
	return (int)adapter->port_count + 1;
}

int umad_get_issm_path(const char *name, int number, char path[], int most)
{
	VB_CALL();
	const struct vb_adapter *adapter;
	vb_port_t port;
	const int error = find_port(name, number, &adapter, &port);

	if (!error)
		snprintf(path, most, "/dev/infiniband/" VB_ISSM_NAME, vb_mad_node_number(port));
	return error;
}

int umad_get_cas_names(char names[][UMAD_CA_NAME_LEN], int most)
{
	struct adapters adapters = list_adapters();
	int count = 0;

	qsort((void *)adapters.all, adapters.count, sizeof(void *), by_name);
	for (; count < most && count < (int)adapters.count; count++)
		snprintf(names[count], UMAD_CA_NAME_LEN, "%s", adapters.all[count]->name);
	return count;
}

struct umad_device_node *umad_get_ca_device_list(void)
{
	const struct adapters adapters = list_adapters();
	struct umad_device_node *head = NULL;

	for (unsigned int i = adapters.count; i--;) {
		struct umad_device_node *node = malloc(sizeof(*node));

		if (!node) {
			umad_free_ca_device_list(head);
			errno = ENOMEM;
			return NULL;
		}
		*node = (struct umad_device_node){ head, adapters.all[i]->name };
		head = node;
	}
	errno = 0;
	return head;
}

void umad_free_ca_device_list(struct umad_device_node *head)
{
	for (struct umad_device_node *next; head; head = next) {
		next = head->next;
		free(head);
	}
}

int umad_sort_ca_device_list(struct umad_device_node **head, size_t size)
{
	struct umad_device_node *sorted = NULL;
	size_t count = 0;

	for (const struct umad_device_node *node = *head; node; node = node->next)
		count++;
	if (size == 1)
		return 0;
	if (size && size != count)
		return EINVAL;
	while (*head) {
		struct umad_device_node *node = *head, **place = &sorted;

		while (*place && strcmp((*place)->ca_name, node->ca_name) <= 0)
			place = &(*place)->next;
		*head = node->next;
		node->next = *place;
		*place = node;
	}
	*head = sorted;
	return 0;
}

/* Only an adapter with several planes has another device for its SMPs. */
static struct ca_pair pair_of(const char *name, unsigned int number)
{
	struct ca_pair pair = { .smi_preferred_port = number, .gsi_preferred_port = number };

	snprintf(pair.smi_name, sizeof(pair.smi_name), "%.19s", name);
	memcpy(pair.gsi_name, pair.smi_name, sizeof(pair.gsi_name));
	return pair;
}

int umad_get_smi_gsi_pairs(struct umad_ca_pair *pairs, size_t most)
{
	char names[VB_MAX_ADAPTERS][UMAD_CA_NAME_LEN];
	const int count = umad_get_cas_names(names, (int)vb_min(most, VB_MAX_ADAPTERS));

	for (size_t i = 0; i < most; i++)
		((struct ca_pair *)pairs)[i] = pair_of((int)i < count ? names[i] : "", 0);
	return count;
}

/* The first that is up; or one that is named in full, as it is. */
static unsigned int preferred_port(const struct vb_adapter *adapter, bool is_named,
				   unsigned int number)
{
	if (number > adapter->port_count)
		return 0;
	if (adapter->port_count == 1)
		number = 1;
	if (number)
		return is_named || !vb_port_is_down(vb_adapter_port(adapter, number)) ? number : 0;
	for (number = 1; number <= adapter->port_count; number++)
		if (!vb_port_is_down(vb_adapter_port(adapter, number)))
			return number;
	return 0;
}

int umad_get_smi_gsi_pair_by_ca_name(const char *name, uint8_t number, struct umad_ca_pair *pair,
				     unsigned int enforce_smi)
{
	VB_CALL();
	struct adapters adapters = list_adapters();

	(void)enforce_smi;
	if (!pair)
		return -1;
	qsort((void *)adapters.all, adapters.count, sizeof(void *), by_name);
	for (unsigned int i = 0; i < adapters.count; i++) {
		const struct vb_adapter *adapter = adapters.all[i];
		const unsigned int port = !name || !strcmp(name, adapter->name)
						  ? preferred_port(adapter, name, number)
						  : 0;

		*(struct ca_pair *)pair = pair_of(port ? adapter->name : "", port);
		if (port)
			return 0;
	}
	errno = ENODEV;
	return vb_refuse(ENODEV, "%.64s is not there, or has no such port that is up",
			 name ?: "an adapter");
}
