// SPDX-License-Identifier: BSD-2-Clause
/*
 * A classic BPF program, which takes no privilege. It makes a key of each packet, by the rules of
 * steer.c, and compares it with each entry in turn. An entry has a key, and its member's index.
 *
 * All members map the one program, and the kernel copies it from there. So a member that was
 * stopped cannot bring back an old one. Only the constants of entries change, each by one store.
 */
#include "link/roce/steering.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "fabric/directory.h"
#include "fabric/fabric_file.h"
#include "fabric/sharing.h"
#include "link/roce/address.h"
#include "link/roce/host.h"
#include "util/descriptor.h"

enum {
	/* As many as fit net.core.optmem_max, which was 20 KiB until Linux 6.9. */
	BLOCK_ENTRIES = 512,
	ENTRIES = BLOCK_ENTRIES + 128,
	/* Set in every key, because a free entry has 0; and in that of a service. */
	IS_KEY = 1 << 30,
	IS_SERVICE = 1 << 29,
	ANY_SOCKET = INT32_MAX, /* the kernel then picks one by the sender's address and port */

	/* In the UDP payload. */
	QP_BLOCK = 5,
	SRQ_BLOCK = ROCE_BTH_BYTES + 1,
	MAD = ROCE_BTH_BYTES + 8,

	FIRST_XRC_OPCODE = 0xa0,
	FIRST_XRC_RESPONSE = 0xad,
	LAST_XRC_RESPONSE = 0xb2,
	LAST_XRC_OPCODE = 0xbf,
	XRC_MASKED_OPCODES = 0xe6,
};

#define LOAD(size, offset) BPF_STMT(BPF_LD | (size) | BPF_ABS, offset)
#define APPLY(operation, value) BPF_STMT(BPF_ALU | (operation), value)
#define SKIP(count) BPF_STMT(BPF_JMP | BPF_JA, count)
#define IF(test, value, skip_if_so, skip_if_not) \
	BPF_JUMP(BPF_JMP | (test), value, skip_if_so, skip_if_not)

/* The comments give the line that a jump leads to. */
static const struct sock_filter make_key[] = {
	[0] = LOAD(BPF_B, 0),
	[1] = IF(BPF_JEQ, ROLL_CALL_OPCODE, 0, 2), /* 4 */
	[2] = LOAD(BPF_W, offsetof(struct roll_call, index)),
	[3] = BPF_STMT(BPF_RET | BPF_A, 0),

	/* A request of XRC is for the member that has its SRQ. */
	[4] = IF(BPF_JGE, FIRST_XRC_OPCODE, 0, 7),	 /* 12 */
	[5] = IF(BPF_JGE, FIRST_XRC_RESPONSE, 0, 4),	 /* 10 */
	[6] = IF(BPF_JGT, LAST_XRC_RESPONSE, 0, 5),	 /* 12 */
	[7] = IF(BPF_JGT, LAST_XRC_OPCODE, 0, 2),	 /* 10 */
	[8] = IF(BPF_JEQ, XRC_MASKED_OPCODES, 1, 0),	 /* 10 */
	[9] = IF(BPF_JEQ, XRC_MASKED_OPCODES + 1, 0, 2), /* 12 */
	[10] = LOAD(BPF_H, SRQ_BLOCK),
	[11] = SKIP(13), /* 25 */

	/* Block 0 has QP 1, and there the message decides. */
	[12] = LOAD(BPF_H, QP_BLOCK),
	[13] = IF(BPF_JEQ, 0, 0, 11), /* 25 */
	[14] = LOAD(BPF_H, MAD + MAD_ATTRIBUTE),
	[15] = IF(BPF_JEQ, ATTRIBUTE_REQ, 6, 0),      /* 22 */
	[16] = IF(BPF_JEQ, ATTRIBUTE_SIDR_REQ, 5, 0), /* 22 */
	[17] = IF(BPF_JEQ, ATTRIBUTE_SIDR_REP, 2, 0), /* 20 */
	[18] = LOAD(BPF_H, MAD + RECEIVER_ID),
	[19] = SKIP(5), /* 25 */
	[20] = LOAD(BPF_H, MAD + SIDR_REQUEST_ID),
	[21] = SKIP(3), /* 25 */
	[22] = LOAD(BPF_W, MAD + SERVICE_ID + sizeof(uint32_t)),
	[23] = APPLY(BPF_AND, IS_SERVICE - 1),
	[24] = APPLY(BPF_OR, IS_SERVICE),

	[25] = APPLY(BPF_OR, IS_KEY),
};

/* A QP's packets must stay in order. A message goes by lot, so that a repeat finds who runs. */
static const struct sock_filter no_entry[] = {
	LOAD(BPF_H, QP_BLOCK),
	IF(BPF_JEQ, 0, 1, 0),
	BPF_STMT(BPF_RET, ANY_SOCKET),
	LOAD(BPF_W, SKF_AD_OFF + SKF_AD_RANDOM),
};

/* A struct sock_filter. */
struct instruction {
	uint16_t code;
	uint8_t skip_if_so, skip_if_not;
	_Atomic uint32_t value;
};

struct steering_file {
	struct {
		struct sock_filter make_key[ARRAY_SIZE(make_key)];
		struct {
			struct instruction key, index;
		} entries[ENTRIES];
		struct sock_filter no_entry[ARRAY_SIZE(no_entry)];
		struct instruction modulo_sockets, finish;
	} program;
	_Atomic uint32_t owners[ENTRIES]; /* their tickets, or 0 */
};

static struct {
	struct vb_lock lock; /* for our entries, and the index */
	struct steering_file *file;
	_Atomic uint32_t index;
	bool unconfirmed;
} steering;

