// SPDX-License-Identifier: BSD-2-Clause
/* Memory that is named by a descriptor, and the handles that say how to reach it. */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "verbs/edge.h"

int vb_verbs_map_dmabuf(int fd, uint64_t offset, size_t length, bool writable,
			struct vb_mapping *mapping)
{
	const size_t skipped = offset % getpagesize();
	struct statfs system;
	struct stat status;
	void *pages;

	if (fstat(fd, &status) || fstatfs(fd, &system))
		return vb_refuse_probe(EBADF, "the descriptor %d is not open", fd);
	/* Only files in memory have seals. */
	if (system.f_type != DMA_BUF_MAGIC && fcntl(fd, F_GET_SEALS) < 0)
		return vb_refuse(EINVAL, "the descriptor %d is neither a dma-buf nor a memfd", fd);
	if (!length || offset > (uint64_t)status.st_size || length > status.st_size - offset)
		return vb_refuse(EINVAL, "the buffer has %jd bytes, not %zu from %" PRIu64 " on",
				 (intmax_t)status.st_size, length, offset);
	pages = mmap(NULL, skipped + length, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED,
		     fd, (off_t)(offset - skipped));
	if (pages == MAP_FAILED)
		return vb_refuse(EINVAL, "the buffer cannot be mapped%s: %m",
				 writable ? " for writing" : "");
	*mapping = (struct vb_mapping){ (char *)pages + skipped, length };
	return 0;
}

void vb_verbs_unmap(const struct vb_mapping *mapping)
{
	const size_t skipped = (uintptr_t)mapping->memory % getpagesize();

	if (mapping->memory)
		munmap(mapping->memory - skipped, skipped + mapping->length);
}

struct ibv_mr *vb_verbs_reg_dmabuf(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				   int fd, unsigned int access)
{
	const unsigned int known = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				   IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
				   IBV_ACCESS_RELAXED_ORDERING;
	struct vb_mapping mapping = { 0 };
	struct ibv_mr *mr;
	int error;

	if (access & ~known)
		return refuse_null(EINVAL, "access %#x has bits that a dma-buf cannot have",
				   access);
	error = vb_verbs_map_dmabuf(fd, offset, length, access & IBV_ACCESS_LOCAL_WRITE, &mapping);
	if (error)
		return return_null(error);
	mr = register_memory(pd, mapping.memory, length, iova, access);
	if (!mr) {
		error = errno;
		vb_verbs_unmap(&mapping);
		return return_null(-error);
	}
	mr->addr = vb_pointer(offset);
	to_user_mr(mr)->mapping = mapping;
	return mr;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	VB_CALL();

	return vb_verbs_reg_dmabuf(pd, offset, length, iova, fd, access);
}

static int remove_dmah(struct ib_uobject *uobject)
{
	struct user_dmah *dmah = container_of(uobject, struct user_dmah, uobject);

	if (atomic_read(&dmah->regions))
		return vb_refuse(EBUSY, "%d regions have the handle", atomic_read(&dmah->regions));
	vb_uobject_remove(uobject);
	free(dmah);
	return 0;
}

static int check_dmah_attr(const struct vb_dmah_init_attr *attr)
{
	const uint32_t steering_tag = VB_DMAH_CPU_ID | VB_DMAH_MEMORY_TYPE;
	const uint32_t tagged = attr->comp_mask & steering_tag;
	cpu_set_t allowed;

	if (attr->comp_mask & ~(steering_tag | VB_DMAH_HINT))
		return vb_refuse(EOPNOTSUPP, "comp_mask %#x has unknown bits", attr->comp_mask);
	if (!(attr->comp_mask & VB_DMAH_HINT) || (tagged && tagged != steering_tag))
		return vb_refuse(EINVAL, "it takes ph, and cpu_id only together with tph_mem_type");
	if (attr->ph > 3 || (tagged && attr->tph_mem_type > 1))
		return vb_refuse(EINVAL, "ph has two bits, and tph_mem_type one");
	if (tagged && !sched_getaffinity(0, sizeof(allowed), &allowed) &&
	    !CPU_ISSET(attr->cpu_id, &allowed))
		return vb_refuse(EPERM, "the thread may not run on processor %u", attr->cpu_id);
	return 0;
}

/* Its hints are for a PCIe bus and change no result, so only its rules hold here. */
struct ibv_dmah *ibv_alloc_dmah(struct ibv_context *context, struct ibv_dmah_init_attr *attr)
{
	VB_CALL();
	const int error = require(context, attr) ?: vb_ucontext_admit(to_ucontext(context))
						 ?: check_dmah_attr((const void *)attr);
	struct user_dmah *dmah = error ? return_null(error) : new_object(sizeof(*dmah));

	if (!dmah)
		return NULL;
	dmah->context = context;
	vb_uobject_add(to_ucontext(context), &dmah->uobject, remove_dmah);
	return (struct ibv_dmah *)dmah;
}

int ibv_dealloc_dmah(struct ibv_dmah *dmah)
{
	VB_CALL();

	return return_errno(require(dmah) ?: vb_device_admit(vb_epoch) ?: remove_dmah(&to_user_dmah(dmah)->uobject));
}
