/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The adapters of this process. They differ in identity alone: rings, the service thread, keys
 * and QP numbers are one for all. None of this needs the device to be started.
 */
#ifndef VB_DEVICE_HCA_ADAPTER_H
#define VB_DEVICE_HCA_ADAPTER_H

#include "device/hca/model.h"
#include "device/hca/port.h"

/* The vb_adapter::index of what belongs to none. */
#define VB_NO_ADAPTER UINT32_MAX

/* From plugging to unplugging. Its memory lasts as long as the process. */
/* The adapters' PCI domain, which no machine has. It spells "vb". Each is behind a bridge. */
#define VB_PCI_DOMAIN "7662"
#define VB_PCI_NAME VB_PCI_DOMAIN ":%02x:00.0"
#define VB_PCI_BUS(slot) (2 * (slot) + 1)

struct vb_adapter {
	const struct vb_model_info *model;
	char name[16];
	uint32_t index; /* see vb_adapter_index() */
	unsigned int slot, port_count;
	bool ethernet;
	_Atomic unsigned int contexts;
	_Atomic bool removed;
	bool mourned;		  /* hca/cabling.c has told of its removal */
	struct vb_adapter *older; /* made before it, in whichever slot */
};

/* Fills in those that are plugged in now, by slot, and returns their number. */
unsigned int vb_adapters_list(struct vb_adapter *adapters[VB_MAX_ADAPTERS]);
/* The head of the list of all that there have been. */
struct vb_adapter *adapters_newest(void);
/* For a started device: the adapter that has @port, if it is this process's and plugged in. */
struct vb_adapter *vb_adapter_of(vb_port_t port);

/* Both return 0 or an explained negative errno: -EIO once it is unplugged, and -EINVAL. */
int vb_adapter_admit(const struct vb_adapter *adapter);
int vb_adapter_check_port(const struct vb_adapter *adapter, uint32_t number);

static inline vb_port_t vb_adapter_port(const struct vb_adapter *adapter, unsigned int number)
{
	return vb_own_port(adapter->slot, number);
}

/* Names the latest adapter of a slot throughout its host. As in Linux, the next gets another. */
static inline uint32_t vb_adapter_index(unsigned int number, const struct vb_slot *slot)
{
	return slot->changes / 2 * VB_MAX_ADAPTERS + number;
}

static inline unsigned int vb_index_slot(uint32_t index)
{
	return index % VB_MAX_ADAPTERS;
}

#endif
