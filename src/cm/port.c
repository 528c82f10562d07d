// SPDX-License-Identifier: BSD-2-Clause
/*
 * Ports, as claims of the fabric, which death releases.
 *
 * Whether two bindings of a port conflict depends on their addresses. Each therefore leaves marks,
 * by joining groups of the fabric, and a new one looks for the marks that it cannot live with.
 * The port's guard, an exclusive claim, makes looking and marking one step. A port that we choose
 * ourselves needs no marks: it keeps its guard, which is cheaper.
 */
#include "cm/port.h"

#include <errno.h>
#include <unistd.h>

#include "cm/cm.h"
#include "cm/route.h"
#include "link/fabric.h"
#include "link/roce/roce.h"
#include "util/random.h"

enum {
	FIRST_EPHEMERAL = 32768,
	EPHEMERAL_PORTS = 28232, /* Linux's default range */
	BUCKETS = 1024,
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

static struct {
	struct cm_binding *buckets[BUCKETS];
	uint32_t next_ephemeral;
} ports;

void port_reset(void)
{
	vb_cm_disown(&ports, sizeof(ports));
	ports.next_ephemeral = vb_random() % EPHEMERAL_PORTS;
}

static struct cm_binding **bucket(uint64_t service_id)
{
	return &ports.buckets[service_id % BUCKETS];
}

static enum family family_of(const union cm_address *address)
{
	union ibv_gid gid = cm_address_gid(address);

	if (address->family == AF_IB)
		return IB;
	return cm_gid_is_ipv4(&gid) ? IPV4 : IPV6;
}

static uint64_t make_key(uint64_t service_id, enum kind kind, enum family family,
			 const union cm_address *address, bool reusable)
{
	struct {
		uint64_t service_id, what;
		union ibv_gid gid;
	} name = { .service_id = service_id, .what = kind << 8 | family << 1 | reusable };

	if (kind == ADDRESS)
		name.gid = cm_address_gid(address);
	return vb_claim_key(&name, sizeof(name));
}

static uint64_t port_key(uint64_t service_id, enum kind kind)
{
	return make_key(service_id, kind, IPV4, NULL, false);
}

/* Every GID is the one port's, so an AF_IB address is as good as a wildcard. */
static bool is_wildcard(const union cm_address *address)
{
	return address->family == AF_IB || cm_address_is_wildcard(address);
}

static bool covers(const struct cm_binding *binding, enum family family)
{
	enum family own = family_of(&binding->address);

	return family == own ||
	       (is_wildcard(&binding->address) && own != IPV4 && !binding->af_only);
}

/* Adds a key of @kind for each family that @binding covers. */
static void add_keys(struct keys *keys, const struct cm_binding *binding, enum kind kind,
		     bool reusable)
{
	for (enum family family = IPV4; family < FAMILIES; family++)
		if (covers(binding, family))
			keys->key[keys->count++] = make_key(binding->service_id, kind, family,
							    &binding->address, reusable);
}

static struct keys marks_of(const struct cm_binding *binding)
{
	struct keys keys = { { port_key(binding->service_id, IN_USE) }, 1 };

	if (is_wildcard(&binding->address)) {
		add_keys(&keys, binding, WILDCARD, binding->reusable);
	} else {
		add_keys(&keys, binding, SPECIFIC, binding->reusable);
		add_keys(&keys, binding, ADDRESS, binding->reusable);
	}
	return keys;
}

static struct keys conflicts_of(const struct cm_binding *binding)
{
	enum kind rival = is_wildcard(&binding->address) ? SPECIFIC : ADDRESS;
	struct keys keys = {};

	for (int reusable = 0; reusable <= !binding->reusable; reusable++) {
		add_keys(&keys, binding, WILDCARD, reusable);
		add_keys(&keys, binding, rival, reusable);
	}
	return keys;
}

static struct keys listener_keys_of(const struct cm_binding *binding)
{
	struct keys keys = {};

	add_keys(&keys, binding, is_wildcard(&binding->address) ? WILDCARD : ADDRESS, false);
	return keys;
}

/* The keys under which a listener for @address may stand, the most specific first. */
static struct keys listener_keys_for(uint64_t service_id, const union cm_address *address)
{
	struct keys keys = {};

