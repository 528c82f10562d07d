/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues. They are private to their process. */
#ifndef VB_DEVICE_QUEUE_CQ_H
#define VB_DEVICE_QUEUE_CQ_H

#include "device/hca/adapter.h"
#include "device/hca/owner.h"
#include "device/sched/task.h"
#include "util/buffer.h"
#include "util/explain.h"
#include "util/lock.h"

enum vb_cqe_flags {
	VB_CQE_SOLICITED = 1 << 0,
	VB_CQE_SHARED_SLOT = 1 << 1, /* polling adds one to *released; otherwise it sets it */
	VB_CQE_RECEIVE = 1 << 2, /* of a receive queue, which an error's wc.opcode does not tell */
	VB_CQE_DATA = 1 << 3,	 /* the message came in the completion */
	VB_CQE_TAGGED = 1 << 4,	 /* a tag list counts on its being polled */
	VB_CQE_UNEXPECTED = 1 << 5,
	VB_CQE_SCATTER = 1 << 6, /* polling copies that message to scatter_to */
	VB_CQE_FRAME = 1 << 7,
};

/* As in the hdr_type_etc of a card's CQE. */
enum vb_frame_kinds {
	VB_FRAME_VLAN_STRIPPED = 1 << 0,
	VB_FRAME_IP_OPTIONS = 1 << 1,
	VB_FRAME_IPV6 = 1 << 2,
	VB_FRAME_IPV4 = 2 << 2,
	VB_FRAME_TCP = 1 << 4,
	VB_FRAME_UDP = 2 << 4,
	VB_FRAME_TCP_EMPTY_ACK = 3 << 4,
	VB_FRAME_TCP_ACK = 4 << 4,
	VB_FRAME_FRAGMENT = 1 << 7,
	VB_FRAME_L2_OK = 1 << 8,
	VB_FRAME_L3_OK = 1 << 9,
	VB_FRAME_L4_OK = 1 << 10,
};

/* What the device has found out about a frame. */
struct vb_frame_info {
	uint32_t hash;
	uint16_t vlan;
	uint16_t kinds : 12;
	uint16_t hashed : 4; /* twice 1 or 2: IPv4 or IPv6, and above that TCP or UDP */
};

enum {
	VB_CQE_MAX_DATA = 64
};

struct vb_cqe {
	struct ibv_wc wc; /* its opcode may be a VB_WC_* */
	void *owner;	  /* vb_owner::object of the QP, or of an XRC SRQ */
	/* A queue's slots are free again only once their completion has been polled. */
	_Atomic uint32_t *released;
	uint32_t release_to;
	uint16_t flags;
	uint16_t cookie; /* of the work request */
	union {
		uint64_t timestamp;  /* vb_now(), if the CQ takes timestamps */
		const uint8_t *data; /* on its way in; in a CQ it is at cq_data_of() */
	};
	union {
		uint64_t tag; /* tag matching */
		uint64_t scatter_to;
		struct vb_frame_info frame;
	};
	uint32_t mark; /* tag matching: the sender's word; frames: the flow tag; QP 1: the port */
	union {
		uint32_t srqn;
		uint32_t metadata; /* of a frame */
	};
};

enum vb_cq_flags {
	VB_CQ_IGNORE_OVERRUN = 1 << 0,
	VB_CQ_TIMESTAMPS = 1 << 1
};

enum vb_cq_arming {
	VB_CQ_DISARMED,
	VB_CQ_ARMED_SOLICITED,
	VB_CQ_ARMED
};

/* What a compressed CQE has beside a frame's length. */
enum vb_cq_compression {
	VB_CQ_UNCOMPRESSED,
	VB_CQ_WITH_HASH,
	VB_CQ_WITH_CHECKSUM
};

/* An event waits for so many entries, but no longer than the period. Either 0 turns that off. */
struct vb_cq_moderation {
	uint16_t count, microseconds;
};

struct vb_cq_init {
	const struct vb_adapter *adapter; /* NULL for a CQ of QP 1 */
	enum vb_driver driver;
	int entries;
	uint32_t cqe_size; /* a card's, of which half can carry a message; or 0 */
	unsigned int flags;
	struct vb_owner owner;
	/* A completion event, under the rules of vb_owner::event. May be NULL. */
	void (*notify)(void *object);
	const struct vb_allocator *allocator;
};

struct vb_cq {
	struct vb_lock lock;
	_Atomic uint32_t produced, consumed;
	uint32_t capacity; /* 2^k - 1, and so also the ring's mask */
	uint32_t stride;
	struct vb_buffer ring;
	unsigned int epoch, flags;
	enum vb_driver driver;
	enum vb_cq_arming arming;
	_Atomic bool overrun;
	_Atomic(struct cq_ring *) mlx5; /* once a program has taken the ring */
	_Atomic uint32_t cqe_size;	/* a DEVX resize changes it */
	uint32_t number, adapter_index;
	struct vb_owner owner;
	void (*notify)(void *object);
	const struct vb_allocator *allocator;
	struct vb_task fail_users;
	/* For a ring in the program's memory, and set before it. */
	enum vb_cq_compression compression;
	struct vb_cq_moderation moderation;
	uint32_t unannounced; /* entries that moderation holds an event back for */
	struct vb_task announce;
	/* The QPs that have posted since a census last found them idle. */
	struct vb_list senders;
	struct vb_lock census; /* comes before a QP's lock, and keeps them from going */
};

