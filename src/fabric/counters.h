/* SPDX-License-Identifier: BSD-2-Clause */
/* The counters of each port: totals over every process that has used the fabric. */
#ifndef VB_FABRIC_COUNTERS_H
#define VB_FABRIC_COUNTERS_H

#include "fabric/port_id.h"
#include "util/explain.h"

/* Constant, name as in sysfs, and meaning. */
#define VB_COUNTERS(X)                                                                            \
	X(TX_PACKETS, "port_xmit_packets", "packets sent")                                        \
	X(TX_BYTES, "port_xmit_bytes", "payload bytes sent")                                      \
	X(RX_PACKETS, "port_rcv_packets", "packets received")                                     \
	X(RX_BYTES, "port_rcv_bytes", "payload bytes received")                                   \
	X(DIRECT, "direct_operations", "WRITEs that the requester did by itself")                 \
	X(DIRECT_BYTES, "direct_bytes", "bytes that those moved")                                 \
	X(DIRECT_RX, "direct_rcv_operations", "such WRITEs that came to this port")               \
	X(DIRECT_RX_BYTES, "direct_rcv_bytes", "bytes that those moved")                          \
	X(TX_DISCARDS, "port_xmit_discards", "unreliable packets that found no receiver or room") \
	X(RX_ERRORS, "port_rcv_errors", "packets dropped as malformed or misaddressed")           \
	X(OUT_OF_BUFFER, "out_of_buffer", "messages that found no receive")                       \
	X(OUT_OF_SEQUENCE, "out_of_sequence", "packets that came ahead of their turn")            \
	X(DUPLICATES, "duplicate_request", "requests that came again")                            \
	X(SEQUENCE_NAKS, "packet_seq_err", "sequence NAKs received")                              \
	X(RNR_NAKS, "rnr_nak_retry_err", "RNR NAKs received")                                     \
	X(TIMEOUTS, "local_ack_timeout_err", "acknowledgements that did not come in time")        \
	X(REQUESTER_ERRORS, "req_cqe_error", "send completions with an error, flushes aside")     \
	X(RESPONDER_ERRORS, "resp_cqe_error", "receive completions with an error, flushes aside") \
	X(QKEY_VIOLATIONS, "qkey_violations", "datagrams with a wrong Q_Key")                     \
	X(PKEY_VIOLATIONS, "pkey_violations", "packets with a P_Key that their QP does not take") \
	X(LOST, "lost_packets", "packets sent that a cable's loss or MTU took")                   \
	X(LINK_DOWNED, "link_downed",                                                             \
	  "times that the cable was pulled, or a process lost the port")                          \
	X(CQ_OVERRUNS, "cq_overrun", "completions that found their CQ full")

enum vb_counter {
#define X(constant, name, meaning) VB_COUNT_##constant,
	VB_COUNTERS(X)
#undef X
	VB_COUNTER_COUNT
};

struct vb_counter_info {
	const char *name, *meaning;
};

extern const struct vb_counter_info vb_counter_info[VB_COUNTER_COUNT];

/* For members; VB_NO_PORT counts nothing. Channels count their traffic themselves, and add it here
 * now and then. */
void vb_count(vb_port_t port, enum vb_counter counter, uint64_t amount);

/* For a new adapter. */
void counters_clear(uint32_t end);

/* From now on this process also counts in @own, which may be NULL. Nobody may be counting. */
void counters_copy_to(_Atomic uint64_t *own);

/* For anyone: those of @port, or with VB_NO_PORT the sums of all. A new fabric has zeros. */
int vb_counters_read(vb_port_t port, uint64_t values[VB_COUNTER_COUNT], struct vb_reason *why);

/* The sums over @count of the adapters' ends, from @first on. */
int vb_counters_sum(uint32_t first, uint32_t count, uint64_t sums[VB_COUNTER_COUNT],
		    struct vb_reason *why);

/* Of payload. A WRITE on the direct path is in no packet. */
static inline uint64_t vb_bytes_sent(const uint64_t values[VB_COUNTER_COUNT])
{
	return values[VB_COUNT_TX_BYTES] + values[VB_COUNT_DIRECT_BYTES];
}

#endif
