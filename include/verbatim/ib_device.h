/* SPDX-License-Identifier: BSD-2-Clause */
/* Devices: clients, queries, events and counters. */
#ifndef VERBATIM_IB_DEVICE_H
#define VERBATIM_IB_DEVICE_H

#include <pthread.h>
#include <verbatim/kernel_types.h>

#ifndef IB_DEVICE_NAME_MAX
#define IB_DEVICE_NAME_MAX 64
#endif

struct ib_cq;
struct ib_device;
struct ib_qp;
struct ib_srq;
struct ib_wq;

/* The records of user-space handles. The core stores these pointers and never follows them. */
struct ib_uobject;
struct ib_ucq_object;
struct ib_uqp_object;
struct ib_usrq_object;
struct ib_uwq_object;

/* A user-space driver's private request and reply. Kernel-style callers pass NULL. */
struct ib_udata {
	const void *inbuf;
	void *outbuf;
	size_t inlen;
	size_t outlen;
};

/* Who made an object. */
struct rdma_restrack_entry {
	const char *kern_name; /* NULL for an object of libibverbs */
	bool user;
	unsigned int epoch; /* tells what a forked child has inherited */
};

union ib_gid {
	u8 raw[16];
	struct {
		__be64 subnet_prefix;
		__be64 interface_id;
	} global;
};

enum ib_gid_type {
	IB_GID_TYPE_IB,
	IB_GID_TYPE_ROCE,
	IB_GID_TYPE_ROCE_UDP_ENCAP,
};

struct ib_gid_attr {
	struct ib_device *device;
	union ib_gid gid;
	enum ib_gid_type gid_type;
	u16 index;
	u32 port_num;
	atomic_t usecnt; /* extension: the references that callers and objects hold */
};

enum rdma_node_type {
	RDMA_NODE_IB_CA = 1,
	RDMA_NODE_IB_SWITCH,
	RDMA_NODE_IB_ROUTER,
	RDMA_NODE_RNIC,
};

enum rdma_link_layer {
	IB_LINK_LAYER_UNSPECIFIED,
	IB_LINK_LAYER_INFINIBAND,
	IB_LINK_LAYER_ETHERNET,
};

enum ib_device_cap_flags {
	IB_DEVICE_RESIZE_MAX_WR = 1 << 0,
	IB_DEVICE_BAD_PKEY_CNTR = 1 << 1,
	IB_DEVICE_BAD_QKEY_CNTR = 1 << 2,
	IB_DEVICE_AUTO_PATH_MIG = 1 << 4,
	IB_DEVICE_CURR_QP_STATE_MOD = 1 << 7,
	IB_DEVICE_PORT_ACTIVE_EVENT = 1 << 10,
	IB_DEVICE_SYS_IMAGE_GUID = 1 << 11,
	IB_DEVICE_RC_RNR_NAK_GEN = 1 << 12,
	IB_DEVICE_SRQ_RESIZE = 1 << 13,
	IB_DEVICE_MEM_WINDOW = 1 << 17,
	IB_DEVICE_XRC = 1 << 20,
	IB_DEVICE_MEM_MGT_EXTENSIONS = 1 << 21,
	IB_DEVICE_MEM_WINDOW_TYPE_2A = 1 << 23,
	IB_DEVICE_MEM_WINDOW_TYPE_2B = 1 << 24,
	IB_DEVICE_MANAGED_FLOW_STEERING = 1 << 29,
};

enum ib_kernel_cap_flags {
	IBK_LOCAL_DMA_LKEY = 1 << 0,
	IBK_INTEGRITY_HANDOVER = 1 << 1,
	IBK_ON_DEMAND_PAGING = 1 << 2,
	IBK_SG_GAPS_REG = 1 << 3,
	IBK_BLOCK_MULTICAST_LOOPBACK = 1 << 6,
};

