// SPDX-License-Identifier: BSD-2-Clause
/* A 9P server on librdmacm, with one file in memory. It serves one client. */
#include <endian.h>
#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <string.h>

#include "protocol.h"

static char file[FILE_BYTES];
/* The client's next request may come before a buffer is posted again. */
static struct {
	char requests[2 * DEPTH][MESSAGE_BYTES], response[MESSAGE_BYTES];
} memory;

static struct rdma_cm_id *id;
static struct ibv_mr *mr;

static void require(int condition, const char *what)
{
	if (!condition)
		errx(1, "%s failed", what);
}

static void await_request(void *buffer)
{
	require(!rdma_post_recv(id, buffer, buffer, MESSAGE_BYTES, mr), "rdma_post_recv");
}

/* Returns the length of the response. */
static size_t answer(const struct request *request, size_t length)
{
	struct response *response = (void *)memory.response;
	const size_t offset = le64toh(request->offset), count = le32toh(request->count);
	const int writes = request->header.type == TWRITE;
	const size_t size = sizeof(*response) + (writes ? 0 : count);

	require(length == le32toh(request->header.size) &&
			length == sizeof(*request) + (writes ? count : 0),
		"the length's check");
	require((writes || request->header.type == TREAD) && size <= MESSAGE_BYTES &&
			offset <= FILE_BYTES - count,
		"the request's check");
	if (writes)
		memcpy(file + offset, request->data, count);
	else
		memcpy(response->data, file + offset, count);
	*response =
		(struct response){ { htole32(size), request->header.type + 1, request->header.tag },
				   request->count };
	return size;
}

static void accept_client(void)
{
	struct rdma_addrinfo hints = { RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP }, *address;
	struct ibv_qp_init_attr attr = { .cap = { 1, 2 * DEPTH, 1, 1 }, .sq_sig_all = 1 };
	struct rdma_cm_id *listener;

	require(!rdma_getaddrinfo("127.0.0.1", "5640", &hints, &address), "rdma_getaddrinfo");
	require(!rdma_create_ep(&listener, address, NULL, &attr) && !rdma_listen(listener, 1),
		"listening");
	puts("listening");
	fflush(stdout);
	require(!rdma_get_request(listener, &id), "rdma_get_request");
	mr = rdma_reg_msgs(id, &memory, sizeof(memory));
	require(!!mr, "rdma_reg_msgs");
	for (int i = 0; i < 2 * DEPTH; i++)
		await_request(memory.requests[i]);
	require(!rdma_accept(id, NULL), "rdma_accept");
}

int main(void)
{
	struct ibv_wc wc, sent;

	accept_client();
	while (rdma_get_recv_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS) {
		void *request = (void *)(uintptr_t)wc.wr_id;
		const size_t size = answer(request, wc.byte_len);

		await_request(request);
		require(!rdma_post_send(id, NULL, memory.response, size, mr, 0), "rdma_post_send");
		require(rdma_get_send_comp(id, &sent) == 1, "rdma_get_send_comp");
	}
	return 1;
}
