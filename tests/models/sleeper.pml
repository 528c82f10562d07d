/*
 * SPDX-License-Identifier: BSD-2-Clause
 *
 * No packet is left unread while a thread of the program takes the service thread's place, as the
 * sleeper (device/sched/sleeper.c) or by lingering (linger.c), and then goes away for good. Memory
 * is sequentially consistent here: wake_up.pml covers the fences.
 * With -DWITHOUT_RENEWAL, -DWITHOUT_LAST_LOOK, -DWITHOUT_PASSING_ON or -DWITHOUT_ALARM the check
 * must fail.
 */
#define PACKETS 3

byte produced, consumed;	/* the ring */
byte sleep;			/* status->sleep: odd while somebody wants wake-ups */
bool service_woken;
bool sleeper_waits;		/* in its epoll set */

active proctype sender()
{
	byte seen, sleep_woken;

	do
	:: produced < PACKETS ->
		produced++;
		seen = sleep;
		if
		:: seen % 2 == 1 && seen != sleep_woken ->
			sleep_woken = seen;
			/* The doorbell: the kernel wakes one of the two. */
			d_step {
				if
				:: sleeper_waits -> sleeper_waits = false
				:: else -> service_woken = true
				fi
			}
		:: else
		fi
	:: else -> break
	od
}

inline want_wakeups(wanted)
{
	d_step { sleep = sleep + (sleep % 2 != wanted) }
}

inline take_a_packet()
{
	d_step { consumed = consumed + (consumed < produced) }
}

/* progress_want_wakeups() */
inline hand_back()
{
	want_wakeups(1);
#ifndef WITHOUT_LAST_LOOK
	if
	:: consumed < produced -> service_woken = true
	:: else
	fi
#endif
}

active proctype service_thread()
{
	do
	:: want_wakeups(0);
		take_a_packet();
		want_wakeups(1);
		if
		:: consumed < produced
		:: else ->
end:			d_step { service_woken -> service_woken = false }
		fi
	od
}

active proctype program()
{
	byte turns;

	do
	:: turns < 2 ->	/* it lingers */
		turns++;
		want_wakeups(0);
		take_a_packet();
		hand_back()
	:: turns < 2 ->	/* it sleeps, until the doorbell or anything else ends that */
		turns++;
		sleeper_waits = true;
		sleeper_waits = false;
		if
		:: true ->
#ifndef WITHOUT_RENEWAL
			want_wakeups(0);
#endif
			take_a_packet();
			hand_back()
		:: true ->	/* other threads poll, and may stop at once */
#ifndef WITHOUT_PASSING_ON
			service_woken = true
#else
			skip
#endif
		:: true ->	/* it is cancelled */
#ifndef WITHOUT_ALARM
			service_woken = true;
#endif
			break
		fi
	:: break
	od
}

active proctype check()
{
	timeout -> assert(consumed == PACKETS)
}
