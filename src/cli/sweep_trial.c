// SPDX-License-Identifier: BSD-2-Clause
/*
 * One run of a sweep. It has a supervisor, which inherits its orphans, so that nothing of the run
 * is missed or left behind, even if the sweep is killed.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/sweep.h"
#include "fabric/sharing.h"
#include "sysfs/draft.h"
#include "sysfs/tree.h"
#include "util/clock.h"
#include "util/settings.h"

struct supervisor {
	struct trial *trial;
	const struct sweep *sweep;
	int output;
	size_t output_length;
	pid_t command; /* 0 once it has ended */
	pid_t crashed;
	int crash_signal;
};

static _Noreturn void become_command(const struct supervisor *self, int output)
{
	char *fabric = format_string("%s/fabric", self->trial->directory);
	char *journal = format_string("%s/journal", self->trial->directory);
	struct rlimit core = { 0 };
	size_t count = 0;
	char **words;

	setsid();
	sigprocmask(SIG_SETMASK, &self->sweep->first_mask, NULL);
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	getrlimit(RLIMIT_CORE, &core);
	core.rlim_cur = 0;
	setrlimit(RLIMIT_CORE, &core);
	set_variable("VERBATIM_FABRIC", fabric);
	set_variable(VB_JOURNAL_VARIABLE, journal);
	while (self->sweep->command[count])
		count++;
	words = allocate(count + 4, sizeof(*words));
	memcpy(words, (char *[]){ "verbatim", "run", "--" }, 3 * sizeof(*words));
	memcpy(words + 3, self->sweep->command, count * sizeof(*words));
	execv("/proc/self/exe", words);
	die(EXIT_USAGE, "cannot find my own file: %s; mount /proc", strerror(errno));
}

/* Keeps the end of it. Returns false if there is nothing to read. */
static bool take_output(struct supervisor *self)
{
	char *kept = self->trial->outcome->output;
	const size_t room = sizeof(self->trial->outcome->output) - 1;
	ssize_t length;

	if (self->output_length == room) {
		self->output_length = room / 2;
		memmove(kept, kept + room - room / 2, room / 2);
	}
	length = read(self->output, kept + self->output_length, room - self->output_length);
	for (ssize_t i = 0; i < length; i++, self->output_length++)
		kept[self->output_length] = kept[self->output_length] ?: '?';
	kept[self->output_length] = '\0';
	return length > 0;
}

/* Returns whether any process is left. */
static bool reap(struct supervisor *self)
{
	pid_t child;
	int status;

	while ((child = waitpid(-1, &status, WNOHANG)) > 0) {
		const int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

		if (vb_crash_name(number) && !self->crash_signal) {
			self->crashed = child;
			self->crash_signal = number;
		}
		if (child == self->command) {
			self->command = 0;
			self->trial->outcome->exit_status =
				number ? 128 + number : WEXITSTATUS(status);
		}
	}
	return !child;
}

/* Until all processes have ended, or their time is over. Returns false if it is told to stop. */
static bool watch(struct supervisor *self, int signals, uint64_t began)
{
	struct pollfd watched[] = { { self->output, POLLIN }, { signals, POLLIN } };
	struct outcome *outcome = self->trial->outcome;
	uint64_t deadline = began + self->sweep->timeout;
	struct signalfd_siginfo signal;

	for (outcome->left_processes = true; outcome->left_processes && vb_now() < deadline;) {
		const bool was_running = self->command;

		poll(watched, ARRAY_SIZE(watched), (int)(vb_time_left(deadline) / VB_MSEC) + 1);
		if (watched[0].revents && !take_output(self))
			watched[0].fd = -1;
		if (was_running)
			outcome->seconds = (double)(vb_now() - began) / VB_SEC;
		if (read(signals, &signal, sizeof(signal)) <= 0)
			continue;
		if (signal.ssi_signo != SIGCHLD)
			return false;
		outcome->left_processes = reap(self);
		if (was_running && !self->command)
			deadline = vb_now() + self->sweep->grace;
	}
	return true;
}

/* Only children are killed, whose ids cannot have gone to others. Theirs then become ours. */
static void kill_descendants(struct supervisor *self)
{
	for (bool killed = true; killed && reap(self);) {
		DIR *processes = opendir("/proc");

		killed = false;
		for (const struct dirent *entry; processes && (entry = readdir(processes));) {
			const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

			if (pid > 0 &&
			    !waitid(P_PID, pid, &(siginfo_t){ 0 }, WEXITED | WNOHANG | WNOWAIT))
				killed |= !kill(pid, SIGKILL);
		}
		if (processes)
			closedir(processes);
		if (killed)
			waitid(P_ALL, 0, &(siginfo_t){ 0 }, WEXITED | WNOWAIT);
	}
}

static const char *name_of(const struct vb_journal *journal, pid_t pid)
{
	vb_journal_for_each(process, journal, VB_ENTRY_PROCESS)
		if (process->pid == pid)
			return process->process;
	return "a process";
}

static void describe_hang(const struct supervisor *self, struct outcome *outcome)
{
	struct text names = { 0 };

	vb_journal_for_each(process, self->trial->journal, VB_ENTRY_PROCESS)
		if (!kill(process->pid, 0))
			add_text(&names, ", ", "%s", process->process);
	snprintf(outcome->cause, sizeof(outcome->cause), "%s still ran after %.3g s",
		 names.string ?: "the command", (double)self->sweep->timeout / VB_SEC);
}

static bool has_struck(const struct trial *trial)
{
	vb_journal_for_each(strike, trial->journal, VB_ENTRY_STRIKE)
		if (!strcmp(strike->text, trial->fault))
			return true;
	return false;
}

