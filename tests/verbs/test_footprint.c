// SPDX-License-Identifier: BSD-2-Clause
/* What the library costs the process it is in: CPU, memory, threads and signals. */
#include "support/harness.h"

#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

/* A sanitizer's own thread and shadow memory would be counted too. */
#if !SANITIZED
static struct rusage usage(void)
{
	struct rusage now;

	assert_ok(getrusage(RUSAGE_SELF, &now));
	return now;
}

static int64_t cpu_us(struct rusage of)
{
	return (of.ru_utime.tv_sec + of.ru_stime.tv_sec) * 1000000 + of.ru_utime.tv_usec +
	       of.ru_stime.tv_usec;
}

/* One switch is this thread's own sleep. */
static bool sleeps_undisturbed(void)
{
	struct rusage before = usage();

	sleep_ms(200);

	struct rusage after = usage();

	return after.ru_nvcsw - before.ru_nvcsw <= 1 && cpu_us(after) - cpu_us(before) < 2000;
}

static void stream(struct endpoint *ep, uint32_t length, int count)
{
	for (int i = 0; i < count; i++) {
		post_send(ep, IBV_WR_RDMA_WRITE, .length = length, .remote_offset = length,
			  .unsignaled = true);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = length,
			      .length = length);
	}
	barrier();
}

static const struct {
	const char *name;
	enum {
		CONNECTED,
		ARMED,
		BEREAVED
	} state;
} idlers[] = {
	{ "after traffic", CONNECTED },
	{ "with an armed CQ", ARMED },
	{ "after its peer's death", BEREAVED },
};

TEST_EACH(an_idle_process_uses_no_cpu, idlers)
{
	struct endpoint *ep = connected_pair(.channel = true);

	post_recv(ep);
	stream(ep, 20000, 20);
	if (is_peer())
		return;
	if (row->state == ARMED)
		assert_ok(ibv_req_notify_cq(ep->cq, 0));
	if (row->state == BEREAVED)
		kill_peer();
	await_true(sleeps_undisturbed());
}

/* A forked process maps libc's pages anew as it comes to them, and they are none of ours. */
static int touch_libc(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size, (void)unused;
	for (int i = 0; strstr(object->dlpi_name, "/libc.so") && i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *part = &object->dlpi_phdr[i];

		for (size_t at = 0;
		     part->p_type == PT_LOAD && !(part->p_flags & PF_W) && at < part->p_filesz;
		     at += 4 * KIB)
			(void)*(volatile const char *)(object->dlpi_addr + part->p_vaddr + at);
	}
	return 0;
}

TEST(a_busy_connection_adds_at_most_8_mib)
{
	start_peer();
	dl_iterate_phdr(touch_libc, NULL);

	size_t before = resident_bytes();

	stream(connected_endpoint(.size = 128 * KIB), 64 * KIB, 200);
	assert_in_range(resident_bytes(), 0, before + 8 * MIB);
}

TEST(creating_and_destroying_does_not_grow_the_process)
{
	struct ibv_pd *pd = open_endpoint()->pd;
	size_t settled = 0;

	for (int round = 0; round < 2000; round++) {
		struct endpoint *ep = open_endpoint(.pd = pd, .size = 16);

		connect_locally(ep, ep);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8,
			      .remote_offset = 8);
		destroy(ep->qp);
		destroy(ep->cq);
		destroy(ep->mr);
		destroy(ep->buf);
		destroy(ep);
		if (round == 100)
			settled = resident_bytes();
	}
	assert_in_range(resident_bytes(), 0, settled + MIB);
}
#endif

TEST(listing_devices_starts_nothing)
{
	size_t threads = count_threads(), descriptors = count_descriptors();

	ibv_free_device_list(ibv_get_device_list(NULL));
	assert_int_equal(count_threads(), threads);
	assert_int_equal(count_descriptors(), descriptors);
}

TEST(the_librarys_thread_takes_no_signal)
{
	sigset_t signals;

	open_endpoint();
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	assert_ok(pthread_sigmask(SIG_BLOCK, &signals, NULL));
	assert_ok(kill(getpid(), SIGUSR1));
	sleep_ms(QUIET_MS);
	assert_int_equal(sigtimedwait(&signals, NULL, &(struct timespec){ 0 }), SIGUSR1);
}

TEST(running_out_of_descriptors_is_an_error_that_leaves_nothing)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	size_t descriptors = count_descriptors();
	struct ibv_context *context = NULL;
	struct rlimit original;

	assert_ok(getrlimit(RLIMIT_NOFILE, &original));
	for (rlim_t limit = descriptors; !context; limit++) {
		assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit, original.rlim_max }));
		context = ibv_open_device(devices[0]);

		int error = errno;

		assert_ok(setrlimit(RLIMIT_NOFILE, &original));
		if (!context) {
			assert_int_equal(error, EMFILE);
			assert_int_equal(count_descriptors(), descriptors);
		}
	}
	assert_ok(ibv_close_device(context));
	ibv_free_device_list(devices);
}
