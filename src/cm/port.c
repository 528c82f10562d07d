// SPDX-License-Identifier: BSD-2-Clause
/*
 * Ports, as claims of the fabric, which death releases.
 *
 * Whether two bindings of a port conflict depends on their addresses. Each therefore leaves marks,
 * by joining groups of the fabric, and a new one looks for the marks that it cannot live with.
 * The port's guard, an exclusive claim, makes looking and marking one step. A port that we choose
 * ourselves needs no marks: it keeps its guard, which is cheaper. It gets them only once it
 * listens, or has a neighbour in this process.
 */
#include "cm/port.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cm/cm.h"
#include "cm/route.h"
#include "device/hca/gid_table.h"
#include "fabric/fabric.h"
#include "link/roce/roce.h"
#include "util/hash.h"
#include "util/hash_table.h"
#include "util/random.h"

enum {
	FIRST_EPHEMERAL = 32768,
	EPHEMERAL_PORTS = 28232, /* Linux's default range */
	/* Their number is 8 times this prime, so every odd stride below it visits them all. */
	STRIDES = 3529,
	GUARD_TRIES = 10,
	GUARD_PAUSE_US = 1000,
	MAX_KEYS = 12,
};

enum kind {
	GUARD,
	IN_USE,	  /* left by every binding that has marks */
	WILDCARD, /* of one family */
	SPECIFIC, /* any one address of a family */
	ADDRESS,
};

enum family {
	IPV4,
	IPV6,
	IB,
	FAMILIES
};

struct keys {
	uint64_t key[MAX_KEYS];
	size_t count;
};

/* A port that this member has bound. */
struct cm_port {
	struct vb_hash_entry by_service;
	struct vb_list bindings;
	struct cm_binding *keeper; /* of the guard: the binding for which we chose the port */
};

/* A group that this member is in. */
struct mark {
	struct vb_hash_entry by_key;
	unsigned int bindings;
	struct cm_binding *listener;
};

static struct {
	struct vb_hash_table ports, marks;
} own;

void port_reset(void)
{
	vb_fork_disown(&own, sizeof(own));
}

static struct cm_port *find_port(uint64_t service_id)
{
	struct vb_hash_entry *entry = vb_hash_find(&own.ports, service_id);

	return entry ? container_of(entry, struct cm_port, by_service) : NULL;
}

static struct mark *find_mark(uint64_t key)
{
	struct vb_hash_entry *entry = vb_hash_find(&own.marks, key);

	return entry ? container_of(entry, struct mark, by_key) : NULL;
}

static enum family family_of(const union cm_address *address)
{
	union ibv_gid gid = cm_address_gid(address);

	if (address->family == AF_IB)
		return IB;
	return vb_gid_is_ipv4(&gid) ? IPV4 : IPV6;
}

static uint64_t make_key(uint32_t host, uint64_t service_id, enum kind kind, enum family family,
			 const union cm_address *address, bool reusable)
{
	struct {
		uint64_t service_id, what;
		union ibv_gid gid;
	} name = { .service_id = service_id,
		   .what = (uint64_t)host << 16 | kind << 8 | family << 1 | reusable };

	if (kind == ADDRESS)
		name.gid = cm_address_gid(address);
	return vb_hash_bytes(&name, sizeof(name));
}

static uint64_t port_key_on(uint32_t host, uint64_t service_id, enum kind kind)
{
	return make_key(host, service_id, kind, IPV4, NULL, false);
}

static uint64_t port_key(uint64_t service_id, enum kind kind)
{
	return port_key_on(vb_cluster()->host, service_id, kind);
}

static bool covers(const struct cm_binding *binding, enum kind kind, enum family family)
{
	enum family own = family_of(&binding->address);

	return family == own || (kind != ADDRESS && own != IPV4 && !binding->af_only);
}

/* Adds a key of @kind for each family that @binding covers. */
static void add_keys(struct keys *keys, const struct cm_binding *binding, enum kind kind,
		     bool reusable)
{
	for (enum family family = IPV4; family < FAMILIES; family++)
		if (covers(binding, kind, family))
			keys->key[keys->count++] =
				make_key(vb_cluster()->host, binding->service_id, kind, family,
					 &binding->address, reusable);
}

static struct keys marks_of(const struct cm_binding *binding)
{
	struct keys keys = { { port_key(binding->service_id, IN_USE) }, 1 };

