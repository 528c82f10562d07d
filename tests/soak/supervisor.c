// SPDX-License-Identifier: BSD-2-Clause
/* soak shm|roce|cluster WORKERS KILLS SEED: runs the workers, and does them harm. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "soak.h"

enum {
	SOAK_FD = 9,
	PATIENCE_SECONDS = 90,
	MESSAGES_TO_RECOVER = 20
};

static struct soak *soak;
static bool apart, in_cluster;
static pid_t workers[MAX_WORKERS];
static char **own_arguments;

static void map_soak(void)
{
	soak = mmap(NULL, sizeof(*soak), PROT_READ | PROT_WRITE, MAP_SHARED, SOAK_FD, 0);
	check(soak != MAP_FAILED);
}

static void exec_anew(int signal)
{
	(void)signal;
	execv("/proc/self/exe", own_arguments);
}

static int be_worker(char **argv)
{
	const struct sigaction action = { .sa_handler = exec_anew, .sa_flags = SA_NODEFER };

	own_arguments = argv;
	sigaction(SIGWINCH, &action, NULL);
	map_soak();
	return worker_main(soak, (int)strtol(argv[2], NULL, 10));
}

/* Under RoCE, neighbours are on different hosts: loopback addresses that no other test has. */
static void choose_host(int index, pid_t supervisor)
{
	char text[4096];

	snprintf(text, sizeof(text), "127.%d.%d.%d", 128 + supervisor / 256 % 127, supervisor % 256,
		 2 + index % 2);
	setenv("VERBATIM_ADDRESS", text, 1);
	snprintf(text, sizeof(text), "%s/host-%d", getenv("VERBATIM_FABRIC"), index % 2);
	setenv("VERBATIM_FABRIC", text, 1);
}

static void start_worker(int index)
{
	const pid_t supervisor = getpid();
	char number[16];

	workers[index] = fork();
	check(workers[index] >= 0);
	if (workers[index])
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (apart)
		choose_host(index, supervisor);
	if (in_cluster)
		cables_enter_host(index);
	snprintf(number, sizeof(number), "%d", index);
	execl("/proc/self/exe", "soak", "worker", number, NULL);
	perror("exec");
	_exit(3);
}

static void expect_all_alive(void)
{
	int status;
	const pid_t ended = waitpid(-1, &status, WNOHANG);

	if (ended > 0)
		fprintf(stderr, "process %d ended by itself, with status %#x\n", ended, status);
	check(ended == 0);
}

static void kill_worker(int index)
{
	int status;

	kill(workers[index], SIGKILL);
	check(waitpid(workers[index], &status, 0) > 0 && status == SIGKILL);
	start_worker(index);
}

static void do_harm(long kills, uint64_t random)
{
	pid_t stopped = 0;

	while (kills) {
		const int index = (int)draw(&random, soak->workers);
		const uint32_t harm = draw(&random, 8);

		usleep(draw(&random, 60000));
		expect_all_alive();
		if (stopped && (stopped == workers[index] || draw(&random, 2))) {
			kill(stopped, SIGCONT);
			stopped = 0;
		}
		if (in_cluster)
			cables_do_harm(&random, stopped);
		if (harm < 4) {
			kill_worker(index);
			kills--;
		} else if (harm == 4) {
			kill(workers[index], SIGWINCH);
		} else if (!stopped) {
			kill(stopped = workers[index], SIGSTOP);
		}
	}
	if (stopped)
		kill(stopped, SIGCONT);
	if (in_cluster)
		cables_mend();
}

/* No survivor hangs: every edge carries messages again, by every transport. */
static void expect_recovery(void)
{
	const time_t deadline = time(NULL) + PATIENCE_SECONDS;
	uint64_t goals[MAX_WORKERS][TRANSPORTS];

	for (int n = 0; n < soak->workers * TRANSPORTS; n++)
		goals[n / TRANSPORTS][n % TRANSPORTS] =
			soak->edges[n / TRANSPORTS].messages[n % TRANSPORTS] + MESSAGES_TO_RECOVER;
	for (int n = 0; n < soak->workers * TRANSPORTS; n++) {
		const int i = n / TRANSPORTS, transport = n % TRANSPORTS;

		while (soak->edges[i].messages[transport] < goals[i][transport]) {
			expect_all_alive();
			if (time(NULL) >= deadline)
				fprintf(stderr, "nothing moves from process %d to %d\n", workers[i],
					workers[(i + 1) % soak->workers]);
			check(time(NULL) <= deadline);
			usleep(5000);
		}
	}
}

static void end_workers(void)
{
	int status;

	alarm(PATIENCE_SECONDS);
	soak->over = true;
	for (int i = 0; i < soak->workers; i++)
		check(wait(&status) > 0 && status == 0);
}

static void report(char **argv)
{
	uint64_t messages[TRANSPORTS] = { 0 }, bytes = 0, rendezvous = 0, revocations = 0,
		 connections = 0;

	for (int i = 0; i < soak->workers; i++) {
		for (int transport = 0; transport < TRANSPORTS; transport++)
			messages[transport] += soak->edges[i].messages[transport];
		rendezvous += soak->edges[i].rendezvous;
		bytes += soak->edges[i].bytes;
		revocations += soak->edges[i].revocations;
		connections += soak->edges[i].answer.connection;
	}
	printf("%s, seed %s: %s workers survived %s kills: %" PRIu64 " connections, %" PRIu64
	       " revocations, %" PRIu64 " chores\n",
	       argv[1], argv[4], argv[2], argv[3], connections, revocations, soak->chores + 0);
	printf("  checked %" PRIu64 " MiB of SENDs: %" PRIu64 " by RC, %" PRIu64 " by XRC, %" PRIu64
	       " by DC, %" PRIu64 " with tags (%" PRIu64 " rendezvous)\n",
	       bytes >> 20, messages[RC], messages[XRC], messages[DC], messages[TAGGED],
	       rendezvous);
	if (in_cluster)
		cables_report();
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "worker"))
		return be_worker(argv);
	if (argc != 5 || !getenv("VERBATIM_FABRIC")) {
		fprintf(stderr,
			"usage: verbatim run --fabric DIR -- soak shm|roce|cluster WORKERS KILLS SEED\n");
		return 2;
	}
	check(dup2(memfd_create("soak", 0), SOAK_FD) == SOAK_FD &&
	      !ftruncate(SOAK_FD, sizeof(*soak)));
	map_soak();
	apart = !strcmp(argv[1], "roce");
	in_cluster = !strcmp(argv[1], "cluster");
	soak->workers = (int)strtol(argv[2], NULL, 10);
	soak->seed = strtoull(argv[4], NULL, 10);
	check(soak->workers >= 2 && soak->workers <= MAX_WORKERS);
	setenv("VERBATIM_QUIET", "1", 0);
	if (in_cluster)
		cables_lay(soak->workers);

	for (int i = 0; i < soak->workers; i++)
		start_worker(i);
	expect_recovery();
	do_harm(strtol(argv[3], NULL, 10), soak->seed * 2 + 1);
	expect_recovery();
	end_workers();
	report(argv);
	return 0;
}
