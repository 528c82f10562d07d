/* SPDX-License-Identifier: BSD-2-Clause */
/* A port's files that change: its state, its LIDs, its GID and P_Key tables, and its counters. */
#ifndef VB_SYSFS_LIVE_FILES_H
#define VB_SYSFS_LIVE_FILES_H

#include "fabric/counters.h"
#include "fabric/link_counters.h"

/* A file shows one of these kinds of counter; or 0, for what never happens here. */
struct counter_file {
	const char *directory, *name;
	enum {
		ALWAYS_ZERO,
		OF_LINK,  /* enum vb_link_counter */
		OF_DEVICE /* enum vb_counter */
	} kind;
	unsigned int counter;
};

#define LINK(name, counter)                                  \
	{                                                    \
		"counters", name, OF_LINK, VB_LINK_##counter \
	}
#define DEVICE(name, counter)                                      \
	{                                                          \
		"hw_counters", name, OF_DEVICE, VB_COUNT_##counter \
	}

/* Here, because the preloaded library must know the names before it may call into any other. */
static const struct counter_file counter_files[] = {
	LINK("port_xmit_data", XMIT_BYTES),
	LINK("port_rcv_data", RCV_BYTES),
	LINK("port_xmit_packets", XMIT_PACKETS),
	LINK("port_rcv_packets", RCV_PACKETS),
	LINK("port_xmit_discards", XMIT_DISCARDS),
	LINK("port_rcv_errors", RCV_ERRORS),
	LINK("VL15_dropped", VL15_DROPPED),
	LINK("link_downed", DOWNED),
	LINK("symbol_error", SYMBOL_ERRORS),
	{ "counters", "excessive_buffer_overrun_errors" },
	{ "counters", "link_error_recovery" },
	{ "counters", "local_link_integrity_errors" },
	{ "counters", "port_rcv_constraint_errors" },
	{ "counters", "port_rcv_remote_physical_errors" },
	{ "counters", "port_rcv_switch_relay_errors" },
	{ "counters", "port_xmit_constraint_errors" },
	{ "counters", "port_xmit_wait" },
	DEVICE("duplicate_request", DUPLICATES),
	DEVICE("local_ack_timeout_err", TIMEOUTS),
	DEVICE("out_of_buffer", OUT_OF_BUFFER),
	DEVICE("out_of_sequence", OUT_OF_SEQUENCE),
	DEVICE("packet_seq_err", SEQUENCE_NAKS),
	DEVICE("req_cqe_error", REQUESTER_ERRORS),
	DEVICE("resp_cqe_error", RESPONDER_ERRORS),
	DEVICE("rnr_nak_retry_err", RNR_NAKS),
};

#undef LINK
#undef DEVICE

/* What a subnet manager sets. */
static const char *const subnet_files[] = { "cap_mask", "lid", "lid_mask_count", "sm_lid",
					    "sm_sl" };

/* If @fd is such a file, at the real @path, makes it read as the file would now. */
void vb_sysfs_bring_to_life(int fd, const char *path);

#endif