	if (!is_wildcard(address))
		keys.key[keys.count++] =
			make_key(service_id, ADDRESS, family_of(address), address, false);
	keys.key[keys.count++] = make_key(service_id, WILDCARD, family_of(address), NULL, false);
	return keys;
}

static bool contains(const struct keys *keys, uint64_t key)
{
	for (size_t i = 0; i < keys->count; i++)
		if (keys->key[i] == key)
			return true;
	return false;
}

/* Whether a binding of ours other than @binding has the mark @key. */
static bool marked_here(const struct cm_binding *binding, uint64_t key)
{
	for (const struct cm_binding *at = *bucket(binding->service_id); at; at = at->next) {
		if (at == binding || at->service_id != binding->service_id)
			continue;

		struct keys marks = marks_of(at);

		if (contains(&marks, key))
			return true;
	}
	return false;
}

static bool marked(const struct cm_binding *binding, uint64_t key)
{
	if (marked_here(binding, key))
		return true;

	uint32_t member = vb_group_next(VB_CLAIM_PORT, key, 0);

	if (member == vb_fabric_member())
		member = vb_group_next(VB_CLAIM_PORT, key, member);
	return member != 0;
}

/* Whether a binding of ours other than @binding keeps the port's guard. */
static bool guarded_here(const struct cm_binding *binding)
{
	for (const struct cm_binding *at = *bucket(binding->service_id); at; at = at->next)
		if (at != binding && at->service_id == binding->service_id && at->ephemeral)
			return true;
	return false;
}

static void unmark(const struct cm_binding *binding, const struct keys *keep)
{
	struct keys marks = marks_of(binding);

	for (size_t i = 0; i < marks.count; i++)
		if (!(keep && contains(keep, marks.key[i])) && !marked_here(binding, marks.key[i]))
			vb_release(VB_CLAIM_PORT, marks.key[i]);
}

static int check_conflicts(const struct cm_binding *binding)
{
	struct keys conflicts = conflicts_of(binding);

	for (size_t i = 0; i < conflicts.count; i++)
		if (marked(binding, conflicts.key[i]))
			return -EADDRINUSE;
	return 0;
}

static int mark(const struct cm_binding *binding)
{
	struct keys marks = marks_of(binding);
	int error = check_conflicts(binding);

	for (size_t i = 0; i < marks.count && !error; i++)
		error = vb_group_join(VB_CLAIM_PORT, marks.key[i]);
	return error;
}

static int mark_under_guard(const struct cm_binding *binding)
{
	uint64_t guard = port_key(binding->service_id, GUARD);
	int error = vb_claim(VB_CLAIM_PORT, guard);

	/* Its holder is either binding just now, or keeps it. */
	for (int tries = 1; error == -EADDRINUSE && tries < GUARD_TRIES; tries++) {
		usleep(GUARD_PAUSE_US);
		error = vb_claim(VB_CLAIM_PORT, guard);
	}
	if (error)
		return error;
	error = mark(binding);
	if (!binding->ephemeral && !guarded_here(binding))
		vb_release(VB_CLAIM_PORT, guard);
	return error;
}

static int refuse(int error, const struct cm_binding *binding)
{
	if (error == -EADDRINUSE)
		return vb_refuse(EADDRINUSE, "%s is in use by another id of this fabric",
				 vb_cm_address_text(&binding->address).text);
	return vb_refuse(-error, "cannot claim a port in the fabric: %s", strerror(-error));
}

static int bind_ephemeral(struct cm_binding *binding)
{
	uint64_t space = binding->service_id;

	for (int tries = 0; tries < EPHEMERAL_PORTS; tries++) {
		ports.next_ephemeral = (ports.next_ephemeral + 1) % EPHEMERAL_PORTS;
		binding->service_id = space | (FIRST_EPHEMERAL + ports.next_ephemeral);

		uint64_t guard = port_key(binding->service_id, GUARD);
		int error = guarded_here(binding) ? -EADDRINUSE : vb_claim(VB_CLAIM_PORT, guard);

		if (error == -EADDRINUSE)
			continue;
		if (error)
			return refuse(error, binding);
		if (!marked(binding, port_key(binding->service_id, IN_USE)))
			return 0;
		vb_release(VB_CLAIM_PORT, guard);
	}
	return vb_refuse(EADDRNOTAVAIL, "all %d ephemeral ports are in use", EPHEMERAL_PORTS);
}

static int bind_chosen(struct cm_binding *binding)
{
	int error = mark_under_guard(binding);

	if (!error)
		return 0;
	unmark(binding, NULL);
	return refuse(error, binding);
}

int port_bind(struct cm_binding *binding)
{
	binding->ephemeral = !(uint16_t)binding->service_id;

	int error = binding->ephemeral ? bind_ephemeral(binding) : bind_chosen(binding);

	if (error)
		return error;
	cm_address_set_port(&binding->address, (uint16_t)binding->service_id);
	binding->bound = true;
	binding->next = *bucket(binding->service_id);
	*bucket(binding->service_id) = binding;
	return 0;
}

/* A listener shares its port with nobody. */
static int stop_sharing(struct cm_binding *binding)
{
	struct cm_binding shared = *binding;
	struct keys shared_marks = marks_of(binding);

	binding->reusable = false;

	struct keys sole_marks = marks_of(binding);
	int error = binding->ephemeral ? check_conflicts(binding) : mark_under_guard(binding);

	if (error) {
		unmark(binding, &shared_marks);
		binding->reusable = true;
	} else {
		unmark(&shared, &sole_marks);
	}
	return error;
}

static bool takes_requests_for(const struct cm_binding *binding, const union cm_address *address)
{
	struct keys wanted = listener_keys_for(binding->service_id, address);
	struct keys keys = listener_keys_of(binding);

	for (size_t i = 0; i < wanted.count; i++)
		if (contains(&keys, wanted.key[i]))
			return true;
	return false;
}

static bool serves_other_hosts(const struct cm_binding *binding)
{
	union cm_address ours;

	return route_network_address(&ours) &&
	       (binding->address.family == AF_IB || takes_requests_for(binding, &ours));
}

static void release_listener_keys(const struct cm_binding *binding)
{
	struct keys keys = listener_keys_of(binding);

	for (size_t i = 0; i < keys.count; i++)
		vb_release(VB_CLAIM_LISTENER, keys.key[i]);
}

int port_listen(struct cm_binding *binding)
{
	struct keys keys = listener_keys_of(binding);
	int error = binding->reusable ? stop_sharing(binding) : 0;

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
	binding->listening = true;
	return 0;
}

void port_unbind(struct cm_binding *binding)
{
	if (!binding->bound)
		return;

	if (binding->listening)
		release_listener_keys(binding);
	if (binding->listening && serves_other_hosts(binding))
		vb_service_release(binding->service_id);
	/* A neighbour that has gone may have left its marks for the keeper of the guard. */
	if (!binding->ephemeral || binding->had_neighbour)
		unmark(binding, NULL);
	if (binding->ephemeral)
		vb_release(VB_CLAIM_PORT, port_key(binding->service_id, GUARD));

	struct cm_binding **link = bucket(binding->service_id);

	for (; *link != binding; link = &(*link)->next)
		;
	*link = binding->next;
	for (struct cm_binding *at = *bucket(binding->service_id); at; at = at->next)
		at->had_neighbour |= at->service_id == binding->service_id;
	binding->bound = binding->listening = false;
}

uint32_t port_listening_member(uint64_t service_id, const union cm_address *address)
{
	struct keys keys = listener_keys_for(service_id, address);
	uint32_t member = 0;

	for (size_t i = 0; i < keys.count && !member; i++)
		member = vb_claim_owner(VB_CLAIM_LISTENER, keys.key[i]);
	return member;
}

uint32_t port_holding_member(uint64_t service_id)
{
	uint32_t member = vb_group_next(VB_CLAIM_PORT, port_key(service_id, IN_USE), 0);

	return member ? member : vb_claim_owner(VB_CLAIM_PORT, port_key(service_id, GUARD));
}

struct cm_binding *port_find_holder(uint64_t service_id)
{
	struct cm_binding *at = *bucket(service_id);

	while (at && at->service_id != service_id)
		at = at->next;
	return at;
}

struct cm_binding *port_find_listener(uint64_t service_id, const union cm_address *address)
{
	for (struct cm_binding *at = *bucket(service_id); at; at = at->next)
		if (at->listening && at->service_id == service_id &&
		    takes_requests_for(at, address))
			return at;
	return NULL;
}
