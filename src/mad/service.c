// SPDX-License-Identifier: BSD-2-Clause
/* The layer's lock and its start, and what it does on the service thread. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "device/device.h"
#include "device/hca/cabling.h"
#include "device/hca/observers.h"
#include "device/sched/task.h"
#include "link/channel.h"
#include "link/orders.h"
#include "mad/layer.h"
#include "util/clock.h"
#include "util/fork.h"

/* A switch repeats a trap until it is repressed. */
#define TRAP_PERIOD VB_SEC
/* A subnet manager changes thousands of things in a row, and programs hear of them in batches. */
#define NEWS_DELAY (2 * VB_MSEC)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
	bool started;
	struct vb_task receiver, timer, trapper, herald;
	struct vb_observer observer;
	struct vb_list inbox;
	uint64_t due;

	struct vb_router router;
	uint64_t routers_version;
	_Atomic uint64_t trapped_version;

	_Atomic bool is_manager; /* some agent takes traps */
	bool has_news;		 /* that programs have yet to hear */
} service;

struct vb_router *mad_router(void)
{
	const uint64_t version = conditions_version();

	if (vb_copies_version(version) != service.routers_version ||
	    !service.router.conditions.ends)
		service.router = (struct vb_router){ conditions_of(version), service.router.hops };
	service.routers_version = vb_copies_version(version);
	return &service.router;
}

void mad_set_timer(uint64_t due)
{
	if (due < service.due)
		vb_task_schedule_at(&service.timer, service.due = due);
}

void mad_note_change(void)
{
	if (vb_load(&service.is_manager) && !service.has_news)
		vb_task_schedule_at(&service.herald, vb_now() + NEWS_DELAY);
	service.has_news = true;
}

void mad_queue(struct mad_packet *packet)
{
	vb_list_append(&service.inbox, &packet->link);
}

int vb_mad_lock(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&lock);
	return cancel_state;
}

static void ignore_reply(int pid, char *reply, void *context)
{
	(void)pid, (void)reply, (void)context;
}

static void empty_inbox(void)
{
	while (!vb_list_empty(&service.inbox)) {
		struct mad_packet *packet = vb_list_first(&service.inbox, struct mad_packet, link);

		vb_list_remove(&packet->link);
		mad_deliver(packet);
		free(packet);
	}
}

/* Returns whether the caller is to tell the fabric's programs of a change, and wait for them. */
static bool settle(void)
{
	empty_inbox();
	relay_flush();
	if (!service.has_news || vb_load(&service.is_manager))
		return false;
	service.has_news = false;
	return true;
}

void vb_mad_unlock(const int *cancel_state)
{
	const bool has_news = service.started && settle();

	pthread_mutex_unlock(&lock);
	/* Without the lock, since those that we wait for may be waiting for our service thread. */
	if (has_news) {
		cabling_review();
		vb_give_order(VB_ORDER_REVIEW, ignore_reply, NULL);
	}
	pthread_setcancelstate(*cancel_state, NULL);
}

static void spread_news(struct vb_task *task)
{
	(void)task;
	pthread_mutex_lock(&lock);
	service.has_news = false;
	pthread_mutex_unlock(&lock);
	cabling_review();
	vb_give_order(VB_ORDER_REVIEW, NULL, NULL);
}

static void receive(struct vb_task *task)
{
	MAD_LOCKED();

	(void)task;
	relay_collect();
}

static void expire(struct vb_task *task)
{
	MAD_LOCKED();
	struct vb_mad_agent *agent;

	(void)task;
	service.due = VB_NEVER;
	/* The response that a request waits for may be here already. */
	relay_collect();
	empty_inbox();
	vb_list_for_each(agent, &mad_agents, link)
		agent_expire(agent, vb_now());
}

