/*
 * SPDX-License-Identifier: BSD-2-Clause
 *
 * When vb_loan_fetch() returns, the half that it offered has been copied, and nothing is copied
 * afterwards, even if the lender stays stopped (link/shm/loan.c). Barring a visitor is one step
 * here: guard_page.pml covers it.
 * With -DWITHOUT_SERIAL, -DWITHOUT_BARRING or -DWITHOUT_EARLY_MARK the check must fail.
 */
#define OFFERS 3

mtype = { CLOSED, OPEN, TAKEN, DONE };

mtype phase = CLOSED;
byte serial;		/* these two are one word */
byte target;		/* of the offer: its serial number stands for the address */
bool copied[OFFERS + 1];
byte returned;		/* the last offer whose fetch has returned */
bool visiting, barred, stopped;

#ifdef WITHOUT_SERIAL
#define STANDS(expected) (phase == expected)
#else
#define STANDS(expected) (phase == expected && serial == seen)
#endif

active proctype debugger()
{
	do
	:: stopped = !stopped
	:: break
	od
}

active proctype lender() provided (!stopped)
{
	byte seen, to;
	bool taken, done;

end:	do
	:: d_step { phase == OPEN -> seen = serial };
		to = target;
#ifndef WITHOUT_EARLY_MARK
		d_step { visiting = true; barred = false };
#endif
		d_step { taken = STANDS(OPEN); phase = (taken -> TAKEN : phase) };
#ifdef WITHOUT_EARLY_MARK
		d_step { visiting = true; barred = false };
#endif
		if
		:: taken ->
			d_step {
				done = !barred;
				assert(barred || to > returned);
				copied[to] = copied[to] || done
			};
			d_step { phase = (STANDS(TAKEN) -> (done -> DONE : CLOSED) : phase) }
		:: else
		fi;
		visiting = false
	od
}

active proctype borrower()
{
	byte offer;
	bool helped;

	for (offer : 1 .. OFFERS) {
		target = offer;
		d_step { serial = offer; phase = OPEN };
		d_step { phase = (phase == OPEN -> CLOSED : phase) };
#ifndef WITHOUT_BARRING
		if
		:: phase == TAKEN -> d_step { barred = barred || visiting }
		:: else
		fi;
#endif
		d_step { helped = (phase == DONE); phase = CLOSED };
		copied[offer] = copied[offer] || !helped;
		assert(copied[offer]);
		returned = offer
	}
}

active proctype check()
{
	timeout -> assert(returned == OFFERS)
}
