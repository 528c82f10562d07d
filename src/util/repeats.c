// SPDX-License-Identifier: BSD-2-Clause
/* The lines that were said last. Callers may hold any lock, or be signal handlers. */
#include "util/repeats.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/lock.h"
#include "util/process.h"

/* An error that lasts still shows in a daemon's log, this often. */
#define SILENCE (10 * VB_SEC)

enum {
	LINES = 64,
	LOCK_TRIES = 100
};

struct said {
	uint64_t silent_until, times, times_told;
	char line[LINE_BYTES];
};

static struct {
	_Atomic pid_t holder; /* so a forked child can tell a lock that it has inherited */
	_Atomic bool is_used;
	pid_t pid;
	ino_t log; /* the file that stderr was */
	unsigned int count;
	struct said all[LINES];
} repeats;

/* Fails if a signal handler has interrupted the holder. A new process or log starts afresh. */
static bool lock(void)
{
	const pid_t pid = getpid();
	struct stat log = { 0 };
	unsigned int steps = 0;

	if (process_is_vforked())
		return false;
	for (int tries = 0; atomic_exchange(&repeats.holder, pid) == pid; tries++) {
		if (tries == LOCK_TRIES)
			return false;
		vb_back_off(&steps);
	}
	fstat(STDERR_FILENO, &log);
	if (repeats.pid != pid || repeats.log != log.st_ino)
		repeats.count = 0;
	vb_store(&repeats.is_used, true);
	repeats.pid = pid;
	repeats.log = log.st_ino;
	return true;
}

static void unlock(void)
{
	atomic_store(&repeats.holder, 0);
}

static bool has_unsaid(const struct said *said)
{
	return said->times != said->times_told;
}

/* A new line takes the place of the oldest that owes no count. NULL if there is none. */
static struct said *find_or_add(const char *line)
{
	struct said *oldest = NULL;

	for (struct said *said = repeats.all; said != repeats.all + repeats.count; said++) {
		if (!strcmp(said->line, line))
			return said;
		if (!has_unsaid(said) && (!oldest || said->silent_until < oldest->silent_until))
			oldest = said;
	}
	if (repeats.count < LINES)
		oldest = &repeats.all[repeats.count++];
	if (oldest) {
		*oldest = (struct said){ 0 };
		memcpy(oldest->line, line, strlen(line));
	}
	return oldest;
}

/* The first repeat is said too, so that the reader knows, even if the process is killed. */
static uint64_t count(const char *line, bool is_counted)
{
	const uint64_t now = vb_now();
	struct said *said;
	uint64_t times = 1;

	if (!lock())
		return times;
	said = find_or_add(line);
	if (said && said->times++ > is_counted && now < said->silent_until) {
		said->times_told += !is_counted;
		times = 0;
	} else if (said) {
		said->silent_until = now + SILENCE;
		times = said->times_told = said->times;
	}
	unlock();
	return times;
}

uint64_t repeats_count(const char line[LINE_BYTES])
{
	return count(line, true);
}

bool repeats_admit_kind(const char kind[LINE_BYTES])
{
	return count(kind, false);
}

void repeats_note_lost(const char line[LINE_BYTES])
{
	struct said *said;

	if (!lock())
		return;
	said = find_or_add(line);
	if (said)
		said->silent_until = 0;
	unlock();
}

uint64_t repeats_take_unsaid(char line[LINE_BYTES])
{
	uint64_t times = 0;

	if (!vb_load(&repeats.is_used) || !lock())
		return 0;
	for (struct said *said = repeats.all; !times && said != repeats.all + repeats.count;
	     said++) {
		if (has_unsaid(said)) {
			memcpy(line, said->line, LINE_BYTES);
			times = said->times_told = said->times;
		}
	}
	unlock();
	return times;
}
