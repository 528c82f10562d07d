// SPDX-License-Identifier: BSD-2-Clause
/* Ties the module to the device. */
#include "kernel/linux/runtime.h"

#include "device/device.h"
#include "util/random.h"

/* From here on the core holds the program to the rules of a module. */
static __attribute__((constructor)) void announce(void)
{
	static const struct vb_module_hooks hooks = { .unmappable = unmappable_memory };

	vb_module = &hooks;
}

int runtime_start(void)
{
	VB_TSAN_HIDE();
	static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
	static bool started;
	int error = 0;

	if (smp_load_acquire(&started))
		return 0;

	LOCKED(&starting);

	vb_check_start();
	if (!started)
		error = vb_device_get();
	smp_store_release(&started, !error);
	return error;
}

int admit(const void *object, const char *what)
{
	return IS_ERR_OR_NULL(object) ? vb_refuse(EINVAL, "there is no %s", what)
				      : vb_device_admit(vb_epoch);
}

void get_random_bytes(void *buffer, size_t length)
{
	for (size_t done = 0; done < length; done += sizeof(u64)) {
		const u64 word = get_random_u64();

		memcpy((char *)buffer + done, &word, min(length - done, sizeof(word)));
	}
}

u64 get_random_u64(void)
{
	return vb_random();
}
