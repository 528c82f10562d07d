/* SPDX-License-Identifier: BSD-2-Clause */
/* The numbers by which the device schedules its work. `make bench` shows what a change does. */
#ifndef VB_DEVICE_SCHED_TUNING_H
#define VB_DEVICE_SCHED_TUNING_H

#include "util/clock.h"

/* progress.c */
enum {
	UNARMED_POLLS = 32, /* in a row: a program that waits for events makes fewer between two */
	MAX_POLLS = 2 * UNARMED_POLLS,
	TASKS_PER_TURN = 8,
	POLLS_PER_GLANCE = 64, /* at the clock */
	POLLS_PER_GLANCE_IN_CROWD = 4,
	OFFERS_PER_NAP = 8,
	SHORT_TICKS = 16,
	TURNS_PER_WAKEUP = 4, /* of a program's thread; the service thread does the rest */
	CATCH_UP_ROUNDS = 3,  /* a request, its response, and what that lets follow */
};

#define SHORT_TICK VB_MSEC
#define LONG_TICK (4 * VB_MSEC)
#define SLOWEST_POLL (50 * VB_USEC)
#define CHANCE_TO_POLL (15 * VB_USEC)
#define FIRST_NAP (5 * VB_USEC) /* beside the holder of a lock */
#define MIN_SPIN (10 * VB_USEC)
#define MAX_SPIN (100 * VB_USEC)
/* How long an idle poller keeps its core, if nobody or somebody took it at the last offer. */
#define YIELD_ALONE (100 * VB_USEC)
#define YIELD_CROWDED (3 * VB_USEC)
#define YIELD_WAS_TAKEN (5 * VB_USEC)
#define REAL_TIME_NAP (50 * VB_USEC)

/* track_record.h. The time is enough for the peer to be woken, and to answer. */
#define ANSWER_SPIN (50 * VB_USEC)
enum {
	MOST_SKIPS = 1023
};

/* sleeper.c */
enum {
	MOST_SLEEPER_FDS = 16,
	ARMINGS_PER_SPIN = 8,
	POLLS_PER_PROBE = 8 /* of the descriptors */
};

/* Of the order of the kernel's own timer slack. */
#define TOLERATED_OVERSLEEP (100 * VB_USEC)

/* crowd.c */
enum {
	SEVERAL = 4,
	WAITS_BEFORE_SLEEP = 16
};

/* Many times what it costs a thread to wake, look, and sleep again. */
#define WAKING_INTERVAL (200 * VB_USEC)
#define SHORTEST_SLEEP (20 * VB_USEC)
/*
 * Bulk data can take longer than the usual hold, but only a holder that has lost its core takes the
 * longest. For a while after one has, the usual hold is all that the others wait.
 */
#define USUAL_HOLD (20 * VB_USEC)
#define LONGEST_HOLD VB_MSEC
#define WARY_TIME (100 * VB_MSEC)

/* doorbell_poller.c */
#define SHORTEST_PAUSE (25 * VB_USEC)
#define LONGEST_PAUSE (10 * VB_MSEC)
/* A pause is this fraction of the time since the last doorbell. */
#define BACK_OFF 8
enum {
	/* Beyond the recent ones, a look takes in so many, however many there are. */
	UARS_PER_LOOK = 32,
	RECORDS_PER_LOOK = 8
};

/* mlx5/uar.c: so many doorbells, each within the gap, open a UAR for the time of the lease. */
#define STREAM_GAP (30 * VB_USEC)
#define STREAM_LEASE (4 * VB_MSEC)
enum {
	STREAM_DOORBELLS = 32
};

/* counter_flush.c */
#define COUNTER_FLUSH_DELAY (50 * VB_MSEC)

#endif
