// SPDX-License-Identifier: BSD-2-Clause
/* The stack of objects to destroy when a test ends. */
#include "harness.h"

#include <ftw.h>
#include <sys/mman.h>

struct owned_object {
	void *object;
	destructor_fn destructor;
	const char *what;
	struct owned_object *older;
};

static _Thread_local struct owned_object *newest;

#define DEFINE_DESTRUCTOR(type, function) \
	int destruct_##type(void *object) \
	{                                 \
		return function(object);  \
	}
FOR_EACH_OWNED_TYPE(DEFINE_DESTRUCTOR)

void *own_with(void *object, destructor_fn destructor, const char *what)
{
	if (!object)
		fail_msg("%s: %s", what, strerror(errno));

	struct owned_object *entry = malloc(sizeof(*entry));

	if (!entry)
		abort();
	*entry = (struct owned_object){ object, destructor, what, newest };
	newest = entry;
	return object;
}

static struct owned_object take(void *object)
{
	for (struct owned_object **link = &newest; *link; link = &(*link)->older) {
		struct owned_object entry = **link;

		if (entry.object == object) {
			free(*link);
			*link = entry.older;
			return entry;
		}
	}
	fail_msg("%p is not owned", object);
	abort();
}

void disown(void *object)
{
	take(object);
}

void destroy_owned(void *object)
{
	struct owned_object entry = take(object);
	int error = entry.destructor(object);

	if (error)
		fail_msg("destroying %s gave %d", entry.what, error);
}

void destroy_all_owned(void)
{
	while (newest)
		destroy_owned(newest->object);
}

/* The mapping's length is kept in the lower of two pages before the memory. */
static int unmap_pages(void *pages)
{
	size_t *mapping = (size_t *)((char *)pages - 2 * page_size());

	return munmap(mapping, *mapping);
}

void *owned_pages(size_t size)
{
	size_t page = page_size();
	size_t length = (size + page - 1) / page * page + 3 * page;
	char *mapping =
		mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(mapping, MAP_FAILED);
	/* Only a hint, which makes a gigabyte several times quicker to fill. */
	if (size >= 4 * MIB)
		madvise(mapping, length, MADV_HUGEPAGE);
	*(size_t *)mapping = length;
	assert_ok(mprotect(mapping + page, page, PROT_NONE));
	assert_ok(mprotect(mapping + length - page, page, PROT_NONE));
	return own_with(mapping + 2 * page, unmap_pages, "pages");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status;
	(void)kind;
	(void)walk;
	return remove(path);
}

static int remove_directory(void *path)
{
	int error = nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

	/* A peer inherits the directory, and may have been quicker. */
	if (error && errno == ENOENT)
		error = 0;
	free(path);
	return error;
}

const char *owned_directory(void)
{
	char *path;

	assert_true(asprintf(&path, "%s/verbatim-test-XXXXXX", getenv("TMPDIR") ?: "/tmp") > 0);
	return own_with(mkdtemp(path), remove_directory, "mkdtemp");
}
