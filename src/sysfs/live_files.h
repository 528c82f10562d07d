/* SPDX-License-Identifier: BSD-2-Clause */
/* A port's files that change: its state, its GID and P_Key tables, and a ConnectX's counters. */
#ifndef VB_SYSFS_LIVE_FILES_H
#define VB_SYSFS_LIVE_FILES_H

#include "fabric/counters.h"

/* A file shows the sum of some of the port's counters. Those of a worn cable stay at 0. */
struct counter_file {
	const char *directory, *name;
	uint32_t sum;	    /* a mask of enum vb_counter */
	unsigned int shift; /* data is counted in words of four bytes */
};

#define OF(counter) (UINT32_C(1) << VB_COUNT_##counter)

/* Here, because the preloaded library must know the names before it may call into any other. */
static const struct counter_file counter_files[] = {
	/* No channel counts an operation on the direct path. */
	{ "counters", "port_xmit_data", OF(TX_BYTES) | OF(DIRECT_BYTES), 2 },
	{ "counters", "port_rcv_data", OF(RX_BYTES) | OF(DIRECT_RX_BYTES), 2 },
	{ "counters", "port_xmit_packets", OF(TX_PACKETS) | OF(DIRECT), 0 },
	{ "counters", "port_rcv_packets", OF(RX_PACKETS) | OF(DIRECT_RX), 0 },
	{ "counters", "port_xmit_discards", OF(TX_DISCARDS), 0 },
	{ "counters", "port_rcv_errors", OF(RX_ERRORS), 0 },
	{ "counters", "VL15_dropped", 0, 0 },
	{ "counters", "excessive_buffer_overrun_errors", 0, 0 },
	{ "counters", "link_downed", OF(LINK_DOWNED), 0 },
	{ "counters", "link_error_recovery", 0, 0 },
	{ "counters", "local_link_integrity_errors", 0, 0 },
	{ "counters", "port_rcv_constraint_errors", 0, 0 },
	{ "counters", "port_rcv_remote_physical_errors", 0, 0 },
	{ "counters", "port_rcv_switch_relay_errors", 0, 0 },
	{ "counters", "port_xmit_constraint_errors", 0, 0 },
	{ "counters", "port_xmit_wait", 0, 0 },
	{ "counters", "symbol_error", 0, 0 },
	{ "hw_counters", "duplicate_request", OF(DUPLICATES), 0 },
	{ "hw_counters", "local_ack_timeout_err", OF(TIMEOUTS), 0 },
	{ "hw_counters", "out_of_buffer", OF(OUT_OF_BUFFER), 0 },
	{ "hw_counters", "out_of_sequence", OF(OUT_OF_SEQUENCE), 0 },
	{ "hw_counters", "packet_seq_err", OF(SEQUENCE_NAKS), 0 },
	{ "hw_counters", "req_cqe_error", OF(REQUESTER_ERRORS), 0 },
	{ "hw_counters", "resp_cqe_error", OF(RESPONDER_ERRORS), 0 },
	{ "hw_counters", "rnr_nak_retry_err", OF(RNR_NAKS), 0 },
};

#undef OF

_Static_assert(VB_COUNTER_COUNT <= 32, "a sum's mask must have a bit for each counter");

/* If @fd is such a file, at the real @path, makes it read as the file would now. */
void vb_sysfs_bring_to_life(int fd, const char *path);

#endif