static enum verdict judge(const struct supervisor *self, struct outcome *outcome)
{
	const struct vb_journal *journal = self->trial->journal;
	const struct vb_entry *crash = vb_journal_next(journal, VB_ENTRY_CRASH, NULL);
	const struct vb_entry *misuse = vb_journal_next(journal, VB_ENTRY_CHECK_ERROR, NULL);
	const struct vb_entry *site = vb_journal_next(journal, VB_ENTRY_SITE, NULL);

	snprintf(outcome->site, sizeof(outcome->site), "%s", site ? site->text : "");
	outcome->has_struck = self->trial->fault && has_struck(self->trial);
	if (crash || self->crash_signal) {
		snprintf(outcome->cause, sizeof(outcome->cause), "%s died of %s",
			 name_of(journal, crash ? crash->pid : self->crashed),
			 vb_crash_name(crash ? (int)crash->number : self->crash_signal));
		return CRASHED;
	}
	if (self->command) {
		describe_hang(self, outcome);
		return HUNG;
	}
	if (misuse && !self->trial->forgiven) {
		snprintf(outcome->cause, sizeof(outcome->cause), "%s: %s", misuse->process,
			 misuse->text);
		return MISUSED;
	}
	return !self->trial->fault || outcome->has_struck ? PASSED : NOT_REACHED;
}

static _Noreturn void supervise(struct supervisor *self, pid_t parent)
{
	struct outcome *outcome = self->trial->outcome;
	const uint64_t began = vb_now();
	int output[2], signals;
	sigset_t wanted;

	/* A signal to the sweep's process group must not end this one before the run. */
	setsid();
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGCHLD);
	sigaddset(&wanted, SIGTERM);
	signals = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signals < 0 || pipe2(output, O_CLOEXEC) || getppid() != parent ||
	    (self->command = fork()) < 0) {
		snprintf(outcome->cause, sizeof(outcome->cause), "%s", strerror(errno));
	} else if (!self->command) {
		become_command(self, output[1]);
	} else {
		close(output[1]);
		self->output = output[0];
		fcntl(self->output, F_SETFL, O_NONBLOCK);
		outcome->is_complete = watch(self, signals, began);
		/* First, since a process may crash when its peer is killed. */
		outcome->verdict = judge(self, outcome);
		kill_descendants(self);
		while (take_output(self))
			;
	}
	if (!outcome->is_complete || getppid() != parent)
		trial_remove_files(self->trial);
	_exit(EXIT_SUCCESS);
}

/* With --share the run's daemons may be other users. */
static bool open_to_group(int directory, int journal)
{
	const struct vb_group share = vb_settings()->share;

	return !share.given || (!fchown(directory, -1, share.id) && !fchmod(directory, 0710) &&
				!fchown(journal, -1, share.id) && !fchmod(journal, 0660));
}

static char *make_directory(struct trial *trial, const struct sweep *sweep)
{
	const char *parent = getenv("TMPDIR");
	char *path = format_string("%s/verbatim-sweep.XXXXXX",
				   parent && *parent == '/' ? parent : "/tmp");
	struct vb_journal head = { .room = sweep->journal_room, .surveyed = sweep->surveyed };
	const int directory = mkdtemp(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	int file;

	if (directory < 0)
		die(EXIT_USAGE, "cannot make %s: %s; set TMPDIR", path, strerror(errno));
	snprintf(head.fault, sizeof(head.fault), "%s", trial->fault ?: "");
	file = openat(directory, "journal", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (file < 0 || !open_to_group(directory, file) ||
	    !(trial->journal = vb_journal_create(file, &head))) {
		const int error = errno;

		vb_remove_tree(path);
		die(EXIT_USAGE, "cannot prepare %s: %s", path, strerror(error));
	}
	close(file);
	close(directory);
	return path;
}

static bool never_changes(const char *name)
{
	return !strcmp(name, ".") || !strcmp(name, "..") || !strcmp(name, VB_SHARING_MARK) ||
	       !strncmp(name, &VB_TREE_PREFIX[1], strlen(VB_TREE_PREFIX) - 1);
}

/* Writing its sysfs tree would take a short program several times as long as all else. */
static void inherit_fabric(const struct trial *trial, const struct trial *earlier)
{
	char *from = format_string("%s/fabric", earlier->directory);
	char *to = format_string("%s/fabric", trial->directory);
	DIR *fabric = rename(from, to) ? NULL : opendir(to);

	for (const struct dirent *entry; fabric && (entry = readdir(fabric));) {
		char *path = format_string("%s/%s", to, entry->d_name);

		if (!never_changes(entry->d_name))
			vb_remove_tree(path);
		free(path);
	}
	if (fabric)
		closedir(fabric);
	free(from);
	free(to);
}

void trial_start(struct trial *trial, const struct sweep *sweep, const struct trial *earlier)
{
	struct supervisor supervisor = { trial, sweep };
	const pid_t self = getpid();
	pid_t child = -1;

	trial->directory = make_directory(trial, sweep);
	if (earlier)
		inherit_fabric(trial, earlier);
	trial->outcome = mmap(NULL, sizeof(*trial->outcome), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	fflush(NULL);
	if (trial->outcome == MAP_FAILED || (child = fork()) < 0) {
		const int error = errno;

		trial_remove_files(trial);
		die(EXIT_USAGE, "cannot start a run: %s", strerror(error));
	}
	if (!child)
		supervise(&supervisor, self);
	trial->supervisor = child;
}

void trial_remove_files(const struct trial *trial)
{
	vb_remove_tree(trial->directory);
}

void trial_release(struct trial *trial)
{
	trial_remove_files(trial);
	free(trial->directory);
	munmap(trial->journal, vb_journal_bytes(trial->journal->room));
	munmap(trial->outcome, sizeof(*trial->outcome));
	free(trial->fault);
	*trial = (struct trial){ 0 };
}
