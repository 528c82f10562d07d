/* SPDX-License-Identifier: BSD-2-Clause */
/* The device's side of link/orders.h. See struct vb_link_client. */
#ifndef VB_DEVICE_DEBUG_ORDERS_H
#define VB_DEVICE_DEBUG_ORDERS_H

#include "util/explain.h"

/* Before the link starts, and when the device has stopped or is a parent's. */
void orders_reset(void);
void order_accept(const char *order, struct vb_reason *reply);
void order_carry_out(const char *order, int socket);

#endif
