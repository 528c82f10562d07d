/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a module sees of the C library. Its everyday words are left out, because a module may use
 * them for its own. A file that wants them includes the library's headers first.
 */
#ifndef VERBATIM_LINUX_LIBC_H
#define VERBATIM_LINUX_LIBC_H

#include <linux/types.h>

#ifdef __KERNEL__
#define accept libc_accept
#define bind libc_bind
#define clock libc_clock
#define connect libc_connect
#define div libc_div
#define index libc_index
#define listen libc_listen
#define rand libc_rand
#define random libc_random
#define recv libc_recv
#define remove libc_remove
#define rename libc_rename
#define send libc_send
#define shutdown libc_shutdown
#define socket libc_socket
#define system libc_system
#define time libc_time
#endif

#include <ctype.h>
#include <endian.h>
#include <limits.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#ifdef __KERNEL__
#undef accept
#undef bind
#undef clock
#undef connect
#undef div
#undef index
#undef listen
#undef rand
#undef random
#undef recv
#undef remove
#undef rename
#undef send
#undef shutdown
#undef socket
#undef system
#undef time

/* Linux defines only the one that holds, and modules ask which. */
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#undef __BIG_ENDIAN
#else
#undef __LITTLE_ENDIAN
#endif
#endif

#endif
