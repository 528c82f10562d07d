// SPDX-License-Identifier: BSD-2-Clause
/* Files whose text one function writes, and copies to and from the reader. */
#include "kernel/linux/runtime.h"

int single_open(struct file *file, int (*show)(struct seq_file *file, void *item), void *data)
{
	const struct seq_file seq = { .show = show, .private = data };

	file->private_data = kmemdup(&seq, sizeof(seq), GFP_KERNEL);
	return file->private_data ? 0 : -ENOMEM;
}

int single_release(struct inode *inode, struct file *file)
{
	struct seq_file *seq = file->private_data;

	(void)inode;
	free(seq->buf);
	kfree(seq);
	return 0;
}

static bool make_room(struct seq_file *seq, size_t more)
{
	const size_t size = roundup_pow_of_two(seq->count + more);
	char *larger = size > seq->size ? realloc(seq->buf, size) : seq->buf;

	seq->failed |= !larger;
	if (larger) {
		seq->buf = larger;
		seq->size = max(seq->size, size);
	}
	return larger;
}

void seq_printf(struct seq_file *seq, const char *format, ...)
{
	va_list arguments;
	const struct va_format text = { format, &arguments };

	va_start(arguments, format);
	if (make_room(seq, snprintf(NULL, 0, "%pV", &text) + 1))
		seq->count += sprintf(seq->buf + seq->count, "%pV", &text);
	va_end(arguments);
}

ssize_t seq_read(struct file *file, char *buffer, size_t count, loff_t *position)
{
	struct seq_file *seq = file->private_data;
	int error = 0;

	if (!*position) {
		seq->count = 0;
		error = seq->show(seq, seq);
	}
	if (error < 0 || seq->failed)
		return error < 0 ? error : -ENOMEM;
	return simple_read_from_buffer(buffer, count, position, seq->buf, seq->count);
}

loff_t seq_lseek(struct file *file, loff_t offset, int whence)
{
	offset += whence == SEEK_CUR ? file->f_pos : 0;
	if ((whence != SEEK_SET && whence != SEEK_CUR) || offset < 0)
		return -EINVAL;
	return file->f_pos = offset;
}

unsigned long copy_from_user(void *to, const void *from, unsigned long count)
{
	might_sleep();
	if (count)
		memcpy(to, from, count);
	return 0;
}

unsigned long copy_to_user(void *to, const void *from, unsigned long count)
{
	might_sleep();
	if (count)
		memcpy(to, from, count);
	return 0;
}

void *memdup_user_nul(const void *from, size_t count)
{
	char *copy = kzalloc(count + 1, GFP_KERNEL);

	return copy ? memcpy(copy, from, count) : ERR_PTR(-ENOMEM);
}

ssize_t simple_read_from_buffer(void *to, size_t count, loff_t *position, const void *from,
				size_t available)
{
	if (*position < 0)
		return -EINVAL;
	if ((size_t)*position >= available)
		return 0;
	count = min(count, available - (size_t)*position);
	copy_to_user(to, (const char *)from + *position, count);
	*position += (loff_t)count;
	return (ssize_t)count;
}
