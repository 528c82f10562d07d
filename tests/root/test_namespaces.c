// SPDX-License-Identifier: BSD-2-Clause
/* Containers, and what is mounted in them. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "support/harness.h"

/* The rest of the test runs as process 1 of a PID namespace. */
static void enter_pid_namespace(void)
{
	pid_t child;

	assert_ok(unshare(CLONE_NEWPID | CLONE_NEWNET));
	child = fork();
	if (child) {
		await_child(child);
		_exit(0);
	}
}

TEST(a_peer_may_be_in_other_pid_and_network_namespaces)
{
	struct endpoint *ep;

	if (unshare(CLONE_NEWNS))
		skip_test("namespaces need root");
	start_peers(1);
	if (is_peer())
		enter_pid_namespace();
	ep = connect_endpoint(open_endpoint());
	exchange_checked_data(ep);
	barrier();
	if (is_peer())
		_exit(0);
	await_peer_exit();
}

static void mount_privately(const char *directory, const char *options)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("tmpfs", directory, "tmpfs", 0, options))
		skip_test("mounting needs root");
}

TEST(dev_shm_and_the_home_are_not_needed)
{
	mount_privately("/dev/shm", "ro,size=4k");
	setenv("HOME", "/dev/shm", 1);
	unsetenv("XDG_RUNTIME_DIR");
	exchange_checked_data(connected_pair());
}

TEST(proc_is_not_needed)
{
	if (SANITIZED)
		skip_test("the sanitizers need /proc");
	mount_privately("/proc", "ro,size=4k");
	exchange_checked_data(connected_pair());
}

TEST(a_full_disk_is_named_and_the_process_goes_on)
{
	const char *fabric = getenv("VERBATIM_FABRIC");
	struct ibv_device **devices;
	int filler;

	mkdir(fabric, 0700);
	mount_privately(fabric, "size=1m,mode=700");
	filler = open(fabric, O_TMPFILE | O_RDWR, 0600);
	assert_ok(posix_fallocate(filler, 0, 1 << 20));
	capture_stderr();
	devices = ibv_get_device_list(NULL);
	assert_true(!devices || !devices[0] || !ibv_open_device(devices[0]));
	check_contains(captured_stderr(), "No space left on device");
	ibv_free_device_list(devices);

	close(filler);
	exchange_checked_data(connected_pair());
}

TEST(a_disk_that_fills_up_refuses_claims_and_raises_no_signal)
{
	const char *fabric = getenv("VERBATIM_FABRIC");
	union ibv_gid group = { .raw = { 0xff, 0x12 } };
	struct endpoint *ep, *datagrams;
	int filler, err = 0;

	mount_privately(fabric, "size=1m,mode=700");
	start_peer();
	ep = open_endpoint();
	datagrams = open_endpoint(.type = IBV_QPT_UD);
	barrier();
	filler = open(fabric, O_TMPFILE | O_RDWR, 0600);
	while (write(filler, ep->buf, page_size()) > 0)
		;
	barrier();
	while (!is_peer() && !err) {
		group.global.interface_id++;
		err = ibv_attach_mcast(datagrams->qp, &group, 0xc001);
	}
	assert_int_equal(err, is_peer() ? 0 : ENOSPC);
	while (!is_peer() && --group.global.interface_id)
		assert_ok(ibv_detach_mcast(datagrams->qp, &group, 0xc001));
	exchange_checked_data(connected_endpoint(.pd = ep->pd));
	barrier();
	close(filler);
}
