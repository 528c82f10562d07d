/* SPDX-License-Identifier: BSD-2-Clause */
/* Following what becomes of descriptor 2. Each of these takes a call's result, and returns it. */
#ifndef VB_SYSFS_PRELOAD_DESCRIPTORS_H
#define VB_SYSFS_PRELOAD_DESCRIPTORS_H

#include <stdio.h>

int paths_opened(int fd);
FILE *paths_stream_opened(FILE *stream);
FILE *paths_stream_reopened(FILE *stream);

#endif
