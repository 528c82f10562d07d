// SPDX-License-Identifier: BSD-2-Clause
/* Making MADs, and asking with them. */
#include "mad.h"

#include <stdlib.h>

static int close_port(void *fd)
{
	const int result = umad_close_port(*(int *)fd);

	free(fd);
	return result;
}

static struct agent new_agent(uint8_t class, uint8_t rmpp_version, uint64_t methods)
{
	struct umad_reg_attr attr = { class, class == UMAD_CLASS_SUBN_ADM ? 2 : 1,
				      .method_mask = { methods }, .oui = TEST_OUI,
				      .rmpp_version = rmpp_version };
	const int fd = umad_open_port("mlx5_0", 1);
	uint32_t id;

	assert_true(fd >= 0);
	assert_ok(umad_register2(fd, &attr, &id));
	return (struct agent){ fd, (int)id };
}

struct agent open_agent(uint8_t class, uint8_t rmpp_version, uint64_t methods)
{
	const struct agent agent = new_agent(class, rmpp_version, methods);

	*(int *)own_with(malloc(sizeof(int)), close_port, "memory") = agent.fd;
	return agent;
}

static struct mad *next_buffer(void)
{
	static struct mad buffers[8];
	static unsigned int count;

	return memset(&buffers[count++ % ARRAY_SIZE(buffers)], 0, sizeof(*buffers));
}

struct mad *new_mad(uint8_t class, uint8_t method, uint16_t attribute, uint32_t modifier,
		    uint16_t lid)
{
	const bool is_smp =
		class == UMAD_CLASS_SUBN_LID_ROUTED || class == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
	struct mad *mad = next_buffer();
	static uint32_t tid;

	mad->header = (struct umad_hdr){ 1,
					 class,
					 class == UMAD_CLASS_SUBN_ADM ? 2 : 1,
					 method,
					 .tid = htobe64(++tid),
					 .attr_id = htobe16(attribute),
					 .attr_mod = htobe32(modifier) };
	if (class == VENDOR_CLASS)
		write_be(mad->vendor.oui, 3, TEST_OUI);
	umad_set_addr(mad, lid, !is_smp, 0, is_smp ? 0 : (int)UMAD_QKEY);
	mad->length = MAD_SIZE;
	return mad;
}

struct mad *directed(uint8_t method, uint16_t attribute, uint32_t modifier, const char *path)
{
	struct mad *mad =
		new_mad(UMAD_CLASS_SUBN_DIRECTED_ROUTE, method, attribute, modifier, PERMISSIVE);

	mad->smp.dr_slid = mad->smp.dr_dlid = PERMISSIVE;
	mad->smp.hop_cnt = strlen(path);
	memcpy(mad->smp.initial_path + 1, path, mad->smp.hop_cnt);
	return mad;
}

void send_mad(struct agent agent, struct mad *mad, int timeout_ms, int retries)
{
	assert_ok(umad_send(agent.fd, agent.id, mad, mad->length, timeout_ms, retries));
}

struct mad *await_mad(struct agent agent)
{
	struct mad *mad = next_buffer();

	mad->length = sizeof(mad->bytes);
	assert_int_equal(umad_recv(agent.fd, mad, &mad->length, DEADLINE_MS), agent.id);
	return mad;
}

struct mad *check_status(struct mad *mad, int status)
{
	const uint8_t class = mad->header.mgmt_class;
	const struct agent agent = new_agent(class, class == UMAD_CLASS_SUBN_ADM, 0);
	const ib_mad_addr_t address = mad->user.addr;
	const uint32_t tid = be64toh(mad->header.tid);

	send_mad(agent, mad, status == NO_ANSWER ? QUIET_MS : DEADLINE_MS, 0);
	*mad = *await_mad(agent);
	assert_int_equal((uint32_t)be64toh(mad->header.tid), tid);
	assert_int_equal(umad_status(mad) ? NO_ANSWER
					  : be16toh(mad->header.status) & ~UMAD_SMP_DIRECTION,
			 status);
	assert_ok(umad_close_port(agent.fd));
	mad->user.addr = address;
	return mad;
}

struct mad *as_set(struct mad *mad)
{
	mad->header.method = UMAD_METHOD_SET;
	mad->header.status = 0;
	mad->smp.hop_ptr = 0;
	if (be16toh(mad->header.attr_id) == UMAD_SM_ATTR_PORT_INFO) {
		mad->smp.data[32] &= 0xf0;
		mad->smp.data[33] &= 0x0f;
	}
	return mad;
}

uint64_t read_be(const uint8_t *bytes, size_t count)
{
	uint64_t value = 0;

	while (count--)
		value = value << 8 | *bytes++;
	return value;
}

void write_be(uint8_t *bytes, size_t count, uint64_t value)
{
	for (; count--; value >>= 8)
		bytes[count] = value;
}

uint64_t port_counter(uint16_t lid, uint8_t port, size_t offset, size_t count)
{
	struct mad *mad = new_mad(UMAD_CLASS_PERF_MGMT, UMAD_METHOD_GET, 0x12, 0, lid);

	mad->bytes[65] = port;
	return read_be(check_status(mad, 0)->bytes + 64 + offset, count);
}

void set_lft_entry(uint16_t switch_lid, uint16_t lid, uint8_t port)
{
	struct mad *mad = as_set(check_status(smp_get(switch_lid, LINEAR_FT, lid / 64), 0));

	mad->smp.data[lid % 64] = port;
	check_status(mad, 0);
}