	if (binding->any) {
		add_keys(&keys, binding, WILDCARD, binding->reusable);
	} else {
		add_keys(&keys, binding, SPECIFIC, binding->reusable);
		add_keys(&keys, binding, ADDRESS, binding->reusable);
	}
	return keys;
}

static struct keys conflicts_of(const struct cm_binding *binding, enum kind kind)
{
	struct keys keys = {};

	for (int reusable = 0; reusable <= !binding->reusable; reusable++)
		add_keys(&keys, binding, kind, reusable);
	return keys;
}

static struct keys listener_keys_of(const struct cm_binding *binding)
{
	struct keys keys = {};

	add_keys(&keys, binding, binding->any ? WILDCARD : ADDRESS, false);
	return keys;
}

/* The keys under which a listener for @address may stand, the most specific first. */
static struct keys listener_keys_for(uint32_t host, uint64_t service_id,
				     const union cm_address *address)
{
	struct keys keys = {};

	if (address->family != AF_IB && !cm_address_is_wildcard(address))
		keys.key[keys.count++] =
			make_key(host, service_id, ADDRESS, family_of(address), address, false);
	keys.key[keys.count++] =
		make_key(host, service_id, WILDCARD, family_of(address), NULL, false);
	return keys;
}

static bool contains(const struct keys *keys, uint64_t key)
{
	for (size_t i = 0; i < keys->count; i++)
		if (keys->key[i] == key)
			return true;
	return false;
}

static void drop_marks(const struct keys *keys, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct mark *mark = find_mark(keys->key[i]);

		if (--mark->bindings)
			continue;
		vb_release(VB_CLAIM_PORT, keys->key[i]);
		vb_hash_remove(&own.marks, &mark->by_key);
		free(mark);
	}
}

static int add_mark(uint64_t key)
{
	struct mark *mark = find_mark(key);

	if (!mark) {
		mark = calloc(1, sizeof(*mark));

		int error = mark ? vb_group_join(VB_CLAIM_PORT, key) : -ENOMEM;

		if (error) {
			free(mark);
			return error;
		}
		vb_hash_add(&own.marks, &mark->by_key, key);
	}
	mark->bindings++;
	return 0;
}

static int add_marks(const struct keys *keys)
{
	for (size_t i = 0; i < keys->count; i++) {
		int error = add_mark(keys->key[i]);

		if (error) {
			drop_marks(keys, i);
			return error;
		}
	}
	return 0;
}

static int ensure_marked(struct cm_binding *binding)
{
	struct keys marks = marks_of(binding);
	int error = binding->marked ? 0 : add_marks(&marks);

	binding->marked = !error;
	return error;
}

static bool marked_elsewhere(uint64_t key)
{
	uint32_t member = vb_group_next(VB_CLAIM_PORT, key, 0);

	if (member == vb_fabric_member())
		member = vb_group_next(VB_CLAIM_PORT, key, member);
	return member != 0;
}

/* @held are the marks that @binding itself has left so far. */
static bool meets(const struct cm_binding *binding, enum kind kind, const struct keys *held)
{
	struct keys conflicts = conflicts_of(binding, kind);

	for (size_t i = 0; i < conflicts.count; i++) {
		const uint64_t key = conflicts.key[i];
		const struct mark *mark = find_mark(key);

		if ((mark && mark->bindings > contains(held, key)) || marked_elsewhere(key))
			return true;
	}
	return false;
}

/* As in Linux's cma_check_port(), only the very same address is "in use". */
static int check_conflicts(const struct cm_binding *binding, const struct keys *held)
{
	if (meets(binding, WILDCARD, held) || (binding->any && meets(binding, SPECIFIC, held)))
		return -EADDRNOTAVAIL;
	return !binding->any && meets(binding, ADDRESS, held) ? -EADDRINUSE : 0;
}

/* Replaces the marks @held by those of @binding, unless it conflicts with another. */
static int mark_under_guard(const struct cm_binding *binding, const struct keys *held)
{
	uint64_t guard = port_key(binding->service_id, GUARD);
	struct keys marks = marks_of(binding);
	int error = vb_claim(VB_CLAIM_PORT, guard);

	/* Its holder is either binding just now, or keeps it. */
	for (int tries = 1; error == -EADDRINUSE && tries < GUARD_TRIES; tries++) {
		usleep(GUARD_PAUSE_US);
		error = vb_claim(VB_CLAIM_PORT, guard);
	}
	if (error)
		return error == -EADDRINUSE && binding->any ? -EADDRNOTAVAIL : error;
	error = check_conflicts(binding, held);
	if (!error)
		error = add_marks(&marks);
	if (!error)
		drop_marks(held, held->count);
	if (!binding->port->keeper)
		vb_release(VB_CLAIM_PORT, guard);
	return error;
}

