/* SPDX-License-Identifier: BSD-2-Clause */
/* The attributes of the subnet management agent, for its own files and for the SA's records. */
#ifndef VB_MGMT_SMA_H
#define VB_MGMT_SMA_H

#include "mgmt/attributes.h"
#include "mgmt/mad.h"
#include "mgmt/node.h"

struct sma_request {
	struct vb_router *router;
	uint32_t port;		 /* the endport that it has come to */
	unsigned int local_port; /* the number of the one that it has entered by */
	uint32_t modifier;
	uint64_t m_key;
};

/* Both return a status. A reader is given zeros. */
typedef uint16_t sma_reader(const struct sma_request *request, uint8_t data[UMAD_LEN_SMP_DATA]);
typedef uint16_t sma_writer(const struct sma_request *request,
			    const uint8_t data[UMAD_LEN_SMP_DATA]);

/* sma.c */
uint16_t sma_read(const struct sma_request *request, uint16_t attribute,
		  uint8_t data[UMAD_LEN_SMP_DATA]);
/* For 0 or the negative errno of a write to the fabric. */
uint16_t sma_status_of(int err);

/* Explains, and yields the status of a bad attribute or modifier. */
#define sma_refuse(...) (vb_explain_refusal(NULL, __VA_ARGS__), UMAD_STATUS_INVALID_ATTR_VALUE)

/* port_info.c */
sma_reader read_port_info, read_extended_port_info;
sma_writer write_port_info, write_extended_port_info;
/* Of an endport. */
uint64_t port_m_key(uint32_t port, unsigned int *protection);

/* port_tables.c */
sma_reader read_pkeys, read_guids, read_sl_to_vl, read_vl_arbitration;
sma_writer write_pkeys, write_sl_to_vl, write_vl_arbitration;

/* switch_tables.c */
sma_reader read_switch_info, read_lft, read_mft;
sma_writer write_switch_info, write_lft, write_mft;

static inline uint32_t sma_node(const struct sma_request *request)
{
	return vb_node_with(request->port);
}

#endif
