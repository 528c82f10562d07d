/* SPDX-License-Identifier: BSD-2-Clause */
/* A module's files in /proc, which the program's options read and write. */
#ifndef VERBATIM_LINUX_PROC_FS_H
#define VERBATIM_LINUX_PROC_FS_H

#include <verbatim/linux/slab.h>

struct inode {
	void *i_private;
	void *pde_data;
};

struct file {
	struct inode *f_inode;
	void *private_data;
	loff_t f_pos;
};

#define file_inode(file) ((file)->f_inode)
#define pde_data(inode) ((inode)->pde_data)

struct proc_ops {
	int (*proc_open)(struct inode *inode, struct file *file);
	ssize_t (*proc_read)(struct file *file, char __user *buffer, size_t count,
			     loff_t *position);
	ssize_t (*proc_write)(struct file *file, const char __user *buffer, size_t count,
			      loff_t *position);
	loff_t (*proc_lseek)(struct file *file, loff_t offset, int whence);
	int (*proc_release)(struct inode *inode, struct file *file);
};

struct seq_file {
	char *buf;
	size_t count, size;
	bool failed;
	int (*show)(struct seq_file *file, void *item);
	void *private;
};

struct proc_dir_entry;

struct proc_dir_entry *proc_create_data(const char *name, umode_t mode,
					struct proc_dir_entry *parent, const struct proc_ops *ops,
					void *data);
struct proc_dir_entry *proc_create_single_data(const char *name, umode_t mode,
					       struct proc_dir_entry *parent,
					       int (*show)(struct seq_file *file, void *item),
					       void *data);
#define proc_create(name, mode, parent, ops) proc_create_data(name, mode, parent, ops, NULL)
#define proc_create_single(name, mode, parent, show) \
	proc_create_single_data(name, mode, parent, show, NULL)
#define proc_mkdir(name, parent) proc_create(name, 0, parent, NULL)
/* Both remove what is below it too. */
void proc_remove(struct proc_dir_entry *entry);
void remove_proc_entry(const char *name, struct proc_dir_entry *parent);
#define remove_proc_subtree remove_proc_entry

int single_open(struct file *file, int (*show)(struct seq_file *file, void *item), void *data);
int single_release(struct inode *inode, struct file *file);
ssize_t seq_read(struct file *file, char __user *buffer, size_t count, loff_t *position);
loff_t seq_lseek(struct file *file, loff_t offset, int whence);
__printf(2, 3) void seq_printf(struct seq_file *file, const char *format, ...);
#define seq_puts(file, text) seq_printf(file, "%s", text)
#define seq_putc(file, character) seq_printf(file, "%c", character)

/* They return the number of bytes that were not copied, which is 0. */
unsigned long copy_from_user(void *to, const void __user *from, unsigned long count);
unsigned long copy_to_user(void __user *to, const void *from, unsigned long count);
void *memdup_user_nul(const void __user *from, size_t count);
ssize_t simple_read_from_buffer(void __user *to, size_t count, loff_t *position, const void *from,
				size_t available);

#endif