/* A fabric that is named may span several addresses. */
void steering_path(char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/steering-%s", vb_fabric_dir_path(),
		 vb_address_text(vb_address()).text);
}

/* Every member writes the same, so none waits for the first. */
static void write_fixed_parts(struct steering_file *file)
{
	memcpy(file->program.make_key, make_key, sizeof(make_key));
	for (size_t i = 0; i < ENTRIES; i++) {
		file->program.entries[i].key.code = BPF_JMP | BPF_JEQ;
		file->program.entries[i].key.skip_if_not = 1;
		file->program.entries[i].index.code = BPF_RET;
	}
	memcpy(file->program.no_entry, no_entry, sizeof(no_entry));
	file->program.modulo_sockets.code = BPF_ALU | BPF_MOD;
	file->program.finish.code = BPF_RET | BPF_A;
}

static void free_entry(size_t i)
{
	atomic_store(&steering.file->program.entries[i].key.value, 0);
	atomic_store(&steering.file->owners[i], 0);
}

static bool take_entry(size_t i, uint32_t from)
{
	return atomic_compare_exchange_strong(&steering.file->owners[i], &from, fabric_ticket());
}

static bool is_ours(size_t i)
{
	return vb_load(&steering.file->owners[i]) == fabric_ticket();
}

static void free_if_orphaned(size_t i)
{
	const uint32_t owner = vb_load(&steering.file->owners[i]);

	if (owner && !fabric_ticket_lives(owner) && take_entry(i, owner))
		free_entry(i);
}

int steering_open(void)
{
	char path[PATH_MAX];
	int fd, err;

	steering_path(path);
	err = fabric_add(vb_fabric_dir(), basename(path), S_IFREG | 0600);
	if (err)
		return err;
	fd = openat(vb_fabric_dir(), basename(path), O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	err = fd < 0 ? -errno : vb_file_reserve(fd, 0, sizeof(*steering.file));
	if (!err) {
		steering.file =
			vb_shared_map(fd, sizeof(*steering.file), PROT_READ | PROT_WRITE, NULL);
		err = steering.file ? 0 : -errno;
	}
	vb_fd_close(&fd);
	if (err)
		return err;
	write_fixed_parts(steering.file);
	for (size_t i = 0; i < ENTRIES; i++)
		free_if_orphaned(i);
	return 0;
}

void steering_close(bool forked)
{
	if (steering.file && !forked) {
		for (size_t i = 0; i < ENTRIES; i++)
			if (is_ours(i))
				free_entry(i);
		munmap(steering.file, sizeof(*steering.file));
	}
	memset(&steering, 0, sizeof(steering));
}

static void attach(void)
{
	socket_steer(roce.port, &steering.file->program, sizeof(steering.file->program));
}

static bool we_are_alone(void)
{
	for (size_t i = 0; i < BLOCK_ENTRIES; i++)
		if (atomic_load(&steering.file->owners[i]) && !is_ours(i))
			return false;
	return !steering_index();
}

/* Needs the lock. Of two members that attach at once, the one that copied first may finish last. */
static void publish(void)
{
	attach();
	if (we_are_alone())
		return;
	steering.unconfirmed = true;
	port_check_soon();
}

void steering_confirm(bool for_the_last_time)
{
	vb_lock(&steering.lock);
	if (steering.unconfirmed)
		attach();
	steering.unconfirmed &= !for_the_last_time;
	vb_unlock(&steering.lock);
}

uint32_t steering_index(void)
{
	return vb_load(&steering.index);
}

void steering_lower_index(uint32_t index)
{
	vb_lock(&steering.lock);
	if (index < steering_index()) {
		vb_store(&steering.index, index);
		for (size_t i = 0; i < ENTRIES; i++)
			if (is_ours(i))
				atomic_store(&steering.file->program.entries[i].index.value, index);
		publish();
	}
	vb_unlock(&steering.lock);
}

static bool has_key(size_t i, uint32_t key)
{
	return vb_load(&steering.file->program.entries[i].key.value) == key;
}

static void add(uint32_t key, size_t first, size_t end)
{
	size_t i;

	vb_lock(&steering.lock);
	for (i = first; i < end; i++)
		if (has_key(i, key))
			free_if_orphaned(i);
	for (i = first; i < end && (vb_load(&steering.file->owners[i]) || !take_entry(i, 0)); i++)
		;
	if (i < end) {
		atomic_store(&steering.file->program.entries[i].index.value, steering_index());
		atomic_store(&steering.file->program.entries[i].key.value, key);
		publish();
	}
	vb_unlock(&steering.lock);
}

void steering_add_block(uint32_t block)
{
	add(IS_KEY | block, 0, BLOCK_ENTRIES);
}

void steering_start(uint32_t index)
{
	vb_store(&steering.index, index);
	atomic_store(&steering.file->program.modulo_sockets.value, index + 1);
	steering_add_block(vb_fabric_member());
}

static uint32_t service_key(uint64_t service_id)
{
	return IS_KEY | IS_SERVICE | (service_id & (IS_SERVICE - 1));
}

void steering_add_service(uint64_t service_id)
{
	add(service_key(service_id), BLOCK_ENTRIES, ENTRIES);
}

/* The kernel need not know yet: we can refuse its requests as well as any member. */
void steering_remove_service(uint64_t service_id)
{
	vb_lock(&steering.lock);
	for (size_t i = BLOCK_ENTRIES; i < ENTRIES; i++)
		if (has_key(i, service_key(service_id)) && is_ours(i))
			free_entry(i);
	vb_unlock(&steering.lock);
}
