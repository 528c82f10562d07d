/*
 * SPDX-License-Identifier: BSD-2-Clause
 *
 * No packet is left unread by a sleeping service thread (link/shm/wake.c, device/sched/progress.c).
 * Each side's stores wait in a buffer until it fences, or until they drain by themselves, as on
 * x86. With -DWITHOUT_SENDER_FENCE or -DWITHOUT_SLEEPER_FENCE the check must fail.
 */
#define PACKETS 3

byte produced, consumed;	/* the ring */
byte sleep;			/* status->sleep: odd while the thread wants wake-ups */
bool doorbell;

/* What each side has stored, and the other may not see yet. */
byte produced_stored, sleep_stored;

active proctype memory()
{
end:	do
	:: d_step { produced != produced_stored -> produced++ }
	:: d_step { sleep != sleep_stored -> sleep++ }
	od
}

active proctype sender()
{
	byte seen, sleep_woken;

	do
	:: produced_stored < PACKETS ->
		produced_stored++;
#ifndef WITHOUT_SENDER_FENCE
		produced == produced_stored;
#endif
		seen = sleep;
		if
		:: seen % 2 == 1 && seen != sleep_woken -> sleep_woken = seen; doorbell = true
		:: else
		fi
	:: else -> break
	od
}

inline want_wakeups(wanted)
{
	if
	:: sleep_stored % 2 != wanted -> sleep_stored++
	:: else
	fi;
#ifndef WITHOUT_SLEEPER_FENCE
	sleep == sleep_stored
#else
	skip
#endif
}

active proctype service_thread()
{
	byte ticks;

	do
	:: want_wakeups(0);
		if
		:: consumed < produced -> consumed++
		:: else
		fi;
		if
		:: ticks < 2 -> ticks++	/* the program was polling: a sleep that ends by itself */
		:: want_wakeups(1);
			if
			:: consumed < produced
			:: else ->
end:				d_step { doorbell -> doorbell = false }
			fi
		fi
	od
}

active proctype check()
{
	timeout -> assert(consumed == PACKETS)
}