static int refuse(int error, const struct cm_binding *binding)
{
	if (error == -EADDRINUSE || error == -EADDRNOTAVAIL)
		return vb_refuse(-error, "%s is in use by another id of this fabric",
				 vb_cm_address_text(&binding->address).text);
	return vb_refuse(-error, "cannot claim a port in the fabric: %s", strerror(-error));
}

static int enter_port(struct cm_binding *binding)
{
	struct cm_port *port = find_port(binding->service_id);

	if (!port) {
		port = calloc(1, sizeof(*port));
		if (!port)
			return -ENOMEM;
		vb_list_init(&port->bindings);
		vb_hash_add(&own.ports, &port->by_service, binding->service_id);
	}
	vb_list_append(&port->bindings, &binding->link);
	binding->port = port;
	return 0;
}

/* Returns 0, -EADDRINUSE if anybody has the port, or another negative errno. */
static int keep_port(struct cm_binding *binding)
{
	uint64_t guard = port_key(binding->service_id, GUARD);
	int error = find_port(binding->service_id) ? -EADDRINUSE : vb_claim(VB_CLAIM_PORT, guard);

	if (error)
		return error;
	error = marked_elsewhere(port_key(binding->service_id, IN_USE)) ? -EADDRINUSE
									: enter_port(binding);
	if (error)
		vb_release(VB_CLAIM_PORT, guard);
	else
		binding->port->keeper = binding;
	return error;
}

/* Ports that are taken one after the other would form runs, which each search would have to walk.
 */
static int bind_ephemeral(struct cm_binding *binding)
{
	const uint64_t space = binding->service_id, random = vb_random();
	const uint32_t stride = (random >> 32) % (STRIDES - 1) | 1;
	uint32_t at = (uint32_t)random % EPHEMERAL_PORTS;

	for (int tries = 0; tries < EPHEMERAL_PORTS; tries++) {
		binding->service_id = space | (FIRST_EPHEMERAL + at);

		int error = keep_port(binding);

		if (error != -EADDRINUSE)
			return error ? refuse(error, binding) : 0;
		at = (at + stride) % EPHEMERAL_PORTS;
	}
	return vb_refuse(EADDRNOTAVAIL, "all %d ephemeral ports are in use", EPHEMERAL_PORTS);
}

static void give_up_guard(struct cm_binding *binding)
{
	if (binding->port->keeper != binding)
		return;
	vb_release(VB_CLAIM_PORT, port_key(binding->service_id, GUARD));
	binding->port->keeper = NULL;
}

static int bind_chosen(struct cm_binding *binding)
{
	int error = enter_port(binding);

	if (!error && binding->port->keeper)
		error = ensure_marked(binding->port->keeper);
	if (!error)
		error = mark_under_guard(binding, &(struct keys){});
	binding->marked = !error;
	if (!error)
		return 0;
	port_unbind(binding);
	return refuse(error, binding);
}

int port_share(struct cm_binding *binding)
{
	const struct keys before = marks_of(binding);
	const bool was_reusable = binding->reusable, was_marked = binding->marked;
	int error;

	binding->reusable = true;
	binding->marked = false;
	error = ensure_marked(binding);
	if (error) {
		binding->reusable = was_reusable;
		binding->marked = was_marked;
		return refuse(error, binding);
	}
	if (was_marked)
		drop_marks(&before, before.count);
	give_up_guard(binding);
	return 0;
}

int port_bind(struct cm_binding *binding)
{
	const bool ephemeral = !(uint16_t)binding->service_id;
	int error;

	/* Every GID is the one port's, so an AF_IB address is as good as a wildcard. */
	binding->any = binding->address.family == AF_IB || route_is_any(&binding->address);
	error = ephemeral ? bind_ephemeral(binding) : bind_chosen(binding);
	if (error)
		return error;
	cm_address_set_port(&binding->address, (uint16_t)binding->service_id);
	error = ephemeral && binding->reusable ? port_share(binding) : 0;
	if (error)
		port_unbind(binding);
	return error;
}

