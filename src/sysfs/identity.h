/* SPDX-License-Identifier: BSD-2-Clause */
/* What tells a cluster's hosts apart, where they would be the same machine, and their names. */
#ifndef VB_SYSFS_IDENTITY_H
#define VB_SYSFS_IDENTITY_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdlib.h>

/* Calls nothing of ours, so it neither fixes the settings nor upsets a starting sanitizer. */
static inline bool may_be_in_cluster(void)
{
	return getenv("VERBATIM_HOST") || getenv("VERBATIM_HOSTS") || getenv("VERBATIM_TOPOLOGY");
}

/* The names last as long as the process. Each gives NULL if no host of a cluster is meant. */
const char *vb_host_own_name(void);
/* The host's whole name. A port's address counts as its host's. */
const char *vb_host_resolve(const char *name, struct in_addr *address);
const char *vb_host_resolve_address(struct in_addr address);

#endif
