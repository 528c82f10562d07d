/*
 * SPDX-License-Identifier: BSD-2-Clause
 *
 * No direct write lands after ibv_dereg_mr() has returned, and that call returns even if the
 * visitor stays stopped (link/shm/cma.c). A thread stops anywhere but inside the system call.
 * A visitor is never shut out for good: one of the two guard pages is always open.
 * With -DWITHOUT_GUARD, -DWITHOUT_VISITOR_FENCE or -DWITHOUT_WAIT the check must fail.
 */
#define VISITS 3
#define KEYS 2

byte published = 1;	/* the key that is valid, or 0 */
byte revoked;		/* the last key whose deregistration has returned */
byte visitor;		/* ring->visitor, as the host sees it */
byte visitor_stored;
bool guard_open[2] = true;
bit page_of[VISITS + 1];	/* the guard page that each visit's mark names */
bool stopped, in_system_call;

active proctype memory()
{
end:	do
	:: d_step { visitor != visitor_stored -> visitor = visitor_stored }
	od
}

active proctype debugger()
{
	do
	:: d_step { !in_system_call && !stopped -> stopped = true; visitor = visitor_stored }
	:: stopped = false
	:: break
	od
}

active proctype requester() provided (!stopped)
{
	byte visits, key;
	bit page;

	do
	:: visits < VISITS ->
		visits++;
		page_of[visits] = page;
		visitor_stored = visits;
#ifndef WITHOUT_VISITOR_FENCE
		visitor == visitor_stored;
#endif
		key = published;
		if
		:: key != 0 ->
			in_system_call = true;
			if
			:: guard_open[page] -> assert(key > revoked)	/* the write lands */
			:: else -> page = 1 - page
			fi;
			in_system_call = false
		:: else
		fi;
		visitor_stored = 0
	:: else -> break
	od
}

active proctype host()
{
	byte key = 1, visit, barred;

	do
	:: key <= KEYS ->
		published = 0;
		visit = visitor;
		if
		:: visit != 0 && visit == barred -> goto done
		:: else
		fi;
		do
		:: visit == 0 || visitor != visit -> break
		:: visit != 0 && visitor == visit && barred != visit ->
#ifndef WITHOUT_GUARD
			guard_open[1 - page_of[visit]] = true;
			guard_open[page_of[visit]] = false;
#endif
			barred = visit
#ifndef WITHOUT_WAIT
		:: visit != 0 && barred == visit && stopped -> goto done
#else
		:: visit != 0 && barred == visit -> goto done
#endif
		od;
done:		assert(guard_open[0] || guard_open[1]);
		revoked = key;
		key++;
		published = key
	:: else -> break
	od
}

active proctype check()
{
	timeout -> assert(revoked == KEYS)
}
