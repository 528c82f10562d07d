/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The way by which `verbatim ssh` has come to a host. Some launchers, as MPICH's, copy their own
 * environment over that of the processes they start elsewhere, VERBATIM_HOST included. So each hop
 * is also noted in a variable that the launcher does not have: VERBATIM_HOP_1="FROM TO", and so on.
 */
#ifndef VB_UTIL_HOPS_H
#define VB_UTIL_HOPS_H

struct vb_hop_variable {
	char name[sizeof("VERBATIM_HOP_4294967295")];
};

/* They count from 1, without gaps. */
struct vb_hop_variable vb_hop_variable(unsigned int number);
unsigned int vb_hop_count(void);
/* Where the hops lead from @host: a part of the environment, or @host itself. */
const char *vb_follow_hops(const char *host);

#endif
