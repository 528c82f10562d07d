/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of faults share. */
#ifndef VB_TESTS_FAULTS_FAULTS_H
#define VB_TESTS_FAULTS_FAULTS_H

#include "support/harness.h"

/* Before the process's first RDMA call. */
static inline void set_faults(const char *faults)
{
	setenv("VERBATIM_FAULT", faults, 1);
	setenv("VERBATIM_QUIET", "1", 1);
}

/* Starts a peer, and gives each process its own faults. Either may be "". */
static inline void start_faulty_peer(const char *ours, const char *peers)
{
	start_peer();
	set_faults(is_peer() ? peers : ours);
}

/* Two endpoints of this process, each with a context of its own. */
#define local_pair(a, b, ...)                            \
	struct endpoint *a = open_endpoint(__VA_ARGS__); \
	struct endpoint *b = open_endpoint(__VA_ARGS__); \
	connect_locally(a, b)

#define TIMEOUT_4_MS 10

#endif
