// SPDX-License-Identifier: BSD-2-Clause
/*
 * A write() that is killed stops at a page's end, and would leave half a block. So the file grows
 * only by filler blocks of one page, which readers skip. A block is built inside a filler, through
 * a mapping, and then takes its place. Only between two adjacent stores is the file not whole.
 */
#include "device/debug/capture/pcapng.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/descriptor.h"
#include "util/guarded_copy.h"
#include "util/quiet_write.h"

#define SECTION_BLOCK UINT32_C(0x0a0d0d0a)
#define INTERFACE_BLOCK UINT32_C(1)
#define PACKET_BLOCK UINT32_C(6)
#define FILLER_BLOCK UINT32_C(0x80007662) /* the top bit says: for local use */
#define BYTE_ORDER_MAGIC UINT32_C(0x1a2b3c4d)

enum {
	OPTION_COMMENT = 1,
	OPTION_INTERFACE_NAME = 2,
	OPTION_PACKET_FLAGS = 2,
	OPTION_APPLICATION = 4,
	OPTION_TIME_RESOLUTION = 9,
	FLAG_INBOUND = 1,
	FLAG_OUTBOUND = 2,
	LINKTYPE_ETHERNET = 1,
};

enum {
	FRAMING = 12, /* a block's type, and its length before and after the body */
	FILLER_BYTES = 4096,
	GROWTH = 64 * FILLER_BYTES,
	MAX_OPTION = 96,
};

/* Its body is the head, the data with padding, and the options. */
struct block {
	uint32_t type;
	const void *head, *data;
	uint32_t head_bytes, data_bytes, option_bytes;
	uint8_t options[3 * MAX_OPTION];
};

struct placement {
	const struct block *block;
	uint8_t *at;
	uint32_t length, room; /* of the block, and of the fillers that it goes into */
};

static void add_option(struct block *block, uint16_t code, const void *value, size_t length)
{
	const uint16_t header[2] = { code, vb_min(length, MAX_OPTION - sizeof(header)) };
	uint8_t *to = block->options + block->option_bytes;

	memcpy(to, header, sizeof(header));
	memcpy(to + sizeof(header), value, header[1]);
	block->option_bytes += sizeof(header) + vb_align(header[1], 4);
}

/* Volatile, because the order of these stores is what keeps the file whole. */
static void store(uint8_t *at, uint32_t word)
{
	*(volatile uint32_t *)(void *)at = word;
}

static void frame_filler(uint8_t *at, uint32_t length)
{
	store(at + length - 4, length);
	store(at + 4, length);
}

static void place(void *argument)
{
	const struct placement *placement = argument;
	const struct block *block = placement->block;
	const uint32_t length = placement->length, rest = placement->room - length;
	uint8_t *const at = placement->at, *to = at + 8;

	/* A page fault between two stores that belong together would part them for long. */
	store(at, FILLER_BLOCK);
	frame_filler(at, placement->room);

	memset(to, 0, length - FRAMING);
	to = mempcpy(to, block->head, block->head_bytes);
	if (block->data_bytes)
		memcpy(to, block->data, block->data_bytes);
	memcpy(to + vb_align(block->data_bytes, 4), block->options, block->option_bytes);
	/* The body, before the stores that show it. */
	__asm__ volatile("" ::: "memory");
	if (rest) {
		store(at + length - 4, length);
		store(at + length, FILLER_BLOCK);
		store(at + length + 4, rest);
		store(at + placement->room - 4, rest);
		store(at + 4, length);
	}
	store(at, block->type);
}

static uint64_t filler_end_after(uint64_t offset)
{
	return vb_align(offset + FRAMING, FILLER_BYTES);
}

static void unmap(struct pcapng *file)
{
	if (file->window)
		munmap(file->window, file->size - file->window_start);
	file->window = NULL;
}

/* Writing, unlike a hole, finds a full disk now. It is no cancellation point. */
static int append_filler(struct pcapng *file)
{
	const uint32_t length = filler_end_after(file->size) - file->size;
	uint32_t words[(FILLER_BYTES + FRAMING) / 4] = { FILLER_BLOCK, length };
	struct quiet_write quiet;
	long written;

	words[length / 4 - 1] = length;
	/* The program may have lowered its RLIMIT_FSIZE since the file was opened. */
	quiet_write_begin(&quiet);
	written = syscall(SYS_pwrite64, file->fd, words, length, file->size);
	quiet_write_end(&quiet, written);
	if (written != length)
		return written < 0 ? -errno : -ENOSPC;
	file->size += length;
	return 0;
}

static int grow(struct pcapng *file, uint64_t needed)
{
	const uint64_t wanted = vb_min(needed + vb_min(needed, GROWTH), file->limit);
	struct stat status;
	void *window;
	int err = 0;

	unmap(file);
	if (fstat(file->fd, &status) || (uint64_t)status.st_size != file->size)
		return -ESTALE;
	while (!err && filler_end_after(file->size) <= wanted)
		err = append_filler(file);
	if (file->size < needed)
		return err ?: -EFBIG;
	file->window_start = file->used - file->used % getpagesize();
	window = mmap(NULL, file->size - file->window_start, PROT_READ | PROT_WRITE, MAP_SHARED,
		      file->fd, (off_t)file->window_start);
	if (window == MAP_FAILED)
		return -errno;
	madvise(window, file->size - file->window_start, MADV_DONTFORK);
	file->window = window;
	return 0;
}

