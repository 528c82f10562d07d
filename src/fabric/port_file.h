/* SPDX-License-Identifier: BSD-2-Clause */
/* The file that holds the fabric's slots and counters. Anyone may read it, and members map it. */
#ifndef VB_FABRIC_PORT_FILE_H
#define VB_FABRIC_PORT_FILE_H

#include "fabric/counters.h"
#include "fabric/slots.h"
#include "util/barrier.h"

/* As struct vb_slot. */
struct shared_slot {
	_Atomic uint32_t changes;
	_Atomic uint8_t kind, ports;
	_Atomic uint64_t cables[VB_MAX_PORTS];
};

struct port_file {
	struct shared_slot slots[VB_MAX_ADAPTERS];
	struct {
		VB_CACHE_ALIGNED _Atomic uint64_t values[VB_COUNTER_COUNT];
	} counters[VB_FABRIC_PORTS];
};

/* NULL until the first mapping. From then on it stays readable, so readers need no lock. */
extern struct port_file *port_file;

/* Makes the file in the fabric's directory @dir, if need be. Returns 0 or negative errno. */
int port_file_map(int dir);
void port_file_unmap(void);
bool port_file_is_mapped(void);
/* Without a mapping. What the file lacks reads as zeros. Returns 0 or negative errno. */
int port_file_read(void *to, size_t offset, size_t length, struct vb_reason *why);

#endif
