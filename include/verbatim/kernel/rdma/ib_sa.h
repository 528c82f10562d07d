/* SPDX-License-Identifier: BSD-2-Clause */
/* Path records. The calls that ask the subnet administrator are absent. */
#ifndef VERBATIM_KERNEL_RDMA_IB_SA_H
#define VERBATIM_KERNEL_RDMA_IB_SA_H

#include <rdma/ib_verbs.h>

/* The bits of a multicast join's state. */
enum ib_sa_mc_join_states {
	FULLMEMBER_JOIN,
	NONMEMBER_JOIN,
	SENDONLY_NONMEBER_JOIN,
	SENDONLY_FULLMEMBER_JOIN,
};

enum sa_path_rec_type {
	SA_PATH_REC_TYPE_IB,
	SA_PATH_REC_TYPE_ROCE_V1,
	SA_PATH_REC_TYPE_ROCE_V2,
};

struct sa_path_rec {
	union ib_gid dgid, sgid;
	__be64 service_id;
	__be32 flow_label;
	u8 hop_limit, traffic_class, reversible, numb_path;
	__be16 pkey;
	u8 sl;
	u8 mtu_selector, mtu;
	u8 rate_selector, rate;
	u8 packet_life_time_selector, packet_life_time;
	u8 preference;
	struct {
		__be16 dlid, slid;
	} ib;
	enum sa_path_rec_type rec_type;
};

#define sa_path_is_roce(path) ((path)->rec_type != SA_PATH_REC_TYPE_IB)
#define sa_path_get_dlid(path) htonl(ntohs((path)->ib.dlid))
#define sa_path_get_slid(path) htonl(ntohs((path)->ib.slid))

#endif
