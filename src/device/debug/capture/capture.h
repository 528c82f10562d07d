/* SPDX-License-Identifier: BSD-2-Clause */
/* --capture: every packet of this process, written as the RoCE v2 frames that a card would send. */
#ifndef VB_DEVICE_DEBUG_CAPTURE_CAPTURE_H
#define VB_DEVICE_DEBUG_CAPTURE_CAPTURE_H

#include "link/channel.h"
#include "util/explain.h"

/* As the device starts, and as it stops or the process exits. Nothing here fails the program. */
void capture_start(void);
void capture_finish(void);
/* In a forked child. */
void capture_forget(void);

/* Before any program starts: whether the capture can be written. Empties it, unless @keep. */
bool vb_capture_prepare(bool keep, struct vb_reason *why);

/* Needs the channel's lock for that direction. @comment may be NULL. */
void capture_packet(struct vb_channel *channel, const struct vb_packet *packet, bool outbound,
		    const char *comment);

#endif