static bool is_managed_here(uint32_t port)
{
	const struct vb_mad_agent *agent;

	vb_list_for_each(agent, &mad_agents, link)
		if (agent_takes_traps(agent) &&
		    vb_subnet_of(vb_port_end(agent->port)) == vb_subnet_of(port) &&
		    vb_has_lid(vb_port_end(agent->port), vb_lids_of(port).sm))
			return true;
	return false;
}

/* The switches' traps are sent in the process of their manager, since nobody else wants them. */
static void send_traps(bool only_repress)
{
	const struct vb_topology_head *head = vb_topology()->head;
	union vb_mad trap;

	for (uint32_t node = head->adapters; node < head->adapters + head->switches; node++) {
		const uint32_t port = vb_port0(node);

		if (!is_managed_here(port) || !vb_trap_of_links(mad_router(), node, &trap))
			continue;
		if (!only_repress)
			mad_send_trap(port, &trap);
		/* The built-in manager does so at once. */
		trap.header.method = UMAD_METHOD_TRAP_REPRESS;
		if (!vb_cluster()->external_sm)
			vb_sma_admit(&(struct vb_mad_arrival){ port }, &trap.smp);
	}
}

static void watch_links(struct vb_task *task)
{
	MAD_LOCKED();

	if (!vb_load(&service.is_manager))
		return;
	vb_task_schedule_at(task, vb_now() + TRAP_PERIOD);
	send_traps(false);
}

void mad_review_managers(void)
{
	const struct vb_mad_agent *agent;
	bool found = false;

	vb_list_for_each(agent, &mad_agents, link)
		found |= agent_takes_traps(agent);
	if (atomic_exchange(&service.is_manager, found) || !found)
		return;
	if (!vb_cluster()->external_sm)
		send_traps(true);
	vb_task_schedule_at(&service.trapper, vb_now() + TRAP_PERIOD);
}

void vb_mad_announce_sm(vb_port_t port)
{
	MAD_LOCKED();
	union vb_mad trap;

	if (!vb_port_lids(port).sm)
		return;
	vb_trap_of_capabilities(vb_port_end(port), &trap);
	mad_send_trap(vb_port_end(port), &trap);
}

static void note_conditions(struct vb_observer *observer)
{
	const uint64_t version = vb_copies_version(conditions_version());

	(void)observer;
	if (atomic_exchange(&service.trapped_version, version) != version &&
	    vb_load(&service.is_manager))
		vb_task_schedule(&service.trapper);
}

static void note_packet(struct vb_observer *observer, const struct vb_packet *packet)
{
	(void)observer;
	if (relay_receive(packet))
		vb_task_schedule(&service.receiver);
}

static void forget_parent(void)
{
	pthread_mutex_init(&lock, NULL);
	service.started = false;
}

static int start(void)
{
	vb_fork_disown(&service, sizeof(service));
	service.router.hops = calloc(vb_route_room(), sizeof(*service.router.hops));
	if (!service.router.hops)
		return vb_refuse(ENOMEM, "no memory for the fabric's routes");
	vb_task_init(&service.receiver, VB_SERVICE_TASKS, receive);
	vb_task_init(&service.timer, VB_SERVICE_TASKS, expire);
	vb_task_init(&service.trapper, VB_SERVICE_TASKS, watch_links);
	vb_task_init(&service.herald, VB_SERVICE_TASKS, spread_news);
	vb_list_init(&service.inbox);
	vb_list_init(&mad_agents);
	relay_reset();
	mad_forget_builtin_sa();
	service.due = VB_NEVER;
	service.observer.conditions_changed = note_conditions;
	service.observer.mad = note_packet;
	vb_device_observe(&service.observer);
	service.started = true;
	return 0;
}

int vb_mad_start(void)
{
	vb_fork_watch_child(VB_FORK_MAD, forget_parent);

	MAD_LOCKED();
	int error;

	if (service.started)
		return 0;
	error = vb_device_get();
	if (error)
		return error;
	error = start();
	if (error)
		vb_device_put();
	return error;
}
