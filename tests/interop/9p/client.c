// SPDX-License-Identifier: BSD-2-Clause
/*
 * A module that stands in for 9P's client, above Linux's own net/9p/trans_rdma.c. Its threads each
 * write their part of the server's file, read it back in other pieces, and compare.
 */
#include <linux/fs_context.h>
#include <linux/kthread.h>
#include <linux/module.h>

#include <net/9p/9p.h>
#include <net/9p/client.h>
#include <net/9p/transport.h>

#include "protocol.h"

enum {
	THREADS = 8,
	PART = FILE_BYTES / THREADS,
	MOST_DATA = MESSAGE_BYTES - sizeof(struct request),
};

static int rounds = 20;
module_param(rounds, int, 0);

static struct p9_trans_module *transport;
static struct p9_client client = { .msize = MESSAGE_BYTES };
static struct p9_req_t requests[THREADS]; /* by tag */
static DECLARE_COMPLETION(thread_done);
static atomic_t failures;

void v9fs_register_trans(struct p9_trans_module *module)
{
	transport = module;
}

void v9fs_unregister_trans(struct p9_trans_module *module)
{
	transport = NULL;
}

int p9_parse_header(struct p9_fcall *pdu, int32_t *size, int8_t *type, int16_t *tag, int rewind)
{
	const struct header *header = (void *)pdu->sdata;

	*tag = le16_to_cpu(header->tag);
	return le32_to_cpu(header->size) == pdu->size ? 0 : -EINVAL;
}

struct p9_req_t *p9_tag_lookup(struct p9_client *unused, u16 tag)
{
	return tag < THREADS ? &requests[tag] : NULL;
}

void p9_client_cb(struct p9_client *unused, struct p9_req_t *request, int status)
{
	smp_store_release(&request->status, status);
	wake_up(&request->wq);
}

/* The transport is done with what it has sent. */
int p9_req_put(struct p9_client *unused, struct p9_req_t *request)
{
	refcount_dec(&request->refcount);
	wake_up(&request->wq);
	return 0;
}

void p9_fcall_fini(struct p9_fcall *fcall)
{
	kfree(fcall->sdata);
}

static u8 byte_at(size_t offset, int round)
{
	return (offset * 2654435761U >> 13) + round;
}

static bool is_right(const struct response *response, u8 type, size_t offset, u32 count, int round)
{
	for (u32 i = 0; type == TREAD && i < count; i++)
		if (response->data[i] != byte_at(offset + i, round))
			return false;
	return response->header.type == type + 1 && le32_to_cpu(response->count) == count;
}

static bool transact(struct p9_req_t *request, u8 type, size_t offset, u32 count, int round)
{
	struct request *message = (void *)request->tc.sdata;
	bool right;

	request->tc.size = sizeof(*message) + (type == TWRITE ? count : 0);
	*message = (struct request){ { cpu_to_le32(request->tc.size), type,
				       cpu_to_le16(request - requests) },
				     0,
				     cpu_to_le64(offset),
				     cpu_to_le32(count) };
	for (u32 i = 0; type == TWRITE && i < count; i++)
		message->data[i] = byte_at(offset + i, round);
	request->rc.sdata = kmalloc(MESSAGE_BYTES, GFP_KERNEL);
	refcount_set(&request->refcount, 2);
	if (!request->rc.sdata || transport->request(&client, request) ||
	    !wait_event_timeout(request->wq,
				smp_load_acquire(&request->status) == REQ_STATUS_RCVD &&
					refcount_read(&request->refcount) == 1,
				20 * HZ))
		return false;
	right = is_right((void *)request->rc.sdata, type, offset, count, round);
	p9_fcall_fini(&request->rc);
	return right;
}

static bool sweep(struct p9_req_t *request, u8 type, int round)
{
	const size_t start = (request - requests) * PART;

	for (size_t done = 0, count; done < PART; done += count) {
		count = min_t(size_t, PART - done,
			      1 + (done * 40503 + type * 7919 + round) % MOST_DATA);
		if (!transact(request, type, start + done, count, round))
			return false;
	}
	return true;
}

static int check_part(void *argument)
{
	struct p9_req_t *request = argument;

	init_waitqueue_head(&request->wq);
	request->tc.sdata = kmalloc(MESSAGE_BYTES, GFP_KERNEL | __GFP_NOFAIL);
	for (int round = 0; round < rounds && !atomic_read(&failures); round++)
		if (!sweep(request, TWRITE, round) || !sweep(request, TREAD, round))
			atomic_inc(&failures);
	p9_fcall_fini(&request->tc);
	complete(&thread_done);
	return 0;
}

/* Newer kernels parse the options before they call the transport. */
static int connect_transport(void)
{
#ifdef P9_RDMA_PORT
	struct v9fs_context options = { .rdma_opts = { P9_RDMA_PORT, false, DEPTH, DEPTH,
						       P9_RDMA_TIMEOUT } };

	return transport->create(&client, &(struct fs_context){ "127.0.0.1", &options, &init_net });
#else
	return transport->create(&client, "127.0.0.1", (char[]){ "port=5640,sq=32,rq=32" });
#endif
}

static int __init check_file(void)
{
	const int error = connect_transport();

	if (error)
		return error;
	for (int i = 0; i < THREADS; i++)
		BUG_ON(IS_ERR(kthread_run(check_part, &requests[i], "9p/%d", i)));
	for (int i = 0; i < THREADS; i++)
		wait_for_completion(&thread_done);
	transport->close(&client);
	if (atomic_read(&failures))
		return -EIO;
	pr_info("9p: %d MiB written, read and compared\n", rounds * (FILE_BYTES >> 20));
	return 0;
}

module_init(check_file);
MODULE_LICENSE("Dual BSD/GPL");
