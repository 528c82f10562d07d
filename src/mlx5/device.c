// SPDX-License-Identifier: BSD-2-Clause
// Recognising the device.
#include <stdbool.h>

bool mlx5dv_is_supported(void *device)
{
	(void)device;
	return false;
}
