// SPDX-License-Identifier: BSD-2-Clause
/* A module with parameters and files, whose names are those of the C library's functions. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/uaccess.h>
#include <rdma/rdma_cm.h>

static int index = 1, time[3], times, init_result;
static bool random;
static char *system = "none", socket[8];
static uint64_t bytes_written;

module_param(index, int, 0444);
MODULE_PARM_DESC(index, "A number.");
module_param(init_result, int, 0);
module_param_array(time, int, &times, 0);
module_param(random, bool, 0);
module_param(system, charp, 0);
module_param_string(label, socket, sizeof(socket), 0);

static DECLARE_COMPLETION(never);

static ssize_t send(struct file *file, const char __user *buffer, size_t count, loff_t *position)
{
	char *line = memdup_user_nul(buffer, count);
	int errno = 0;

	if (IS_ERR(line))
		return PTR_ERR(line);
	pr_info("got %s", line);
	if (sysfs_streq(line, "wait"))
		errno = wait_for_completion_interruptible(&never);
	else if (sysfs_streq(line, "hang"))
		wait_for_completion(&never);
	else if (sysfs_streq(line, "bad"))
		errno = -EINVAL;
	kfree(line);
	bytes_written += count;
	return errno ?: (ssize_t)count;
}

static int show(struct seq_file *file, void *unused)
{
	seq_printf(file, "%llu\n", bytes_written);
	return 0;
}

static int accept(struct inode *inode, struct file *file)
{
	return single_open(file, show, NULL);
}

static const struct proc_ops ops = { .proc_open = accept,
				     .proc_read = seq_read,
				     .proc_write = send,
				     .proc_lseek = seq_lseek,
				     .proc_release = single_release };

static int __init connect(void)
{
	pr_info("%d %d %s '%s' %d:%d,%d\n", index, random, system, socket, times, time[0], time[1]);
	pr_debug("debugging\n");
	if (init_result)
		return init_result;
	return proc_create("file", 0666, proc_mkdir("sample", NULL), &ops) ? 0 : -ENOMEM;
}

static void __exit remove(void)
{
	remove_proc_subtree("sample", NULL);
	pr_info("unloaded, %s\n", msleep_interruptible(1) ? "interrupted" : "in peace");
}

module_init(connect);
module_exit(remove);
MODULE_LICENSE("Dual BSD/GPL");
