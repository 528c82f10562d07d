// SPDX-License-Identifier: BSD-2-Clause
/* Preloaded, it makes each send() late, as a busy machine may. */
#include <sys/socket.h>
#include <unistd.h>

ssize_t send(int fd, const void *buffer, size_t length, int flags)
{
	usleep(200000);
	return sendto(fd, buffer, length, flags, NULL, 0);
}
