/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The protocol of stream rsockets, over an RC QP. Data is written straight into the peer's ring,
 * with its length as the immediate. All else is a note, which is sent. Each takes one of the
 * peer's receives, and a window note tells how many of those and of the ring's bytes are free
 * again.
 */
#ifndef VB_RDMACM_RSOCKET_STREAM_H
#define VB_RDMACM_RSOCKET_STREAM_H

#include "rdmacm/rsocket/rsocket.h"

enum {
	RS_PROTOCOL = 0x56425331, /* "VBS1" */
	/*
	 * Window notes need no credit. One is sent when a quarter of the ring or of the credits has
	 * been freed, and the peer must have seen it to use them again: so few are ever unseen.
	 */
	RS_WINDOW_PARTS = 4,
	RS_SPARE_REQUESTS = 16,
};

/* The private data of both sides. */
struct rs_greeting {
	__be32 protocol;
	__be32 ring_size;
	__be64 ring_address;
	__be32 rkey;
	__be32 credits;
	__be32 iomap_size;
	__be32 unused;
};

enum rs_note_type {
	RS_NOTE_WINDOW,
	RS_NOTE_END,
	RS_NOTE_MAPPING,
};

struct rs_note {
	__be32 type;
	union {
		struct {
			__be32 messages, bytes; /* freed since the last one */
		} window;
		struct {
			__be32 index, rkey;
			__be64 offset, address, length; /* 0 bytes undo it */
		} mapping;
	};
};

/* A buffer of ours that riomap() has registered. */
struct rs_mapping {
	struct ibv_mr *mr;
	uint64_t offset;
	bool untold; /* the peer has yet to learn of the last change */
};

/* One of the peer's. */
struct rs_target {
	uint64_t offset, address, length;
	uint32_t rkey;
};

struct rs_stream {
	struct rs_note *notes; /* one for each receive */

	/* Counts of bytes run freely. */
	char *ring;
	uint64_t ring_size, arrived, consumed, told_consumed;
	uint32_t untold_messages;
	bool end_arrived;

	/* Data waits in the outbox until its write completes. */
	char *outbox;
	uint64_t outbox_size, posted, completed;
	uint32_t requests; /* in the send queue */
	bool end_sent;

	uint64_t peer_address, peer_size, written, peer_consumed;
	uint32_t peer_rkey, credits;

	uint32_t iomap_size;
	struct rs_mapping *mappings;
	struct rs_target *targets;
	bool mappings_untold;
	struct rs_mapping *local_mappings; /* with no remote access */
	size_t local_mapping_count;
};

/* stream.c */
int rs_stream_create(struct rsocket *socket, struct rs_greeting *greeting);
int rs_stream_meet(struct rsocket *socket, const struct rdma_conn_param *param);
int rs_stream_post_receives(struct rsocket *socket);
bool rs_stream_has_credit(const struct rsocket *socket);
void rs_stream_send_note(struct rsocket *socket, const struct rs_note *note);
/* 0 if the socket can send now or later, or why it cannot. */
int rs_stream_check_sending(struct rsocket *socket);
/* Moves up to @length bytes to the peer. Returns how many. */
size_t rs_stream_write(struct rsocket *socket, struct rs_cursor *data, size_t length,
		       enum ibv_wr_opcode opcode, uint64_t address, uint32_t rkey);

/* connect.c */
int rs_stream_connect(struct rsocket *socket, const union cm_address *address);
bool rs_stream_event(struct rsocket *socket, const struct rdma_cm_event *event);
/* The connection is over, though what has arrived can still be read. */
void rs_stream_break(struct rsocket *socket);

/* iomap.c */
void rs_iomap_tell(struct rsocket *socket);
void rs_iomap_learn(struct rs_stream *stream, const struct rs_note *note);
void rs_iomap_release(struct rs_stream *stream);

#endif
