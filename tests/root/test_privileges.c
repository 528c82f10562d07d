// SPDX-License-Identifier: BSD-2-Clause
/* Daemons that open the device, and then give up their user or their root directory. */
#include <arpa/inet.h>
#include <dirent.h>
#include <ftw.h>
#include <grp.h>
#include <rdma/rdma_cma.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "verbs/xrc.h"

enum {
	NOBODY = 65534,
	OWN_USER = 1 << 0,
	JAILED = 1 << 1
};

static void need_root(void)
{
	if (geteuid())
		skip_test("only root has privileges to give up");
}

static void confine(unsigned int how)
{
	if (how & JAILED) {
		assert_ok(chroot(getenv("TMPDIR") ?: "/tmp"));
		assert_ok(chdir("/"));
	}
	if (how & OWN_USER) {
		assert_ok(setgroups(0, NULL));
		assert_ok(setgid(NOBODY));
		assert_ok(setuid(NOBODY));
	}
}

/* The sanitizers' checks at exit need /proc and ptrace. */
static _Noreturn void leave(void)
{
	barrier();
	destroy_all_owned();
	if (!is_peer())
		await_peer_exit();
	_exit(0);
}

static const struct confinement {
	const char *name;
	unsigned int caller, callee;
} confinements[] = {
	{ "the caller's setuid", OWN_USER, 0 },
	{ "the callee's setuid", 0, OWN_USER },
	{ "the caller's chroot", JAILED, 0 },
	{ "the callee's chroot", 0, JAILED },
	{ "all of these", OWN_USER | JAILED, OWN_USER | JAILED },
};

TEST_EACH(new_peers_connect_after, confinements)
{
	struct endpoint *ep;

	need_root();
	start_peer();
	ep = open_endpoint();
	confine(is_peer() ? row->callee : row->caller);
	exchange_addresses(ep);
	if (is_peer())
		barrier();
	bring_up(ep, IBV_QPS_RTS);
	if (!is_peer())
		barrier();
	barrier();
	exchange_checked_data(ep);
	/* Another context, and new objects. */
	exchange_checked_data(connected_endpoint());
	leave();
}

/* The caller makes the target, and the callee has the SRQ. */
TEST_EACH(xrc_targets_are_shared_after, confinements)
{
	struct endpoint *sender, *target, *inbox;
	struct ibv_xrcd *domain;
	struct address address;
	int file;

	need_root();
	file = fileno(tmpfile());
	start_peer();
	domain = owned(open_domain(open_context(), file, O_CREAT));
	confine(is_peer() ? row->callee : row->caller);
	if (is_peer()) {
		inbox = open_inbox(domain);
		post_recv(inbox, .length = 8);
		tell(inbox->local);
		expect_wc(inbox->cq, 0, IBV_WC_SUCCESS);
		assert_pattern(inbox->buf, 8, 1);
	} else {
		sender = open_endpoint(.type = IBV_QPT_XRC_SEND);
		target = open_responder(domain);
		connect_locally(sender, target);
		hear(address);
		sender->remote.srqn = address.srqn;
		fill_pattern(sender->buf, 8, 1);
		complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
	}
	leave();
}

static struct rdma_cm_id *await_id(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	assert_true(is_readable(channel->fd, DEADLINE_MS));
	assert_ok(rdma_get_cm_event(channel, &event));
	assert_int_equal(event->event, type);
	id = event->id;
	assert_ok(rdma_ack_cm_event(event));
	return id;
}

TEST_EACH(rdma_cm_connects_after, confinements)
{
	struct sockaddr_in address = { AF_INET, htons(7471), { htonl(INADDR_LOOPBACK) } };
	struct ibv_qp_init_attr qp = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1 } };
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;

	need_root();
	start_peer();
	channel = rdma_create_event_channel();
	assert_non_null(channel);
	confine(is_peer() ? row->callee : row->caller);
	assert_ok(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	if (is_peer()) {
		assert_ok(rdma_bind_addr(id, (struct sockaddr *)&address));
		assert_ok(rdma_listen(id, 1));
		barrier();
		id = await_id(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	} else {
		barrier();
		assert_ok(rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, DEADLINE_MS));
		await_id(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
		assert_ok(rdma_resolve_route(id, DEADLINE_MS));
		await_id(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	}
	assert_ok(rdma_create_qp(id, NULL, &qp));
	assert_ok(is_peer() ? rdma_accept(id, NULL) : rdma_connect(id, NULL));
	await_id(channel, RDMA_CM_EVENT_ESTABLISHED);
	leave();
}

static struct sockaddr_un a_socket = { AF_UNIX };

static int note_socket(const char *path, const struct stat *status, int kind)
{
	(void)kind;
	return S_ISSOCK(status->st_mode) &&
	       snprintf(a_socket.sun_path, sizeof(a_socket.sun_path), "%s", path) > 0;
}

TEST(another_user_gets_nothing_from_a_directory_that_it_can_read)
{
	const char *fabric;
	struct ibv_device **devices;
	int stranger;

	need_root();
	setenv("VERBATIM_FABRIC", fabric = owned_directory(), 1);
	assert_ok(chmod(fabric, 0755));
	umask(0);
	start_peer();
	if (!is_peer())
		open_context();
	barrier();
	if (!is_peer()) {
		await_peer_exit();
		return;
	}
	assert_int_equal(ftw(fabric, note_socket, 8), 1);
	confine(OWN_USER);
	assert_non_null(opendir(fabric));
	stranger = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	assert_int_equal(connect(stranger, (struct sockaddr *)&a_socket, sizeof(a_socket)), -1);
	assert_int_equal(errno, EACCES);
	capture_stderr();
	devices = ibv_get_device_list(NULL);
	assert_refused(ibv_open_device(devices[0]), EPERM);
	assert_contains(captured_stderr(), "another user owns it");
	_exit(0);
}
