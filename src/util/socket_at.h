/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Unix sockets that are named within an open directory. That needs no path to the directory, which
 * may be too long for an address, or out of reach after setuid() or chroot().
 */
#ifndef VB_UTIL_SOCKET_AT_H
#define VB_UTIL_SOCKET_AT_H

/* Both return 0 or negative errno. */
int vb_bind_at(int socket, int dir, const char *name);
int vb_connect_at(int socket, int dir, const char *name);

#endif
