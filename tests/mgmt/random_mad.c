// SPDX-License-Identifier: BSD-2-Clause
/* The first bytes choose among what is valid, so that most MADs reach an agent's depths. */
#include "random_mad.h"

#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define PICK(byte, ...) \
	((const int[]){ __VA_ARGS__ })[(byte) % (sizeof((int[]){ __VA_ARGS__ }) / sizeof(int))]

enum {
	CHOICES = 8,
	MAD_SIZE = 256,
	LONGEST = 1 << 16
};

static void make_plausible(const uint8_t *choice, struct umad_smp *smp)
{
	const bool is_sa = smp->mgmt_class == UMAD_CLASS_SUBN_ADM;

	smp->base_version = 1;
	smp->class_version = is_sa ? 2 : 1;
	smp->method =
		is_sa ? PICK(choice[2], 1, 2, 0x12, 0x15) : PICK(choice[2], 1, 2, 2, 2, 5, 7, 0x81);
	smp->attr_id = htobe16(is_sa ? PICK(choice[3], 1, 0x11, 0x12, 0x13, 0x14, 0x15, 0x18, 0x20,
					    0x30, 0x31, 0x33, 0x35, 0x36, 0x38, 0x38)
				     : PICK(choice[3], 1, 0x10, 0x11, 0x12, 0x14, 0x15, 0x15, 0x16,
					    0x17, 0x18, 0x19, 0x1b, 0x1d, 0x20, 0xff90));
	smp->attr_mod &= htobe32(choice[1] & 2 ? 3 : 0x10030303);
	smp->status = 0;
	if (is_sa && (choice[1] & 4))
		memset(&((struct umad_sa_packet *)smp)->comp_mask, 0, 7);
	if (smp->mgmt_class != UMAD_CLASS_SUBN_DIRECTED_ROUTE)
		return;
	smp->hop_ptr = 0;
	smp->hop_cnt = choice[5] % 5;
	smp->dr_slid = choice[1] & 4 ? 0xffff : htobe16(1);
	smp->dr_dlid = choice[1] & 8 ? 0xffff : htobe16(choice[4] % 8);
	for (int hop = 1; hop <= smp->hop_cnt; hop++)
		smp->initial_path[hop] = hop == 1 ? 1 : smp->initial_path[hop] % 4;
}

void send_bytes(const uint8_t *data, size_t size)
{
	static struct ib_user_mad *umad;
	static int fd;
	uint8_t choice[CHOICES] = { 0 };
	struct umad_smp *smp;
	int class, id;

	if (!umad) {
		fd = umad_open_port("mlx5_0", 1);
		umad = umad_alloc(1, umad_size() + LONGEST);
	}
	if (size < CHOICES)
		return;
	memcpy(choice, data, CHOICES);
	smp = memset(umad_get_mad(umad), 0, MAD_SIZE);
	memcpy(smp, data + CHOICES, size - CHOICES < MAD_SIZE ? size - CHOICES : MAD_SIZE);
	class = PICK(choice[0], 0x01, 0x81, 0x81, 0x03, 0x03, 0x04, 0x33);
	id = umad_register(fd, class, 1, class == 0x03 && choice[6] % 4, NULL);
	if (id < 0)
		abort();
	if (choice[1] % 16 != 15) {
		smp->mgmt_class = class;
		make_plausible(choice, smp);
	}
	umad->addr = (ib_mad_addr_t){ .qpn = htobe32(class % 0x80 != 1),
				      .lid = htobe16(class == 0x03 ? 1 : choice[4] % 8) };
	umad_send(fd, id, umad, choice[7] % 16 ? MAD_SIZE : choice[6], 1000, 0);
	/* What the nodes and the administrator answer is there at once. */
	for (int length = LONGEST; umad_recv(fd, umad, &length, 0) >= 0; length = LONGEST)
		if (!umad_status(umad) && !(smp->method & UMAD_METHOD_RESP_MASK))
			abort();
	umad_unregister(fd, id);
}
