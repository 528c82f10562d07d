// SPDX-License-Identifier: BSD-2-Clause
/* A module that is linked before another. */
#include <linux/module.h>

static int __init base_init(void)
{
	pr_info("base loaded\n");
	return 0;
}

static void __exit base_exit(void)
{
	pr_info("base unloaded\n");
}

module_init(base_init);
module_exit(base_exit);
MODULE_LICENSE("Dual BSD/GPL");