enum ib_atomic_cap {
	IB_ATOMIC_NONE,
	IB_ATOMIC_HCA,
	IB_ATOMIC_GLOB
};

struct ib_rss_caps {
	u32 supported_qpts;
	u32 max_rwq_indirection_tables;
	u32 max_rwq_indirection_table_size;
};

enum ib_tm_cap_flags {
	IB_TM_CAP_RNDV_RC = 1 << 0,
};

struct ib_tm_caps {
	u32 max_rndv_hdr_size;
	u32 max_num_tags;
	u32 flags;
	u32 max_ops;
	u32 max_sge;
};

enum ib_odp_general_cap_bits {
	IB_ODP_SUPPORT = 1 << 0,
	IB_ODP_SUPPORT_IMPLICIT = 1 << 1,
};

enum ib_odp_transport_cap_bits {
	IB_ODP_SUPPORT_SEND = 1 << 0,
	IB_ODP_SUPPORT_RECV = 1 << 1,
	IB_ODP_SUPPORT_WRITE = 1 << 2,
	IB_ODP_SUPPORT_READ = 1 << 3,
	IB_ODP_SUPPORT_ATOMIC = 1 << 4,
	IB_ODP_SUPPORT_SRQ_RECV = 1 << 5,
};

struct ib_odp_caps {
	u64 general_caps;
	struct {
		u32 rc_odp_caps;
		u32 uc_odp_caps;
		u32 ud_odp_caps;
		u32 xrc_odp_caps;
	} per_transport_caps;
};

struct ib_device_attr {
	u64 fw_ver;
	__be64 sys_image_guid;
	u64 max_mr_size;
	u64 page_size_cap;
	u32 vendor_id;
	u32 vendor_part_id;
	u32 hw_ver;
	int max_qp;
	int max_qp_wr;
	u64 device_cap_flags;
	u64 kernel_cap_flags;
	int max_send_sge;
	int max_recv_sge;
	int max_sge_rd;
	int max_cq;
	int max_cqe;
	int max_mr;
	int max_pd;
	int max_qp_rd_atom;
	int max_res_rd_atom;
	int max_qp_init_rd_atom;
	enum ib_atomic_cap atomic_cap;
	enum ib_atomic_cap masked_atomic_cap;
	int max_mw;
	int max_mcast_grp;
	int max_mcast_qp_attach;
	int max_total_mcast_qp_attach;
	int max_ah;
	int max_srq;
	int max_srq_wr;
	int max_srq_sge;
	unsigned int max_fast_reg_page_list_len;
	unsigned int max_pi_fast_reg_page_list_len;
	u16 max_pkeys;
	u8 local_ca_ack_delay;
	int sig_prot_cap;
	int sig_guard_cap;
	u64 timestamp_mask;
	u64 hca_core_clock; /* in kHz */
	struct ib_rss_caps rss_caps;
	u32 max_wq_type_rq;
	u32 raw_packet_caps;
	struct ib_tm_caps tm_caps;
	u64 max_dm_size;
	struct ib_odp_caps odp_caps;
	u32 max_sgl_rd; /* a READ into more entries is faster through a region; 0 if it never is */
};

struct rdma_hw_stats;

/* The driver's operations that no function of the API stands for. */
struct ib_device_ops {
	/* Returns NULL on failure. Free the result with rdma_free_hw_stats_struct(). */
	struct rdma_hw_stats *(*alloc_hw_port_stats)(struct ib_device *device, u32 port_num);
	/* Refreshes the counters that are not disabled. Returns how many counters there are. */
	int (*get_hw_stats)(struct ib_device *device, struct rdma_hw_stats *stats, u32 port_num,
			    int index);
};

/* A module's <linux/types.h> names it struct device. */
struct vb_kernel_device {
	const char *name;
	struct vb_kernel_device *parent;
	int numa_node;
};

