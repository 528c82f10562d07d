// SPDX-License-Identifier: BSD-2-Clause
/* A port's P_Key table. */
#include "device/hca/pkey.h"

#include <errno.h>

uint16_t vb_port_pkey(vb_port_t port, unsigned int index)
{
	const uint32_t end = vb_port_end(port);

	if (vb_port_is_ethernet(port) || end == VB_NONE || index >= VB_PKEYS)
		return vb_default_pkey_at(index);
	return vb_pkey_at(end, index);
}

int vb_port_find_pkey(vb_port_t port, uint16_t pkey)
{
	for (unsigned int index = 0; index < vb_pkey_table_length(port); index++)
		if (vb_port_pkey(port, index) == pkey)
			return (int)index;
	return -ENOENT;
}
