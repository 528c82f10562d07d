/* SPDX-License-Identifier: BSD-2-Clause */
/* Gives an order to the fabric's running programs, through each member's socket. For anyone. */
#ifndef VB_LINK_ORDERS_H
#define VB_LINK_ORDERS_H

#include <stdbool.h>

/* @reply is NULL if the process is stopped or busy. Then it takes the order when it goes on. */
typedef void vb_order_listener(int pid, char *reply, void *context);

/*
 * Returns the number of other members that it has reached, or negative errno. With a listener it
 * waits until they have carried the order out, or for 3 s.
 */
int vb_give_order(const char *text, vb_order_listener *hear, void *context);

#endif