struct ib_device {
	struct ib_device_ops ops;
	char name[IB_DEVICE_NAME_MAX];
	int num_comp_vectors;
	__be64 node_guid;
	u8 node_type;
	u32 phys_port_cnt;
	struct ib_device_attr attrs;
	struct vb_adapter *hw;
	struct vb_kernel_device dev;
	struct vb_kernel_device *dma_device; /* its PCI function */
	u32 index;
	u32 local_dma_lkey; /* 0, as with mlx5_ib: each PD has its own */
};

enum ib_mtu {
	IB_MTU_256 = 1,
	IB_MTU_512,
	IB_MTU_1024,
	IB_MTU_2048,
	IB_MTU_4096
};

static inline int ib_mtu_enum_to_int(enum ib_mtu mtu)
{
	return mtu >= IB_MTU_256 && mtu <= IB_MTU_4096 ? 128 << mtu : -1;
}

static inline enum ib_mtu ib_mtu_int_to_enum(int bytes)
{
	int mtu = IB_MTU_4096;

	while (mtu > IB_MTU_256 && bytes < 128 << mtu)
		mtu--;
	return (enum ib_mtu)mtu;
}

enum ib_port_state {
	IB_PORT_NOP,
	IB_PORT_DOWN,
	IB_PORT_INIT,
	IB_PORT_ARMED,
	IB_PORT_ACTIVE,
	IB_PORT_ACTIVE_DEFER
};

struct ib_port_attr {
	u64 subnet_prefix;
	enum ib_port_state state;
	enum ib_mtu max_mtu;
	enum ib_mtu active_mtu;
	int gid_tbl_len;
	unsigned int ip_gids : 1;
	u32 port_cap_flags;
	u32 max_msg_sz;
	u32 bad_pkey_cntr;
	u32 qkey_viol_cntr;
	u16 pkey_tbl_len;
	u32 sm_lid;
	u32 lid;
	u8 lmc;
	u8 max_vl_num;
	u8 sm_sl;
	u8 subnet_timeout;
	u8 init_type_reply;
	u8 active_width;
	u16 active_speed;
	u8 phys_state;
	u16 port_cap_flags2;
};

struct ib_client {
	const char *name;
	int (*add)(struct ib_device *device);
	void (*remove)(struct ib_device *device, void *client_data);
	void (*rename)(struct ib_device *device,
		       void *client_data); /* no adapter is ever renamed */
};

/*
 * Calls add() for each device before it returns. If add() fails, remove() is never called. For an
 * adapter that is plugged in or unplugged later, they are called on a thread of their own.
 */
int ib_register_client(struct ib_client *client);
void ib_unregister_client(struct ib_client *client);
void *ib_get_client_data(struct ib_device *device, struct ib_client *client);
void ib_set_client_data(struct ib_device *device, struct ib_client *client, void *data);

int ib_query_port(struct ib_device *device, u32 port_num, struct ib_port_attr *port_attr);
int ib_query_pkey(struct ib_device *device, u32 port_num, u16 index, u16 *pkey);
int ib_find_pkey(struct ib_device *device, u32 port_num, u16 pkey, u16 *index);
enum rdma_link_layer rdma_port_get_link_layer(struct ib_device *device, u32 port_num);

static inline u32 rdma_start_port(const struct ib_device *device)
{
	(void)device;
	return 1;
}

static inline u32 rdma_end_port(const struct ib_device *device)
{
	return device->phys_port_cnt;
}

#define rdma_for_each_port(device, port) \
	for ((port) = rdma_start_port(device); (port) <= rdma_end_port(device); (port)++)

static inline bool rdma_is_port_valid(const struct ib_device *device, unsigned int port_num)
{
	return port_num >= rdma_start_port(device) && port_num <= rdma_end_port(device);
}

static inline bool rdma_protocol_roce(const struct ib_device *device, u32 port_num)
{
	return rdma_port_get_link_layer((struct ib_device *)device, port_num) ==
	       IB_LINK_LAYER_ETHERNET;
}