/* A listener shares its port with nobody. */
static int stop_sharing(struct cm_binding *binding)
{
	struct keys shared = marks_of(binding);

	binding->reusable = false;

	int error = mark_under_guard(binding, &shared);

	binding->reusable = error;
	return error;
}

static bool takes_requests_for(const struct cm_binding *binding, const union cm_address *address)
{
	struct keys wanted = listener_keys_for(vb_cluster()->host, binding->service_id, address);
	struct keys keys = listener_keys_of(binding);

	for (size_t i = 0; i < wanted.count; i++)
		if (contains(&keys, wanted.key[i]))
			return true;
	return false;
}

bool port_is_private(const struct cm_binding *binding)
{
	return binding->any && cm_address_is_loopback(&binding->address);
}

static bool serves_other_hosts(const struct cm_binding *binding)
{
	union cm_address ours;

	return route_network_address(&ours) && !port_is_private(binding) &&
	       (binding->address.family == AF_IB || takes_requests_for(binding, &ours));
}

static void release_listener_keys(const struct cm_binding *binding)
{
	struct keys keys = listener_keys_of(binding);

	for (size_t i = 0; i < keys.count; i++)
		vb_release(VB_CLAIM_LISTENER, keys.key[i]);
}

/* A listener's keys are among its marks. */
static void set_listening(struct cm_binding *binding, bool listening)
{
	struct keys keys = listener_keys_of(binding);

	for (size_t i = 0; i < keys.count; i++) {
		struct mark *mark = find_mark(keys.key[i]);

		mark->listener = listening ? binding : NULL;
	}
	binding->listening = listening;
}

int port_listen(struct cm_binding *binding)
{
	struct keys keys = listener_keys_of(binding);
	int error = ensure_marked(binding);

	if (!error && binding->reusable)
		error = stop_sharing(binding);
	if (error)
		return refuse(error, binding);
	for (size_t i = 0; i < keys.count && !error; i++)
		error = vb_claim(VB_CLAIM_LISTENER, keys.key[i]);
	if (!error && serves_other_hosts(binding))
		error = vb_service_claim(binding->service_id);
	if (error) {
		release_listener_keys(binding);
		return refuse(error, binding);
	}
	set_listening(binding, true);
	return 0;
}

void port_unbind(struct cm_binding *binding)
{
	struct cm_port *port = binding->port;

	if (!port)
		return;
	if (binding->listening) {
		release_listener_keys(binding);
		if (serves_other_hosts(binding))
			vb_service_release(binding->service_id);
		set_listening(binding, false);
	}
	if (binding->marked) {
		struct keys marks = marks_of(binding);

		drop_marks(&marks, marks.count);
	}
	give_up_guard(binding);
	vb_list_remove(&binding->link);
	if (vb_list_empty(&port->bindings)) {
		vb_hash_remove(&own.ports, &port->by_service);
		free(port);
	}
	binding->port = NULL;
	binding->marked = false;
}

uint32_t port_listening_member(uint32_t host, uint64_t service_id, const union cm_address *address)
{
	struct keys keys = listener_keys_for(host, service_id, address);
	uint32_t member = 0;

	for (size_t i = 0; i < keys.count && !member; i++)
		member = vb_claim_owner(VB_CLAIM_LISTENER, keys.key[i]);
	return member;
}

uint32_t port_holding_member(uint32_t host, uint64_t service_id)
{
	return vb_group_next(VB_CLAIM_PORT, port_key_on(host, service_id, IN_USE), 0)
		       ?: vb_claim_owner(VB_CLAIM_PORT, port_key_on(host, service_id, GUARD));
}

struct cm_binding *port_find_holder(uint64_t service_id)
{
	struct cm_port *port = find_port(service_id);

	return port ? container_of(port->bindings.prev, struct cm_binding, link) : NULL;
}

struct cm_binding *port_find_listener(uint64_t service_id, const union cm_address *address)
{
	struct keys keys = listener_keys_for(vb_cluster()->host, service_id, address);

	for (size_t i = 0; i < keys.count; i++) {
		const struct mark *mark = find_mark(keys.key[i]);

		if (mark && mark->listener)
			return mark->listener;
	}
	return NULL;
}
