// SPDX-License-Identifier: BSD-2-Clause
/* The buffers of ibv_alloc_buf(), which are ordinary memory. */
#include "verbs/edge.h"

struct ibv_buf {
	struct ib_uobject uobject;
	struct ibv_pd *pd;
	void *memory;
	size_t size;
};

int check_in_buffer(const struct ibv_buf *buf, const struct ibv_pd *pd, const void *address,
		    size_t length)
{
	size_t offset;

	if (!buf || buf->pd != pd)
		return vb_refuse(EINVAL, "the buffer was not allocated from this PD");
	offset = (uintptr_t)address - (uintptr_t)buf->memory;
	if (offset > buf->size || length > buf->size - offset)
		return vb_refuse(EINVAL, "%zu bytes at %p are not inside the buffer of %zu at %p",
				 length, address, buf->size, buf->memory);
	return 0;
}

struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buf, void *addr, size_t length,
			      int access)
{
	VB_CALL();
	const int error = check_in_buffer(buf, pd, addr, length);

	return error ? return_null(error)
		     : register_memory(pd, addr, length, (uintptr_t)addr, access);
}

static int destroy_buf(struct ib_uobject *uobject)
{
	struct ibv_buf *buf = container_of(uobject, struct ibv_buf, uobject);

	vb_uobject_remove(uobject);
	munmap(buf->memory, buf->size);
	free(buf);
	return 0;
}

void *ibv_alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **result)
{
	VB_CALL();
	int error = require(pd, result) ?: vb_device_admit(vb_epoch);
	struct ibv_buf *buf;

	if (!error && !size)
		error = vb_refuse(EINVAL, "the size is 0");
	buf = error ? return_null(error) : new_object(sizeof(*buf));
	if (!buf)
		return NULL;
	buf->memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (buf->memory == MAP_FAILED)
		return abandon(buf, vb_refuse(ENOMEM, "there is no room for %zu bytes", size));
	buf->pd = pd;
	buf->size = size;
	vb_uobject_add(to_ucontext(pd->context), &buf->uobject, destroy_buf);
	*result = buf;
	return buf->memory;
}

void ibv_free_buf(struct ibv_buf *buf)
{
	if (buf)
		destroy_buf(&buf->uobject);
}

int ibv_export_buf_dmabuf_fd(struct ibv_buf *buf)
{
	VB_CALL();

	return return_minus_one(require(buf) ?: vb_refuse(ENODATA, "the buffer is no dma-buf"));
}
