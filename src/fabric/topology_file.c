// SPDX-License-Identifier: BSD-2-Clause
/* A fabric's topology, and the sources that it was made from. */
#include "fabric/topology_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fabric/sharing.h"
#include "util/clock.h"
#include "util/descriptor.h"
#include "util/hash.h"
#include "util/random.h"

/* Another layout takes another name. */
#define TOPOLOGY_FILE "topology-1"
#define SOURCE_LINK TOPOLOGY_FILE "-of-%016" PRIx64

enum {
	NAME_BYTES = 48
};

/* A file may change again within one step of its file system's clock, and then shows no sign. */
#define FINE_STEP (20 * VB_MSEC)
#define COARSE_STEP (2 * VB_SEC)

int topology_file_find(const char *directory)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" TOPOLOGY_FILE, directory);
	return access(path, F_OK) ? -errno : 0;
}

int topology_file_map(int dir, struct vb_topology *topology)
{
	int file = openat(dir, TOPOLOGY_FILE, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	struct vb_topology_head head;
	struct stat status;
	void *block = MAP_FAILED;

	if (file < 0)
		return -errno;
	errno = EBADMSG;
	if (pread(file, &head, sizeof(head), 0) == sizeof(head) && !fstat(file, &status) &&
	    (size_t)status.st_size == vb_topology_bytes(&head))
		block = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
	vb_fd_close(&file);
	if (block == MAP_FAILED)
		return -errno;
	*topology = vb_topology_in(block);
	return 0;
}

void topology_file_unmap(struct vb_topology *topology)
{
	munmap((void *)topology->head, vb_topology_bytes(topology->head));
}

int topology_file_write(int dir, const struct vb_topology *topology)
{
	char draft[NAME_BYTES];
	int file, err;

	snprintf(draft, sizeof(draft), TOPOLOGY_FILE ".%" PRIx64, vb_random());
	file = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	if (file < 0)
		return -errno;
	/* Whatever the umask is. */
	fchmod(file, vb_fabric_mode(dir, S_IFREG | 0400));
	err = vb_file_write(file, topology->head, vb_topology_bytes(topology->head));
	if (!err && linkat(dir, draft, dir, TOPOLOGY_FILE, 0) && errno != EEXIST)
		err = -errno;
	unlinkat(dir, draft, 0);
	close(file);
	return err;
}

static uint64_t nanoseconds(struct timespec time)
{
	return time.tv_sec * VB_SEC + time.tv_nsec;
}

uint64_t source_key(void)
{
	const struct vb_settings *settings = vb_settings();
	uint64_t facts[4] = { settings->hosts, settings->devices, settings->ports,
			      settings->rails };
	struct stat status;

	if (settings->topology) {
		if (stat(settings->topology, &status) || !S_ISREG(status.st_mode) ||
		    nanoseconds(status.st_ctim) +
				    (status.st_ctim.tv_nsec ? FINE_STEP : COARSE_STEP) >
			    vb_clock(CLOCK_REALTIME))
			return 0;
		facts[0] = status.st_dev;
		facts[1] = status.st_ino;
		facts[2] = status.st_size;
		facts[3] = nanoseconds(status.st_ctim);
	}
	return vb_hash_bytes(facts, sizeof(facts));
}

uint64_t source_recall(int dir, uint64_t key)
{
	char name[NAME_BYTES], digest[NAME_BYTES] = "";

	snprintf(name, sizeof(name), SOURCE_LINK, key);
	return readlinkat(dir, name, digest, sizeof(digest) - 1) > 0 ? strtoull(digest, NULL, 16)
								     : 0;
}

void source_remember(int dir, uint64_t key, uint64_t digest)
{
	char name[NAME_BYTES], text[NAME_BYTES];

	snprintf(name, sizeof(name), SOURCE_LINK, key);
	snprintf(text, sizeof(text), "%" PRIx64, digest);
	/* If this fails, the next start is only slower. */
	(void)!symlinkat(text, dir, name);
}

/* Returns the length, or negative errno. Only the pages that it fills take memory. */
static ssize_t read_all(const char *path, char *text)
{
	int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status;
	ssize_t length = 0, more;

	if (file < 0)
		return -errno;
	if (!fstat(file, &status) && status.st_size > VB_MAX_TOPOLOGY_BYTES)
		length = VB_MAX_TOPOLOGY_BYTES + 1;
	while (length <= VB_MAX_TOPOLOGY_BYTES && length >= 0 &&
	       (more = TEMP_FAILURE_RETRY(
			read(file, text + length, VB_MAX_TOPOLOGY_BYTES + 1 - length))))
		length = more < 0 ? -errno : length + more;
	close(file);
	return length;
}

static bool read_file(const char *path, struct vb_topology *topology, struct vb_reason *why)
{
	char *text = malloc(VB_MAX_TOPOLOGY_BYTES + 1);
	const ssize_t length = text ? read_all(path, text) : -ENOMEM;
	bool good = false;

	if (length < 0) {
		errno = (int)-length;
		vb_reason_set(why, "%m");
	} else if (length > VB_MAX_TOPOLOGY_BYTES) {
		vb_reason_set(why, "it is longer than the limit of %d MiB",
			      VB_MAX_TOPOLOGY_BYTES >> 20);
	} else {
		text[length] = '\0';
		good = vb_topology_parse(text, length, topology, why);
	}
	free(text);
	return good;
}

bool source_read(struct vb_topology *topology, struct vb_reason *why)
{
	const struct vb_settings *settings = vb_settings();
	const struct vb_blueprint blueprint = { settings->hosts, settings->devices, settings->ports,
						settings->rails };
	struct vb_reason cause;

	if (settings->topology)
		return read_file(settings->topology, topology, &cause) ||
		       vb_because(why, "topology %.160s: %s", settings->topology, cause.text);
	return vb_topology_generate(&blueprint, topology, &cause) ||
	       vb_because(why, "bad --hosts %u: %s", settings->hosts, cause.text);
}
