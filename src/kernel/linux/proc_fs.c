// SPDX-License-Identifier: BSD-2-Clause
/* A module's files in /proc. */
#include "kernel/linux/runtime.h"

struct proc_dir_entry {
	struct list_head link;
	char *path;		    /* below /proc */
	const struct proc_ops *ops; /* NULL for a directory */
	int (*show)(struct seq_file *file, void *item);
	void *data;
};

/* An open file has a copy of its entry, which the module may remove meanwhile. */
struct open_file {
	struct file file;
	struct inode inode;
	struct proc_dir_entry entry;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(entries);

/* What follows @directory and its '/' in @path; "" if they are the same; or NULL. */
static const char *below(const char *path, const char *directory)
{
	const size_t length = strlen(directory);

	if (strncmp(path, directory, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return path + length + !!path[length];
}

static struct proc_dir_entry *find(const char *name, const struct proc_dir_entry *parent)
{
	struct proc_dir_entry *entry;

	list_for_each_entry(entry, &entries, link) {
		const char *rest = parent ? below(entry->path, parent->path) : entry->path;

		if (rest && !strcmp(rest, name))
			return entry;
	}
	return NULL;
}

static void free_entry(struct proc_dir_entry *entry)
{
	kfree(entry->path);
	kfree(entry);
}

static struct proc_dir_entry *add(const char *name, struct proc_dir_entry *parent,
				  struct proc_dir_entry contents)
{
	struct proc_dir_entry *entry = kmemdup(&contents, sizeof(contents), GFP_KERNEL);

	if (!entry)
		return NULL;
	entry->path = kasprintf(GFP_KERNEL, "%s%s%s", parent ? parent->path : "", parent ? "/" : "",
				name);

	LOCKED(&lock);

	if (entry->path &&
	    !WARN(find(name, parent), "/proc/%s is registered already", entry->path)) {
		list_add(&entry->link, &entries);
		return entry;
	}
	free_entry(entry);
	return NULL;
}

struct proc_dir_entry *proc_create_data(const char *name, umode_t mode,
					struct proc_dir_entry *parent, const struct proc_ops *ops,
					void *data)
{
	(void)mode;
	return add(name, parent, (struct proc_dir_entry){ .ops = ops, .data = data });
}

static int open_single(struct inode *inode, struct file *file)
{
	return single_open(file, container_of(file, struct open_file, file)->entry.show,
			   pde_data(inode));
}

struct proc_dir_entry *proc_create_single_data(const char *name, umode_t mode,
					       struct proc_dir_entry *parent,
					       int (*show)(struct seq_file *file, void *item),
					       void *data)
{
	static const struct proc_ops ops = { .proc_open = open_single,
					     .proc_read = seq_read,
					     .proc_release = single_release };

	(void)mode;
	return add(name, parent,
		   (struct proc_dir_entry){ .ops = &ops, .show = show, .data = data });
}

static void remove_tree(struct proc_dir_entry *top)
{
	struct proc_dir_entry *entry, *next;

	list_del(&top->link);
	list_for_each_entry_safe(entry, next, &entries, link) {
		if (below(entry->path, top->path)) {
			list_del(&entry->link);
			free_entry(entry);
		}
	}
	free_entry(top);
}

void proc_remove(struct proc_dir_entry *entry)
{
	LOCKED(&lock);

	if (entry)
		remove_tree(entry);
}

void remove_proc_entry(const char *name, struct proc_dir_entry *parent)
{
	LOCKED(&lock);
	struct proc_dir_entry *entry = find(name, parent);

	if (!WARN(!entry, "there is no file '%s' to remove", name))
		remove_tree(entry);
}

static int look_up(const char *path, struct proc_dir_entry *copy)
{
	LOCKED(&lock);
	const struct proc_dir_entry *entry = find(below(path, "/proc") ?: path, NULL);

	if (!entry || !entry->ops)
		return entry ? -EISDIR : -ENOENT;
	*copy = *entry;
	return 0;
}

static int open_file(const char *path, struct open_file *open)
{
	const int error = look_up(path, &open->entry);

	if (error)
		return error;
	open->inode = (struct inode){ .pde_data = open->entry.data };
	open->file = (struct file){ .f_inode = &open->inode };
	return open->entry.ops->proc_open ? open->entry.ops->proc_open(&open->inode, &open->file)
					  : 0;
}

/* Returns @result if that is an error, and else 0. */
static int close_file(struct open_file *open, ssize_t result)
{
	if (open->entry.ops->proc_release)
		open->entry.ops->proc_release(&open->inode, &open->file);
	return (int)min_t(ssize_t, result, 0);
}

int proc_write(const char *path, const char *text, size_t length)
{
	struct open_file open;
	ssize_t result = open_file(path, &open);

	if (result)
		return (int)result;
	for (size_t done = 0; done < length && result >= 0; done += result) {
		result = open.entry.ops->proc_write
				 ? open.entry.ops->proc_write(&open.file, text + done,
							      length - done, &open.file.f_pos)
				 : 0;
		result = result ?: -EIO;
	}
	return close_file(&open, result);
}

int proc_read(const char *path, FILE *to)
{
	struct open_file open;
	ssize_t result = open_file(path, &open);
	char page[PAGE_SIZE];

	if (result)
		return (int)result;
	if (!open.entry.ops->proc_read)
		return close_file(&open, -EIO);
	while (!signal_pending(get_current()) &&
	       (result = open.entry.ops->proc_read(&open.file, page, sizeof(page),
						   &open.file.f_pos)) > 0)
		fwrite(page, 1, min((size_t)result, sizeof(page)), to);
	return close_file(&open, result);
}
