/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Receiving Ethernet frames: work queues, indirection tables and flows. In Linux 6.12 only
 * ib_create_wq() and ib_destroy_wq_user() are exported; the other functions are extensions.
 */
#ifndef VERBATIM_IB_FLOW_H
#define VERBATIM_IB_FLOW_H

#include <verbatim/ib_wr.h>

enum ib_wq_type {
	IB_WQT_RQ
};

enum ib_wq_state {
	IB_WQS_RESET,
	IB_WQS_RDY,
	IB_WQS_ERR
};

struct ib_wq {
	struct ib_device *device;
	struct ib_uwq_object *uobject;
	void *wq_context;
	void (*event_handler)(struct ib_event *event, void *wq_context);
	struct ib_pd *pd;
	struct ib_cq *cq;
	u32 wq_num;
	enum ib_wq_state state;
	enum ib_wq_type wq_type;
	atomic_t usecnt;
	struct rdma_restrack_entry res;
	struct vb_qp *hw;
};

struct ib_wq_init_attr {
	void *wq_context;
	enum ib_wq_type wq_type;
	u32 max_wr;  /* written back */
	u32 max_sge; /* written back */
	struct ib_cq *cq;
	void (*event_handler)(struct ib_event *event, void *wq_context);
	u32 create_flags;
};

enum ib_wq_attr_mask {
	IB_WQ_STATE = 1 << 0,
	IB_WQ_CUR_STATE = 1 << 1,
	IB_WQ_FLAGS = 1 << 2,
};

struct ib_wq_attr {
	enum ib_wq_state wq_state;
	enum ib_wq_state curr_wq_state;
	u32 flags;
	u32 flags_mask;
};

struct ib_wq *ib_create_wq(struct ib_pd *pd, struct ib_wq_init_attr *wq_attr);
int ib_modify_wq(struct ib_wq *wq, struct ib_wq_attr *wq_attr, u32 wq_attr_mask);
int ib_post_wq_recv(struct ib_wq *wq, const struct ib_recv_wr *wr,
		    const struct ib_recv_wr **bad_wr);
/* -EBUSY while it is in an indirection table. */
int ib_destroy_wq_user(struct ib_wq *wq, struct ib_udata *udata);

enum ib_rx_hash_fields {
	IB_RX_HASH_SRC_IPV4 = 1 << 0,
	IB_RX_HASH_DST_IPV4 = 1 << 1,
	IB_RX_HASH_SRC_IPV6 = 1 << 2,
	IB_RX_HASH_DST_IPV6 = 1 << 3,
	IB_RX_HASH_SRC_PORT_TCP = 1 << 4,
	IB_RX_HASH_DST_PORT_TCP = 1 << 5,
	IB_RX_HASH_SRC_PORT_UDP = 1 << 6,
	IB_RX_HASH_DST_PORT_UDP = 1 << 7,
};

struct ib_rwq_ind_table {
	struct ib_device *device;
	atomic_t usecnt;
	u32 ind_tbl_num;
	u32 log_ind_tbl_size;
	struct ib_wq **ind_tbl;
	struct rdma_restrack_entry res;
};

struct ib_rwq_ind_table_init_attr {
	u32 log_ind_tbl_size;
	struct ib_wq **ind_tbl; /* copied */
};

struct ib_rwq_ind_table *ib_create_rwq_ind_table(struct ib_device *device,
						 struct ib_rwq_ind_table_init_attr *init_attr);
/* -EBUSY while a QP uses it. */
int ib_destroy_rwq_ind_table(struct ib_rwq_ind_table *table);

enum ib_flow_attr_type {
	IB_FLOW_ATTR_NORMAL,
	IB_FLOW_ATTR_ALL_DEFAULT,
	IB_FLOW_ATTR_MC_DEFAULT,
	IB_FLOW_ATTR_SNIFFER
};

enum ib_flow_flags {
	IB_FLOW_ATTR_FLAGS_DONT_TRAP = 1 << 1,
};

enum ib_flow_spec_type {
	IB_FLOW_SPEC_ETH = 0x20,
	IB_FLOW_SPEC_IPV4 = 0x30,
	IB_FLOW_SPEC_IPV6 = 0x31,
	IB_FLOW_SPEC_TCP = 0x40,
	IB_FLOW_SPEC_UDP = 0x41,
	IB_FLOW_SPEC_ACTION_TAG = 0x1000,
	IB_FLOW_SPEC_ACTION_DROP = 0x1001,
};

struct ib_flow_eth_filter {
	u8 dst_mac[6];
	u8 src_mac[6];
	__be16 ether_type;
	__be16 vlan_tag;
};

struct ib_flow_spec_eth {
	u32 type;
	u16 size;
	struct ib_flow_eth_filter val, mask;
};

struct ib_flow_ipv4_filter {
	__be32 src_ip;
	__be32 dst_ip;
	u8 proto;
	u8 tos;
	u8 ttl;
	u8 flags;
};

struct ib_flow_spec_ipv4 {
	u32 type;
	u16 size;
	struct ib_flow_ipv4_filter val, mask;
};

struct ib_flow_ipv6_filter {
	u8 src_ip[16];
	u8 dst_ip[16];
	__be32 flow_label;
	u8 next_hdr;
	u8 traffic_class;
	u8 hop_limit;
};

struct ib_flow_spec_ipv6 {
	u32 type;
	u16 size;
	struct ib_flow_ipv6_filter val, mask;
};

struct ib_flow_tcp_udp_filter {
	__be16 dst_port;
	__be16 src_port;
};

struct ib_flow_spec_tcp_udp {
	u32 type;
	u16 size;
	struct ib_flow_tcp_udp_filter val, mask;
};

struct ib_flow_spec_action_tag {
	u32 type;
	u16 size;
	u32 tag_id;
};

struct ib_flow_spec_action_drop {
	u32 type;
	u16 size;
};

union ib_flow_spec {
	struct {
		u32 type;
		u16 size;
	};
	struct ib_flow_spec_eth eth;
	struct ib_flow_spec_ipv4 ipv4;
	struct ib_flow_spec_ipv6 ipv6;
	struct ib_flow_spec_tcp_udp tcp_udp;
	struct ib_flow_spec_action_tag flow_tag;
	struct ib_flow_spec_action_drop drop;
};

struct ib_flow_attr {
	enum ib_flow_attr_type type;
	u16 size;
	u16 priority;
	u32 flags;
	u8 num_of_specs;
	u32 port;
	union ib_flow_spec flows[]; /* each begins `size` bytes after the one before */
};

struct ib_flow {
	struct ib_qp *qp;
	struct ib_device *device;
	struct rdma_restrack_entry res;
	struct vb_flow *hw;
};

struct ib_flow *ib_create_flow(struct ib_qp *qp, struct ib_flow_attr *flow_attr);
int ib_destroy_flow(struct ib_flow *flow);

#endif
