/* SPDX-License-Identifier: BSD-2-Clause */
/* Path records, and asking the subnet administrator for one. */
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

enum ib_sa_selector {
	IB_SA_GT,
	IB_SA_LT,
	IB_SA_EQ,
	IB_SA_BEST,
};

typedef __be64 ib_sa_comp_mask;

#define IB_SA_COMP_MASK(n) cpu_to_be64(1ULL << (n))
#define IB_SA_PATH_REC_SERVICE_ID (IB_SA_COMP_MASK(0) | IB_SA_COMP_MASK(1))
#define IB_SA_PATH_REC_DGID IB_SA_COMP_MASK(2)
#define IB_SA_PATH_REC_SGID IB_SA_COMP_MASK(3)
#define IB_SA_PATH_REC_DLID IB_SA_COMP_MASK(4)
#define IB_SA_PATH_REC_SLID IB_SA_COMP_MASK(5)
#define IB_SA_PATH_REC_RAW_TRAFFIC IB_SA_COMP_MASK(6)
#define IB_SA_PATH_REC_FLOW_LABEL IB_SA_COMP_MASK(8)
#define IB_SA_PATH_REC_HOP_LIMIT IB_SA_COMP_MASK(9)
#define IB_SA_PATH_REC_TRAFFIC_CLASS IB_SA_COMP_MASK(10)
#define IB_SA_PATH_REC_REVERSIBLE IB_SA_COMP_MASK(11)
#define IB_SA_PATH_REC_NUMB_PATH IB_SA_COMP_MASK(12)
#define IB_SA_PATH_REC_PKEY IB_SA_COMP_MASK(13)
#define IB_SA_PATH_REC_QOS_CLASS IB_SA_COMP_MASK(14)
#define IB_SA_PATH_REC_SL IB_SA_COMP_MASK(15)
#define IB_SA_PATH_REC_MTU_SELECTOR IB_SA_COMP_MASK(16)
#define IB_SA_PATH_REC_MTU IB_SA_COMP_MASK(17)
#define IB_SA_PATH_REC_RATE_SELECTOR IB_SA_COMP_MASK(18)
#define IB_SA_PATH_REC_RATE IB_SA_COMP_MASK(19)
#define IB_SA_PATH_REC_PACKET_LIFE_TIME_SELECTOR IB_SA_COMP_MASK(20)
#define IB_SA_PATH_REC_PACKET_LIFE_TIME IB_SA_COMP_MASK(21)
#define IB_SA_PATH_REC_PREFERENCE IB_SA_COMP_MASK(22)

struct sa_path_rec {
	union ib_gid dgid, sgid;
	__be64 service_id;
	__be32 flow_label;
	u8 hop_limit, traffic_class, reversible, numb_path;
	__be16 pkey, qos_class;
	u8 sl;
	u8 mtu_selector, mtu;
	u8 rate_selector, rate;
	u8 packet_life_time_selector, packet_life_time;
	u8 preference;
	struct {
		__be16 dlid, slid;
		u8 raw_traffic;
	} ib;
	enum sa_path_rec_type rec_type;
};

#define sa_path_is_roce(path) ((path)->rec_type != SA_PATH_REC_TYPE_IB)
#define sa_path_get_dlid(path) htonl(ntohs((path)->ib.dlid))
#define sa_path_get_slid(path) htonl(ntohs((path)->ib.slid))

#define sa_path_set_dlid(path, lid) ((path)->ib.dlid = htons(lid))
#define sa_path_set_slid(path, lid) ((path)->ib.slid = htons(lid))

struct ib_sa_client {
	atomic_t users;
	struct completion comp;
};

struct ib_sa_query;

void ib_sa_register_client(struct ib_sa_client *client);
/* Waits until all of its queries have ended. */
void ib_sa_unregister_client(struct ib_sa_client *client);

/*
 * Returns the query's id, or a negative errno. The @callback runs once, and may sleep. Its status
 * is 0, -EINTR, -ETIMEDOUT, or -EINVAL if the administrator has no such path.
 */
int ib_sa_path_rec_get(struct ib_sa_client *client, struct ib_device *device, u32 port_num,
		       struct sa_path_rec *rec, ib_sa_comp_mask comp_mask, unsigned long timeout_ms,
		       gfp_t gfp_mask,
		       void (*callback)(int status, struct sa_path_rec *resp, unsigned int num_prs,
					void *context),
		       void *context, struct ib_sa_query **query);
/* Does nothing for one that has ended. */
void ib_sa_cancel_query(int id, struct ib_sa_query *query);

#endif
