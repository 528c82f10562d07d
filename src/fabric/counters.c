// SPDX-License-Identifier: BSD-2-Clause
/* The device's counters. */
#include "fabric/counters.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "fabric/fabric_file.h"
#include "util/fabric_dir.h"

const struct vb_counter_info vb_counter_info[VB_COUNTER_COUNT] = {
#define X(constant, name, meaning) [VB_COUNT_##constant] = { name, meaning },
	VB_COUNTERS(X)
#undef X
};

static _Atomic uint64_t *own_counters;

void counters_copy_to(_Atomic uint64_t *own)
{
	own_counters = own;
}

void vb_count(enum vb_counter counter, uint64_t amount)
{
	if (!amount)
		return;
	atomic_fetch_add_explicit(&fabric_page->counters[counter], amount, memory_order_relaxed);
	if (own_counters)
		atomic_fetch_add_explicit(&own_counters[counter], amount, memory_order_relaxed);
}

static int read_page(struct fabric_page *page, struct vb_reason *why)
{
	int dir = vb_fabric_dir_open(why), file, err = 0;

	if (dir < 0)
		return dir;
	file = openat(dir, FABRIC_FILE, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	if ((file < 0 && errno != ENOENT) || (file >= 0 && read(file, page, sizeof(*page)) < 0)) {
		err = -errno;
		vb_reason_set(why, "cannot read %s/" FABRIC_FILE ": %m", vb_fabric_dir_path());
	}
	if (file >= 0)
		close(file);
	close(dir);
	return err;
}

int vb_counters_read(uint64_t values[VB_COUNTER_COUNT], struct vb_reason *why)
{
	struct fabric_page page = { 0 };
	int err = read_page(&page, why);

	if (err)
		return err;
	if (page.version && page.version != FABRIC_VERSION) {
		vb_reason_set(why, "the fabric %s belongs to another version of Verbatim",
			      vb_fabric_dir_path());
		return -EPROTO;
	}
	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		values[i] = page.counters[i];
	return 0;
}
