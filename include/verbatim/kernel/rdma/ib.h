/* SPDX-License-Identifier: BSD-2-Clause */
/* Socket addresses of AF_IB. */
#ifndef VERBATIM_KERNEL_RDMA_IB_H
#define VERBATIM_KERNEL_RDMA_IB_H

#include <verbatim/linux.h>

struct ib_addr {
	union {
		u8 sib_addr8[16], sib_raw[16];
		__be16 sib_addr16[8];
		__be32 sib_addr32[4];
		__be64 sib_addr64[2];
		struct {
			__be64 sib_subnet_prefix, sib_interface_id;
		};
	};
};

struct sockaddr_ib {
	unsigned short sib_family;
	__be16 sib_pkey;
	__be32 sib_flowinfo;
	struct ib_addr sib_addr;
	__be64 sib_sid, sib_sid_mask;
	u64 sib_scope_id;
};

#endif
