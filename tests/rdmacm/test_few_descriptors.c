// SPDX-License-Identifier: BSD-2-Clause
/* In a process that is short of descriptors, each call works or gives EMFILE. */
#include <fcntl.h>
#include <sys/resource.h>

#include "rsockets.h"

enum {
	LIMIT = 256,
	MOST_NEEDED = 40,
};

static int ballast[LIMIT], ballast_count;

static void use_up_descriptors(void)
{
	struct rlimit limit;

	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = LIMIT;
	assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
	while ((ballast[ballast_count] = dup(STDIN_FILENO)) >= 0)
		ballast_count++;
	assert_int_equal(errno, EMFILE);
}

static void free_descriptor(void)
{
	assert_true(ballast_count > LIMIT - 2 * MOST_NEEDED);
	assert_ok(close(ballast[--ballast_count]));
}

static void free_all_descriptors(void)
{
	while (ballast_count)
		assert_ok(close(ballast[--ballast_count]));
}

/* Tries with no descriptor to spare, then with one, and so on. Each failure must be EMFILE. */
#define WITH_THE_FEWEST(succeeded)                                             \
	for (use_up_descriptors(); errno = 0, !(succeeded); free_descriptor()) \
	assert_int_equal(errno, EMFILE)

TEST(an_endpoint_connects)
{
	struct ibv_qp_init_attr attr = { .cap = { 4, 4, 1, 1 }, .sq_sig_all = 1 };
	struct rdma_addrinfo info = { .ai_port_space = RDMA_PS_TCP,
				      .ai_qp_type = IBV_QPT_RC,
				      .ai_dst_addr = address("127.0.0.1", SERVICE) };
	struct rdma_cm_id *id;

	start_peer();
	if (is_peer()) {
		id = listen_on("127.0.0.1", SERVICE, RDMA_PS_TCP);
		barrier();
		id = expect_cm(id->channel, CONNECT_REQUEST, 0).event.id;
		add_qp(id);
		assert_ok(rdma_accept(id, NULL));
		expect_cm(id->channel, ESTABLISHED, 0);
	} else {
		barrier();
		WITH_THE_FEWEST(!rdma_create_ep(&id, &info, NULL, &attr));
		own_id(id);
		WITH_THE_FEWEST(!rdma_connect(id, NULL));
	}
	exchange_messages(id);
	free_all_descriptors();
}

TEST(a_listener_with_none_left_rejects_and_then_recovers)
{
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_TCP);
	struct rdma_conn_param param = { .qp_num = 2 };

	if (is_peer())
		use_up_descriptors();
	barrier();
	if (!is_peer()) {
		assert_ok(rdma_connect(id, &param));
		expect_cm(id->channel, REJECTED, CONSUMER_REJECTED);
	}
	barrier();
	free_all_descriptors();
	barrier();
	if (is_peer()) {
		assert_ok(rdma_accept(expect_cm(id->channel, CONNECT_REQUEST, 0).event.id, &param));
	} else {
		id = route_to("127.0.0.1", SERVICE, RDMA_PS_TCP);
		assert_ok(rdma_connect(id, &param));
		expect_cm(id->channel, CONNECT_RESPONSE, 0);
	}
	barrier();
}

TEST(a_synchronous_listener_says_that_a_request_found_no_descriptor)
{
	struct rdma_cm_id *listener = new_id(NULL, RDMA_PS_TCP), *request;
	struct rdma_cm_id *id = route_to("127.0.0.1", SERVICE, RDMA_PS_TCP);

	assert_ok(rdma_bind_addr(listener, address("127.0.0.1", SERVICE)));
	assert_ok(rdma_listen(listener, 1));
	assert_ok(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = 2 }));
	assert_true(is_readable(listener->channel->fd, DEADLINE_MS));
	use_up_descriptors();
	assert_fails(rdma_get_request(listener, &request), EMFILE);
	expect_cm(id->channel, REJECTED, CONSUMER_REJECTED);
	free_all_descriptors();
}

TEST(an_address_is_not_called_foreign_for_want_of_a_descriptor)
{
	struct rdma_cm_id *id = new_id(new_channel(), RDMA_PS_TCP);

	use_up_descriptors();
	assert_fails(rdma_bind_addr(id, address("192.0.2.77", 0)), EMFILE);
	free_all_descriptors();
	assert_fails(rdma_bind_addr(id, address("192.0.2.77", 0)), EADDRNOTAVAIL);
}

TEST(rsockets_and_instances_are_made)
{
	int fd;

	WITH_THE_FEWEST((fd = rsocket(AF_INET, SOCK_STREAM, 0)) >= 0);
	WITH_THE_FEWEST((fd = repoll_create(0)) >= 0);
	free_all_descriptors();
}

TEST(accepting_says_that_there_is_no_descriptor)
{
	int server = listening(new_socket(SOCK_STREAM)), client;

	accept_own(server, &client);
	client = new_socket(SOCK_STREAM);
	use_up_descriptors();
	assert_fails(rconnect(client, LOOPBACK(SERVICE)), ECONNREFUSED);
	assert_int_equal(poll_for(server, POLLIN, 0), POLLIN);
	assert_fails(raccept(server, NULL, NULL), EMFILE);
	assert_int_equal(poll_for(server, POLLIN, 0), 0);
	free_all_descriptors();
	accept_own(server, &client);
}

/* Only the first to each process does, for the link. */
TEST(a_datagram_needs_no_descriptor)
{
	int from = new_socket(SOCK_DGRAM), to = new_socket(SOCK_DGRAM);
	char byte;

	assert_int_equal(rsendto(from, "x", 1, 0, LOOPBACK(SERVICE + 1)), 1);
	use_up_descriptors();
	assert_ok(rbind(to, LOOPBACK(SERVICE)));
	assert_int_equal(rsendto(from, "x", 1, 0, LOOPBACK(SERVICE)), 1);
	assert_int_equal(rrecv(to, &byte, 1, 0), 1);
	free_all_descriptors();
}

/* poll(2) takes as many entries as RLIMIT_NOFILE says. */
TEST(polling_takes_as_many_entries_as_the_limit)
{
	struct pollfd entries[LIMIT];
	int fd = new_socket(SOCK_DGRAM);

	use_up_descriptors();
	free_all_descriptors();
	for (int i = 0; i < LIMIT; i++)
		entries[i] = (struct pollfd){ fd, POLLIN, 0 };
	assert_int_equal(rpoll(entries, LIMIT, QUIET_MS), 0);
}