/* Checks the size itself. */
int vb_cq_create(const struct vb_cq_init *init, struct vb_cq **cq);
void vb_cq_destroy(struct vb_cq *cq);

/* Checks the size itself. Returns the new capacity, or negative errno with nothing changed. */
int vb_cq_resize(struct vb_cq *cq, int entries);

/* Makes progress. Returns the number of entries, or negative errno. */
int vb_cq_poll_entries(struct vb_cq *cq, int max, struct vb_cqe *entries);
/* The same for a caller that has checked the epoch. */
int vb_cq_poll(struct vb_cq *cq, int max, struct ibv_wc *wc);

/* Returns 1 if there are unpolled entries, 0 if not, or negative errno. */
int vb_cq_arm(struct vb_cq *cq, enum vb_cq_arming arming);

/* Checks the period itself. */
int vb_cq_moderate(struct vb_cq *cq, struct vb_cq_moderation moderation);

/* For the rest of the device. */
void cq_push(struct vb_cq *cq, const struct vb_cqe *entry);
/* The same in steps, under cq->lock. Returns whether cq_notify() is due. */
bool cq_append(struct vb_cq *cq, const struct vb_cqe *entry);
void cq_notify(struct vb_cq *cq);
/* What the poll does with a message that came in its completion. */
bool cq_scatter(uint64_t address, const void *bytes, uint32_t length, struct vb_reason *why);
/* Removes the entries of one owner, and releases their slots. */
void cq_purge(struct vb_cq *cq, const void *owner);

/* The parts of cq_append(), for mlx5/cq_ring.c. The first two return whether there was room. */
bool cq_store(struct vb_cq *cq, const struct vb_cqe *entry);
VB_COLD bool cq_overrun(struct vb_cq *cq);
bool cq_fires(struct vb_cq *cq, const struct vb_cqe *entry);
void cq_drop_oldest(struct vb_cq *cq);
void cq_release_slot(const struct vb_cqe *entry);

static inline struct vb_cqe *cq_entry_at(const struct vb_cq *cq, uint32_t index)
{
	return (struct vb_cqe *)((char *)cq->ring.memory +
				 (size_t)(index & cq->capacity) * cq->stride);
}

static inline uint8_t *cq_data_of(struct vb_cqe *slot)
{
	return (uint8_t *)(slot + 1);
}

/* Whether so many bytes come in their completion, for a QP that has this @limit. */
static inline bool cq_carries(const struct vb_cq *cq, uint32_t limit, uint32_t length)
{
	return length - 1 < limit && length <= vb_load(&cq->cqe_size) / 2;
}

/* Those of tag matching are no error CQEs on a card, and have all their fields. */
static inline bool cqe_is_error(const struct vb_cqe *entry)
{
	return entry->wc.status != IBV_WC_SUCCESS && entry->wc.status < IBV_WC_TM_ERR;
}

/* Whether a success has a byte_len on a card. */
static inline bool cqe_has_length(const struct vb_cqe *entry)
{
	return entry->flags & VB_CQE_RECEIVE ||
	       (entry->wc.opcode >= IBV_WC_RDMA_READ && entry->wc.opcode <= IBV_WC_FETCH_ADD);
}

/* A card's library writes only the fields that have a meaning, and the others stay as they were. */
static inline void cq_write_wc(const struct vb_cq *cq, struct ibv_wc *wc,
			       const struct vb_cqe *entry)
{
	const struct ibv_wc *from = &entry->wc;

	if (unlikely(cq->driver == VB_DRIVER_GENERIC)) {
		*wc = *from;
		return;
	}
	wc->wr_id = from->wr_id;
	wc->status = from->status;
	wc->qp_num = from->qp_num;
	if (unlikely(from->status != IBV_WC_SUCCESS)) {
		wc->vendor_err = from->vendor_err;
		wc->wc_flags = 0;
		return;
	}
	wc->opcode = from->opcode;
	wc->wc_flags = from->wc_flags;
	if (cqe_has_length(entry))
		wc->byte_len = from->byte_len;
	if (!(entry->flags & VB_CQE_RECEIVE))
		return;
	if (from->wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV))
		wc->imm_data = from->imm_data;
	wc->src_qp = from->src_qp;
	wc->pkey_index = from->pkey_index;
	wc->slid = from->slid;
	wc->sl = from->sl;
	wc->dlid_path_bits = from->dlid_path_bits;
}

static inline uint32_t cq_unpolled(struct vb_cq *cq)
{
	return vb_load(&cq->produced) - vb_load(&cq->consumed);
}

/* Under cq->lock: the next entry, to be written in place. Or NULL, if that takes cq_append(). */
static inline struct vb_cqe *cq_next_plain(struct vb_cq *cq)
{
	if (unlikely(cq->mlx5 || (cq->flags & VB_CQ_TIMESTAMPS) || vb_load(&cq->overrun) ||
		     cq_unpolled(cq) == cq->capacity))
		return NULL;
	return cq_entry_at(cq, vb_load(&cq->produced));
}

/* Shows that entry. Returns whether cq_notify() is due. */
static inline bool cq_add_plain(struct vb_cq *cq, const struct vb_cqe *entry)
{
	vb_bump(&cq->produced, 1);
	return unlikely(cq->arming != VB_CQ_DISARMED) && cq_fires(cq, entry);
}

#endif