static int write_block(struct pcapng *file, const struct block *block)
{
	/* The options end with an empty one. */
	const uint32_t length = FRAMING + block->head_bytes + vb_align(block->data_bytes, 4) +
				block->option_bytes + 4;
	const uint64_t end = file->used + length;
	uint64_t filler_end = file->filler_end;
	struct placement placement = { .block = block, .length = length };
	int err;

	while (filler_end != end && filler_end < end + FRAMING)
		filler_end = filler_end_after(filler_end);
	err = filler_end > file->size ? grow(file, filler_end) : 0;
	if (err)
		return err;
	placement.at = file->window + (file->used - file->window_start);
	placement.room = filler_end - file->used;
	/* Somebody may have cut the file short. */
	if (!vb_guarded(place, &placement))
		return -ESTALE;
	file->used = end;
	file->filler_end = filler_end;
	return 0;
}

static int write_headers(struct pcapng *file, uint32_t snap, const char *interface_name)
{
	static const uint8_t nanoseconds = 9;
	const struct {
		uint32_t magic;
		uint16_t major, minor;
		int64_t length;
	} section_head = { BYTE_ORDER_MAGIC, 1, 0, -1 };
	const struct {
		uint16_t link_type, reserved;
		uint32_t snap;
	} interface_head = { LINKTYPE_ETHERNET, 0, snap };
	struct block section = { SECTION_BLOCK, &section_head, .head_bytes = sizeof(section_head) };
	struct block interface = { INTERFACE_BLOCK, &interface_head,
				   .head_bytes = sizeof(interface_head) };

	add_option(&section, OPTION_APPLICATION, "Verbatim", strlen("Verbatim"));
	add_option(&interface, OPTION_INTERFACE_NAME, interface_name, strlen(interface_name));
	add_option(&interface, OPTION_TIME_RESOLUTION, &nanoseconds, sizeof(nanoseconds));
	return write_block(file, &section) ?: write_block(file, &interface);
}

/* Locks the file, and empties it unless it is a capture to keep. */
static int claim(struct pcapng *file, bool keep)
{
	struct stat status;
	uint32_t type = 0;

	if (fstat(file->fd, &status) || !S_ISREG(status.st_mode))
		return -ESPIPE;
	if (flock(file->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return -EWOULDBLOCK;
	if (fstat(file->fd, &status) || pread(file->fd, &type, sizeof(type), 0) < 0)
		return -errno;
	if (keep && type == SECTION_BLOCK && status.st_size % 4 == 0)
		file->used = file->filler_end = file->size = status.st_size;
	else if (ftruncate(file->fd, 0))
		return -errno;
	return 0;
}

static int open_claimed(struct pcapng *file, const char *path, bool keep, uint64_t limit)
{
	struct rlimit rlimit;
	int err;

	/* Past that limit the program would get SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &rlimit))
		limit = vb_min(limit, rlimit.rlim_cur);
	*file = (struct pcapng){ .limit = limit };
	file->fd =
		vb_fd_keep(open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0600));
	if (file->fd < 0)
		return -errno;
	err = claim(file, keep);
	if (err)
		vb_fd_close(&file->fd);
	return err;
}

int pcapng_open(struct pcapng *file, const char *path, bool keep, uint64_t limit, uint32_t snap,
		const char *interface)
{
	int err = open_claimed(file, path, keep, limit);

	if (err)
		return err;
	err = write_headers(file, snap, interface);
	if (err)
		pcapng_close(file);
	return err;
}

int pcapng_try(const char *path, bool keep, uint64_t limit)
{
	struct pcapng file;
	int err = open_claimed(&file, path, keep, limit);

	if (err)
		return err;
	err = grow(&file, filler_end_after(file.used));
	pcapng_close(&file);
	return err;
}

int pcapng_write(struct pcapng *file, const struct pcapng_frame *frame)
{
	const uint32_t head[] = { 0, frame->time >> 32, frame->time, frame->captured,
				  frame->length };
	const uint32_t flags = frame->outbound ? FLAG_OUTBOUND : FLAG_INBOUND;
	struct block block = { PACKET_BLOCK, head, frame->bytes, sizeof(head),
			       .data_bytes = frame->captured };

	add_option(&block, OPTION_PACKET_FLAGS, &flags, sizeof(flags));
	if (frame->comment)
		add_option(&block, OPTION_COMMENT, frame->comment, strlen(frame->comment));
	return write_block(file, &block);
}

void pcapng_trim(struct pcapng *file)
{
	struct stat status;

	unmap(file);
	if (!fstat(file->fd, &status) && (uint64_t)status.st_size > file->used)
		(void)!ftruncate(file->fd, (off_t)file->used);
	file->size = file->filler_end = file->used;
}

void pcapng_close(struct pcapng *file)
{
	pcapng_trim(file);
	vb_fd_close(&file->fd);
}
