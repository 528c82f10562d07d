/* SPDX-License-Identifier: BSD-2-Clause */
/* What the transport reads of a mount. */
#ifndef TESTS_INTEROP_9P_FS_CONTEXT_H
#define TESTS_INTEROP_9P_FS_CONTEXT_H

struct fs_context {
	const char *source;
	void *fs_private;
	struct net *net_ns;
};

#endif
