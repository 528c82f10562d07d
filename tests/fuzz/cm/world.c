// SPDX-License-Identifier: BSD-2-Clause
/* Stands in for the device, the fabric, QP 1 and the tasks. libverbatim supplies the rest. */
#include "world.h"

#include <errno.h>
#include <stdlib.h>

#include "cm/faults.h"
#include "cm/service.h"
#include "device/hca/adapter.h"
#include "device/hca/pkey.h"
#include "device/transport/qp.h"
#include "fabric/fabric.h"
#include "fabric/path.h"
#include "mad/gsi.h"
#include "util/clock.h"
#include "util/random.h"

enum {
	MEMBER = 1,
	WIRE_CAPACITY = 256
};

static struct vb_adapter adapter = { .name = "world", .port_count = 1 };

struct world_packet world_wire[WIRE_CAPACITY];
size_t world_wire_length;

static uint64_t now, timer = VB_NEVER, random_state;

/* The build renames clock_gettime() to this in the manager's sources. */
int world_clock(clockid_t clock, struct timespec *time)
{
	(void)clock;
	*time = (struct timespec){ (time_t)(now / VB_SEC), (long)(now % VB_SEC) };
	return 0;
}

uint64_t world_now(void)
{
	return now;
}

static void set_timer(uint64_t due)
{
	timer = due;
}

void world_wait(uint64_t nanoseconds)
{
	uint64_t end = now + nanoseconds;

	while (timer <= end) {
		now = vb_max(now, timer);
		timer = VB_NEVER;
		conn_expire(now);
	}
	now = end;
}

void world_begin(bool ethernet)
{
	static const struct cm_conn_user ids = { id_receive_request, id_receive_event, id_record,
						 id_report_silence, set_timer };
	static bool begun;

	adapter.ethernet = ethernet;
	world_wire_length = 0;
	random_state = 0;
	if (begun)
		return;
	begun = true;
	port_reset();
	ids_reset();
	if (conn_reset(&ids))
		abort();
}

void world_end(void)
{
	world_wait(3600 * VB_SEC);
	/* Whatever has happened, no connection may outlive its id for good. */
	if (timer != VB_NEVER)
		abort();
}

void gsi_send(const struct gsi_peer *to, const uint8_t mad[MAD_SIZE])
{
	(void)to;
	if (world_wire_length < WIRE_CAPACITY)
		memcpy(world_wire[world_wire_length++].mad, mad, MAD_SIZE);
}

struct world_packet world_take(size_t index)
{
	struct world_packet packet = world_wire[index];

	memmove(&world_wire[index], &world_wire[index + 1],
		(--world_wire_length - index) * sizeof(packet));
	return packet;
}

void world_deliver(const uint8_t *mad, size_t length)
{
	const vb_port_t port = vb_first_port();
	struct gsi_peer from = { vb_gsi_qpn(MEMBER), { .src_port = port, .dest_port = port } };

	if (adapter.ethernet) {
		from.av.is_global = true;
		from.av.dgid = vb_port_address(port);
		from.av.sgid = VB_GID_ADDRESS_V2;
	}
	conn_receive(mad, length, &from);
}

static struct vb_cm_id *create_id(enum rdma_port_space ps, vb_cm_handler *handler, void *context)
{
	struct vb_cm_id *id;

	if (vb_cm_create_id(ps, ps == RDMA_PS_UDP ? IBV_QPT_UD : IBV_QPT_RC, handler, context, &id))
		abort();
	return id;
}

static union cm_address listeners_address(void)
{
	return (union cm_address){
		.in = { AF_INET, htobe16(WORLD_PORT), { htobe32(INADDR_LOOPBACK) }, {} }
	};
}

struct vb_cm_id *world_listen(enum rdma_port_space ps, vb_cm_handler *handler, void *context)
{
	struct vb_cm_id *id = create_id(ps, handler, context);
	union cm_address address = listeners_address();

