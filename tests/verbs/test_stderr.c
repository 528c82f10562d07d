// SPDX-License-Identifier: BSD-2-Clause
/* An explanation does no harm, whatever descriptor 2 is. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>

#include "support/harness.h"

#define EXPLANATION "local protection error"

static struct endpoint *ep;
static char path[200];

/* Returns a copy of stderr. */
static int prepare(void)
{
	snprintf(path, sizeof(path), "%s/file", owned_directory());
	ep = open_endpoint();
	return dup(STDERR_FILENO);
}

static void redirect(int fd)
{
	assert_int_equal(dup2(fd, STDERR_FILENO), STDERR_FILENO);
}

static void fail_work(void)
{
	set_state(ep->qp, IBV_QPS_RESET);
	connect_locally(ep, ep);
	complete_send(ep, IBV_WC_LOC_PROT_ERR, IBV_WR_SEND, .length = 8, .lkey = BAD_KEY);
}

static const char *text_in(int fd)
{
	static char text[4096];
	const ssize_t length = read(fd, text, sizeof(text) - 1);

	text[length < 0 ? 0 : length] = '\0';
	return text;
}

static int fill(int fd)
{
	static const char block[4096];
	const int flags = fcntl(fd, F_GETFL);

	assert_ok(fcntl(fd, F_SETFL, flags | O_NONBLOCK));
	while (write(fd, block, sizeof(block)) > 0 || write(fd, block, 1) > 0)
		;
	assert_ok(fcntl(fd, F_SETFL, flags));
	return fd;
}

static int file_at_its_limit(void)
{
	const int file = memfd_create("log", 0);

	assert_int_equal(lseek(file, GIB - 10, SEEK_SET), GIB - 10);
	assert_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ GIB, GIB }));
	return file;
}

static int closed_pipe(void)
{
	int ends[2];

	assert_ok(pipe(ends) ?: close(ends[0]));
	return ends[1];
}

static int full_pipe(void)
{
	int ends[2];

	assert_ok(pipe(ends));
	return fill(ends[1]);
}

static int full_pipe_that_does_not_block(void)
{
	const int fd = full_pipe();

	set_nonblocking(fd);
	return fd;
}

static int full_fifo(void)
{
	assert_ok(mkfifo(path, 0600));
	return fill(open(path, O_RDWR));
}

static int closed_socket(void)
{
	int ends[2];

	assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ?: close(ends[0]));
	return ends[1];
}

static int full_socket(void)
{
	int ends[2];

	assert_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	return fill(ends[1]);
}

static int open_terminal(int *master)
{
	*master = posix_openpt(O_RDWR | O_NOCTTY);
	assert_ok(unlockpt(*master));
	return open(ptsname(*master), O_RDWR | O_NOCTTY);
}

static int stopped_terminal(void)
{
	int master;
	const int terminal = open_terminal(&master);

	assert_ok(tcflow(terminal, TCOOFF));
	return terminal;
}

static int full_terminal(void)
{
	int master;

	return fill(open_terminal(&master));
}

static int file_for_reading(void)
{
	return open("/dev/null", O_RDONLY);
}

static const struct {
	const char *name;
	int (*open)(void);
} dead_ends[] = {
	{ "a file at its limit", file_at_its_limit },
	{ "a closed pipe", closed_pipe },
	{ "a full pipe", full_pipe },
	{ "a full pipe that does not block", full_pipe_that_does_not_block },
	{ "a full FIFO", full_fifo },
	{ "a closed socket", closed_socket },
	{ "a full socket", full_socket },
	{ "a stopped terminal", stopped_terminal },
	{ "a full terminal", full_terminal },
	{ "a file for reading", file_for_reading },
};

TEST_EACH(the_program_goes_on, dead_ends)
{
	const int saved = prepare(), fd = row->open(), flags = fcntl(fd, F_GETFL);

	redirect(fd);
	for (int i = 0; i < 3; i++)
		fail_work();
	redirect(saved);
	assert_int_equal(fcntl(fd, F_GETFL), flags);
}

static const struct {
	const char *name;
	int (*open)(void);
	int signal;
	bool for_thread, for_process;
} pendings[] = {
	{ "no SIGPIPE", closed_pipe, SIGPIPE },
	{ "the thread's SIGPIPE", closed_pipe, SIGPIPE, true },
	{ "the process's SIGPIPE", closed_pipe, SIGPIPE, false, true },
	{ "both SIGPIPEs", closed_pipe, SIGPIPE, true, true },
	{ "no SIGXFSZ", file_at_its_limit, SIGXFSZ },
	{ "the thread's SIGXFSZ", file_at_its_limit, SIGXFSZ, true },
	{ "the process's SIGXFSZ", file_at_its_limit, SIGXFSZ, false, true },
};

TEST_EACH(pending_signals_stay_as_they_were, pendings)
{
	const int saved = prepare();
	sigset_t one = { 0 };
	int found = 0;

	sigaddset(&one, row->signal);
	assert_ok(pthread_sigmask(SIG_BLOCK, &one, NULL));
	if (row->for_thread)
		raise(row->signal);
	if (row->for_process)
		kill(getpid(), row->signal);
	redirect(row->open());
	fail_work();
	redirect(saved);
	while (sigtimedwait(&one, NULL, &(struct timespec){ 0 }) > 0)
		found++;
	assert_int_equal(found, row->for_thread + row->for_process);
}

