// SPDX-License-Identifier: BSD-2-Clause
/* Regions of memory that a descriptor names. A memfd stands in for a device's buffer. */
#include <sys/mman.h>

#include "support/harness.h"

enum {
	IOVA = 0x10000,
	BYTES = 1 << 18
};

static int buffer_of(size_t size)
{
	const int fd = memfd_create("buffer", 0);

	assert_ok(ftruncate(fd, (off_t)size));
	return fd;
}

TEST(another_process_writes_and_reads_the_buffer_by_its_iova, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair(.size = BYTES);
	const size_t offset = page_size() + 8;
	const int fd = buffer_of(offset + BYTES);
	struct ibv_mr *mr =
		owned(ibv_reg_dmabuf_mr(ep->pd, offset, BYTES, IOVA + 8, fd, ACCESS_ALL));
	uint8_t *seen = owned_pages(BYTES);

	ep->local.addr = IOVA + 8;
	ep->local.rkey = mr->rkey;
	exchange_addresses(ep);
	memset(ep->buf, 'a' + is_peer(), BYTES);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = BYTES);
	barrier();
	assert_int_equal(pread(fd, seen, BYTES, (off_t)offset), BYTES);
	memset(ep->buf, 'b' - is_peer(), BYTES);
	assert_memory_equal(seen, ep->buf, BYTES);

	/* The region holds the buffer. */
	close(fd);
	barrier();
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = BYTES);
	assert_int_equal(ep->buf[BYTES - 1], 'a' + is_peer());
	barrier();
}

TEST(what_is_no_such_buffer_is_refused)
{
	struct ibv_pd *pd = open_endpoint()->pd;
	const int fd = buffer_of(4096);
	int ends[2];

	assert_ok(pipe(ends));
	assert_refused(ibv_reg_dmabuf_mr(pd, 0, 1, 0, -1, 0), EBADF);
	assert_refused(ibv_reg_dmabuf_mr(pd, 0, 1, 0, ends[0], 0), EINVAL);
	assert_refused(ibv_reg_dmabuf_mr(pd, 1, 4096, 1, fd, 0), EINVAL);
	assert_refused(ibv_reg_dmabuf_mr(pd, 0, 4096, 0, fd, IBV_ACCESS_MW_BIND), EINVAL);
	close(fd);
	close(ends[0]);
	close(ends[1]);
}