	if (vb_cm_bind(id, &address.generic) || vb_cm_listen(id))
		abort();
	return id;
}

struct vb_cm_id *world_connect(enum rdma_port_space ps, vb_cm_handler *handler, void *context,
			       const struct vb_cm_param *param)
{
	struct vb_cm_id *id = create_id(ps, handler, context);
	union cm_address address = listeners_address();

	if (vb_cm_resolve_addr(id, NULL, &address.generic) || vb_cm_resolve_route(id, 1000) ||
	    vb_cm_connect(id, param, &(struct ibv_ece){}))
		abort();
	return id;
}

/* The rest has nothing to do in a world of one member and one thread. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* clang-format off */
uint64_t vb_random(void) { return random_state += 0x9e3779b97f4a7c15; }

int cm_lock(void) { return 0; }
void cm_unlock(const int *cancel_state) {}
void cm_catch_up(void) {}
int gsi_reach(const struct gsi_peer *peer) { return 0; }

uint32_t vb_fabric_member(void) { return MEMBER; }
uint32_t vb_gsi_qpn(uint32_t member) { return member << VB_BLOCK_BITS; }
uint32_t vb_qpn_member(uint32_t qpn) { return qpn >> VB_BLOCK_BITS; }
int vb_claim(enum vb_claim_space space, uint64_t key) { return 0; }
uint32_t vb_claim_owner(enum vb_claim_space space, uint64_t key) { return MEMBER; }
int vb_group_join(enum vb_claim_space space, uint64_t key) { return 0; }
uint32_t vb_group_next(enum vb_claim_space space, uint64_t key, uint32_t after) { return 0; }
void vb_release(enum vb_claim_space space, uint64_t key) {}
void fabric_note_listen(void) {}

vb_port_t vb_own_port(unsigned int slot, unsigned int number) { return vb_port_in(0, slot, number, adapter.ethernet); }
uint32_t vb_member_host(uint32_t member) { return 0; }
struct vb_path vb_path_between(vb_port_t from, vb_port_t to) { return (struct vb_path){ 0 }; }
uint16_t vb_port_pkey(vb_port_t port, unsigned int index) { return 0xffff; }
vb_port_t vb_port_facing(vb_port_t from, uint32_t host) { return from; }
struct vb_adapter *vb_adapter_of(vb_port_t port) { return &adapter; }
void vb_qp_note_rnr_origin(uint32_t qpn, const char *call, uint8_t count) {}
bool vb_port_is_own(vb_port_t port) { return true; }
struct vb_slot vb_slot_of(vb_port_t port) { return (struct vb_slot){ 0 }; }
bool vb_ports_explain_cut(vb_port_t a, vb_port_t b, struct vb_reason *why) { return false; }
bool vb_link_layers_differ(vb_port_t port, uint32_t number, struct vb_reason *why) { return false; }
vb_port_t vb_port_of_gid(vb_port_t like, const union ibv_gid *gid) { return like; }
vb_port_t vb_port_of_address(vb_port_t like, const union ibv_gid *address) { return VB_NO_PORT; }
int vb_gid_index(vb_port_t port, enum vb_gid_entry entry) { return (int)entry; }
void vb_av_locate(struct vb_av *av) { av->reach = VB_IN_FABRIC; }
__be64 vb_node_guid(vb_port_t port) { return htobe64(0x0102030405060708); }
enum ibv_mtu vb_port_mtu(vb_port_t port) { return IBV_MTU_1024; }
struct vb_resource *vb_resource_add(enum pool_kind kind, const struct vb_adapter *of, uint32_t number) { return NULL; }
/* clang-format on */

bool fault_on_own_request(uint64_t *transaction, struct cm_fate *fate)
{
	return fault_on_peer_request(*transaction, fate);
}

bool fault_on_peer_request(uint64_t transaction, struct cm_fate *fate)
{
	(void)transaction;
	*fate = (struct cm_fate){ 0 };
	return false;
}