TEST(lines_that_found_no_room_are_counted)
{
	const int saved = prepare();
	int ends[2];

	assert_ok(pipe(ends));
	set_nonblocking(ends[0]);
	redirect(fill(ends[1]));
	fail_work();
	fail_work();
	while (read(ends[0], ep->buf, ep->options.size) > 0)
		;
	fail_work();
	redirect(saved);

	const char *text = text_in(ends[0]);

	assert_contains(text, "verbatim: 2 lines were lost while stderr was full\n");
	assert_contains(text, EXPLANATION);
}

TEST(a_job_in_the_background_is_not_stopped)
{
	struct termios modes;
	int master;
	const int terminal = open_terminal(&master);
	pid_t job;

	signal(SIGHUP, SIG_IGN);
	assert_int_equal(setsid(), getpid());
	assert_ok(ioctl(terminal, TIOCSCTTY, 0) ?: tcgetattr(terminal, &modes));
	modes.c_lflag |= TOSTOP;
	assert_ok(tcsetattr(terminal, TCSANOW, &modes));
	job = fork_bound();
	if (!job) {
		signal(SIGTTOU, SIG_DFL);
		assert_ok(setpgid(0, 0));
		ep = open_endpoint();
		redirect(terminal);
		fail_work();
		_exit(0);
	}
	assert_true(is_readable(master, DEADLINE_MS));
	assert_contains(text_in(master), EXPLANATION);
	await_child(job);
}

static int create(void)
{
	return open(path, O_RDWR | O_CREAT, 0600);
}

static void close_and_open(void)
{
	close(STDERR_FILENO);
	create();
}

static void close_the_stream_and_open(void)
{
	fclose(stderr);
	stderr = fopen(path, "a");
}

static void close_unseen_and_open(void)
{
	syscall(SYS_close, STDERR_FILENO);
	create();
}

static void close_and_open_unseen(void)
{
	close(STDERR_FILENO);
	syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CREAT, 0600);
}

static void close_and_open_as_go_does(void)
{
	syscall(SYS_close, STDERR_FILENO);
	syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

static void close_and_duplicate(void)
{
	const int fd = create();

	close(STDERR_FILENO);
	assert_int_equal(dup(fd), STDERR_FILENO);
}

static void use_dup2(void)
{
	const int fd = create();

	close(STDERR_FILENO);
	redirect(fd);
	close(fd);
}

static void use_dup3(void)
{
	dup3(create(), STDERR_FILENO, O_CLOEXEC);
}

static void use_dup3_unseen(void)
{
	syscall(SYS_dup3, create(), STDERR_FILENO, 0);
}

static void use_freopen(void)
{
	assert_non_null(freopen(path, "we", stderr));
}

static void become_a_daemon(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		close(fd);
	assert_int_equal(dup(dup(create())), STDERR_FILENO);
}

static void let_a_child_close_it(void)
{
	pid_t child;

	use_dup2();
	if (!(child = vfork())) /* NOLINT(bugprone-unsafe-functions) */
		_exit(close(STDERR_FILENO));
	await_child(child);
}

static const struct {
	const char *name;
	void (*replace)(void);
	bool is_log;
} replacements[] = {
	{ "close and open", close_and_open },
	{ "fclose and fopen", close_the_stream_and_open },
	{ "a bare close", close_unseen_and_open },
	{ "a bare open", close_and_open_unseen },
	{ "both bare", close_and_open_as_go_does },
	{ "close and dup", close_and_duplicate },
	{ "dup2", use_dup2, true },
	{ "dup3", use_dup3, true },
	{ "a bare dup3", use_dup3_unseen, true },
	{ "freopen", use_freopen, true },
	{ "a daemon", become_a_daemon, true },
	{ "a child of vfork", let_a_child_close_it, true },
};

TEST_EACH(a_log_gets_the_explanation_and_data_does_not, replacements)
{
	const int saved = prepare();

	row->replace();
	assert_return_code(fcntl(STDERR_FILENO, F_GETFD), errno);
	fail_work();
	redirect(saved);
	if (row->is_log)
		assert_contains(text_in(open(path, O_RDONLY)), EXPLANATION);
	else
		assert_string_equal(text_in(open(path, O_RDONLY)), "");
}

TEST(a_capture_that_meets_a_new_file_limit_ends_and_says_so)
{
	snprintf(path, sizeof(path), "%s/capture", owned_directory());
	setenv("VERBATIM_CAPTURE", path, 1);
	ep = open_endpoint();
	connect_locally(ep, ep);
	capture_stderr();
	assert_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MIB, MIB }));
	for (int i = 0; i < 20000 && lseek(STDERR_FILENO, 0, SEEK_CUR) == 0; i++)
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 1024,
			      .remote_offset = 1024);
	assert_contains(captured_stderr(), "ends here");
}
