/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What releases of rdma-core after 44 added to the ABI, under names of our own, so that one build
 * serves programs built against 44 to 65, whichever of those headers it was itself built with.
 * tests/clients/test_layouts.py has the compiler compare them with the headers that have them.
 */
#ifndef VB_VERBS_COMPAT_H
#define VB_VERBS_COMPAT_H

#include <infiniband/verbs.h>

enum {
	VB_QP_EX_WITH_FLUSH = 1 << 11,
	VB_QP_EX_WITH_ATOMIC_WRITE = 1 << 12,
	VB_IBV_WR_FLUSH = 14,
	VB_IBV_WR_ATOMIC_WRITE = 15,
	VB_EVENT_DEVICE_SPEED_CHANGE = IBV_EVENT_WQ_FATAL + 1,
	VB_PARENT_DOMAIN_ALLOW_UNPROTECTED = 1 << 2,
};

struct ibv_buf;
struct ibv_comp_cntr;
struct ibv_comp_cntr_caps;
struct ibv_comp_cntr_init_attr;
struct ibv_dmah;
struct ibv_dmah_init_attr;
struct ibv_mr_init_attr;
struct ibv_qp_attach_comp_cntr_attr;

/* struct ibv_fd_arr */
struct vb_fd_arr {
	int *arr;
	uint32_t count;
};

/* struct ibv_mr_init_attr */
struct vb_mr_init_attr {
	size_t length;
	int access;
	uint64_t comp_mask;
	uint64_t iova;
	void *addr;
	int fd;
	uint64_t fd_offset;
	struct ibv_dmah *dmah;
	struct ibv_buf *buf;
};

struct vb_dmah_init_attr {
	uint32_t comp_mask;
	uint32_t cpu_id;
	uint8_t ph;
	uint8_t tph_mem_type;
};

enum {
	VB_DMAH_CPU_ID = 1 << 0,
	VB_DMAH_HINT = 1 << 1,
	VB_DMAH_MEMORY_TYPE = 1 << 2,
};

enum {
	VB_REG_MR_IOVA = 1 << 0,
	VB_REG_MR_ADDR = 1 << 1,
	VB_REG_MR_FD = 1 << 2,
	VB_REG_MR_FD_OFFSET = 1 << 3,
	VB_REG_MR_DMAH = 1 << 4,
	VB_REG_MR_BUF = 1 << 5,
};

/* The name of the private version moves with rdma-core's releases. */
#define IN_PRIVATE_VERSION(name, release)                                       \
	extern __typeof__(name) name##_##release __attribute__((alias(#name))); \
	__asm__(".symver " #name "_" #release ", " #name "@IBVERBS_PRIVATE_" #release)
#define IN_EVERY_PRIVATE_VERSION(name) \
	IN_PRIVATE_VERSION(name, 34);  \
	IN_PRIVATE_VERSION(name, 57);  \
	IN_PRIVATE_VERSION(name, 59);  \
	IN_PRIVATE_VERSION(name, 64);  \
	IN_PRIVATE_VERSION(name, 65)

#define VB_END_OF(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

/* struct ibv_port_attr, with what follows port_cap_flags2. */
union vb_port_attr {
	struct ibv_port_attr attr;
	struct {
		char older[VB_END_OF(struct ibv_port_attr, port_cap_flags2)];
		uint32_t active_speed_ex;
	} newer;
};

/* The exported ibv_query_port() serves programs whose struct ended still earlier. */
#define VB_PORT_ATTR_OLDEST VB_END_OF(struct ibv_port_attr, flags)

/* struct ibv_qp_ex, with the operations that follow wr_abort. */
union vb_qp_ex {
	struct ibv_qp_ex ex;
	struct {
		char older[VB_END_OF(struct ibv_qp_ex, wr_abort)];
		void (*wr_atomic_write)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
					const void *value);
		void (*wr_flush)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
				 size_t length, uint8_t placement, uint8_t selectivity);
	} newer;
};

/*
 * struct verbs_context grows at its start. Programs reach the six operations of releases 45 to 65
 * through exported functions only, and so find the slots empty if they look.
 */
struct vb_verbs_context {
	void *newer[6];
	struct verbs_context known;
};

#endif
