/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Peers: further processes that run the rest of the same test function. An assertion that fails
 * in one fails the test. At the end of the function all wait for each other, then clean up.
 */
#ifndef TESTS_SUPPORT_PEER_H
#define TESTS_SUPPORT_PEER_H

#include <sys/types.h>

#include "runner.h"

#define MAX_RANKS 8

/* Call once, before the device is opened: TSan cannot start threads after a threaded fork. */
void start_peers(int count);
#define start_peer() start_peers(1)

/* Starts peers, and puts rank N on node N + 1. */
void start_nodes(int count);
/* The same for two, in a new cluster of two that have a leaf each. */
void start_two_nodes(int devices);

/*
 * The address of host 0 or 1 of a test. With TEST_APART in the environment, start_peers() makes
 * rank 0 the first host and all its peers the second, so that they talk by RoCE. With
 * TEST_CLUSTER, it puts rank N on a cluster's node N + 2.
 */
const char *loopback_address(pid_t test, unsigned int host);

/* 0 in the test's own process, 1 and up in its peers. */
int my_rank(void);
#define is_peer() (my_rank() != 0)

/* Chooses the partner of all calls below. At first it is 1 for rank 0, and 0 for the others. */
void talk_to(int rank);

void tell_bytes(const void *data, size_t size);
void hear_bytes(void *data, size_t size);
void meet_partner(void);
void meet_all_ranks(void);

#define tell(variable) HERE(tell_bytes(&(variable), sizeof(variable)))
#define hear(variable) HERE(hear_bytes(&(variable), sizeof(variable)))
/* Replaces the variable by the partner's. */
#define exchange(variable) (tell(variable), hear(variable))
#define barrier() HERE(meet_partner())
#define barrier_of_all() HERE(meet_all_ranks())

/* For rank 0 only. Each returns once it has taken effect on all of the partner's threads. */
pid_t peer_pid(void);
void stop_peer(void);
void continue_peer(void);
void kill_peer(void);
/* For a partner that leaves by itself, with exit(0) or _exit(0). */
void await_peer_exit(void);

/* For the runner. */
void peers_finish(void);
void peers_reap(void);

#endif
