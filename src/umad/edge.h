/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of libibumad share, and what rdma-core has added to it after release 44. */
#ifndef VB_UMAD_EDGE_H
#define VB_UMAD_EDGE_H

#include <errno.h>
#include <infiniband/umad.h>

#include "device/hca/adapter.h"

/* A struct umad_ca_pair, which the installed header may lack. */
struct ca_pair {
	char smi_name[UMAD_CA_NAME_LEN];
	uint32_t smi_preferred_port;
	char gsi_name[UMAD_CA_NAME_LEN];
	uint32_t gsi_preferred_port;
};

struct umad_ca_pair;

int umad_open_smi_port(const char *ca_name, int portnum);
int umad_get_smi_gsi_pairs(struct umad_ca_pair *cas, size_t max);
int umad_get_smi_gsi_pair_by_ca_name(const char *name, uint8_t portnum, struct umad_ca_pair *pair,
				     unsigned int enforce_smi);

/*
 * The port that a program means by a @name, which may be NULL, and a @number, which may be 0.
 * Returns 0, -ENODEV if none fits, or -EINVAL if it has named one in full that is not there.
 */
int find_port(const char *name, int number, const struct vb_adapter **adapter, vb_port_t *port);

/* From the first port that is opened on, a buffer's address has a P_Key index. */
extern _Atomic bool has_pkey_index;

#endif