static inline bool rdma_protocol_ib(const struct ib_device *device, u32 port_num)
{
	return !rdma_protocol_roce(device, port_num);
}

/* An empty slot of the GID table gives -ENOENT here, and -ENODATA from rdma_get_gid_attr(). */
int rdma_query_gid(struct ib_device *device, u32 port_num, int index, union ib_gid *gid);
/* Each result holds a reference, which rdma_put_gid_attr() returns. */
const struct ib_gid_attr *rdma_get_gid_attr(struct ib_device *device, u32 port_num, int index);
const struct ib_gid_attr *rdma_find_gid_by_port(struct ib_device *device, const union ib_gid *gid,
						enum ib_gid_type gid_type, u32 port_num,
						void *ndev);
void rdma_hold_gid_attr(const struct ib_gid_attr *attr);
void rdma_put_gid_attr(const struct ib_gid_attr *attr);

enum ib_event_type {
	IB_EVENT_CQ_ERR,
	IB_EVENT_QP_FATAL,
	IB_EVENT_QP_REQ_ERR,
	IB_EVENT_QP_ACCESS_ERR,
	IB_EVENT_COMM_EST,
	IB_EVENT_SQ_DRAINED,
	IB_EVENT_PATH_MIG,
	IB_EVENT_PATH_MIG_ERR,
	IB_EVENT_DEVICE_FATAL,
	IB_EVENT_PORT_ACTIVE,
	IB_EVENT_PORT_ERR,
	IB_EVENT_LID_CHANGE,
	IB_EVENT_PKEY_CHANGE,
	IB_EVENT_SM_CHANGE,
	IB_EVENT_SRQ_ERR,
	IB_EVENT_SRQ_LIMIT_REACHED,
	IB_EVENT_QP_LAST_WQE_REACHED,
	IB_EVENT_CLIENT_REREGISTER,
	IB_EVENT_GID_CHANGE,
	IB_EVENT_WQ_FATAL,
};

/*
 * Every event handler runs on the device's service thread with no lock held, and must not wait for
 * the device. In a module, those of a QP and of a port have another thread, and may sleep.
 */
struct ib_event {
	struct ib_device *device;
	union {
		struct ib_cq *cq;
		struct ib_qp *qp;
		struct ib_srq *srq;
		struct ib_wq *wq;
		u32 port_num;
	} element;
	enum ib_event_type event;
};

/* For the events of a port or of the whole device. */
struct ib_event_handler {
	struct ib_device *device;
	void (*handler)(struct ib_event_handler *handler, struct ib_event *event);
	struct vb_list list;
};

#define INIT_IB_EVENT_HANDLER(pointer, device_, handler_) \
	(*(pointer) = (struct ib_event_handler){          \
		 (device_), (handler_), { &(pointer)->list, &(pointer)->list } })

void ib_register_event_handler(struct ib_event_handler *event_handler);
void ib_unregister_event_handler(struct ib_event_handler *event_handler);
/* Passes an event of a port or of the device to every handler in this process. */
void ib_dispatch_event(const struct ib_event *event);
const char *ib_event_msg(enum ib_event_type event);

struct rdma_stat_desc {
	const char *name;
	unsigned int flags;
	const void *priv;
};

#define RDMA_HW_STATS_DEFAULT_LIFESPAN 10

/* A jiffy is a millisecond here. */
struct rdma_hw_stats {
	pthread_mutex_t lock;
	unsigned long timestamp;
	unsigned long lifespan;
	const struct rdma_stat_desc *descs;
	unsigned long *is_disabled;
	int num_counters;
	u64 value[];
};

/* Borrows @descs. Returns NULL on failure. */
struct rdma_hw_stats *rdma_alloc_hw_stats_struct(const struct rdma_stat_desc *descs,
						 int num_counters, unsigned long lifespan);
void rdma_free_hw_stats_struct(struct rdma_hw_stats *stats);

#endif
