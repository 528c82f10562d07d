// SPDX-License-Identifier: BSD-2-Clause
/* Clients, which are given each adapter as it comes and must let go of it as it goes. */
#include "core/core.h"
#include "util/clock.h"
#include "util/fork.h"
#include "util/segv.h"

struct registration {
	struct ib_client *client;
	unsigned int epoch;
	struct vb_list link;
	struct attachment {
		struct ib_device *device; /* the last that add() was given */
		void *data;
		bool added;
	} slots[VB_MAX_ADAPTERS];
};

/* Held while add() and remove() run, which may call anything. */
static pthread_mutex_t calling = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
/* Changes under that mutex and vb_objects_lock(), as the attachments do. */
static struct vb_list registrations = VB_LIST_INIT(registrations);
static unsigned int own_registrations; /* not inherited */
static struct vb_task follower;

static struct registration *find(const struct ib_client *client)
{
	struct registration *each;

	vb_list_for_each(each, &registrations, link)
		if (each->client == client)
			return each;
	return NULL;
}

static void reset(struct attachment *attachment, struct ib_device *device)
{
	vb_objects_lock();
	*attachment = (struct attachment){ .device = device };
	vb_objects_unlock();
}

static void detach(const struct ib_client *client, struct attachment *attachment)
{
	if (attachment->added && client->remove)
		client->remove(attachment->device, attachment->data);
	reset(attachment, NULL);
}

static void follow(struct registration *registration)
{
	VB_TSAN_SHOW();
	const struct ib_client *client = registration->client;
	struct ib_device *devices[VB_MAX_ADAPTERS];
	const int count = vb_ib_devices(devices);

	for (int slot = 0; slot < VB_MAX_ADAPTERS; slot++) {
		struct attachment *attachment = &registration->slots[slot];

		if (attachment->device && atomic_load(&attachment->device->hw->removed))
			detach(client, attachment);
	}
	for (int i = 0; i < count; i++) {
		struct attachment *attachment = &registration->slots[devices[i]->hw->slot];

		if (attachment->device || atomic_load(&devices[i]->hw->removed))
			continue;
		reset(attachment, devices[i]);
		attachment->added = !client->add || client->add(devices[i]) == 0;
	}
}

static void *follow_all(void *unused)
{
	struct registration *each;

	segv_adopt_thread();
	pthread_mutex_lock(&calling);
	vb_list_for_each(each, &registrations, link)
		if (each->epoch == vb_epoch)
			follow(each);
	if (own_registrations)
		cq_pool_trim(false);
	pthread_mutex_unlock(&calling);
	return unused;
}

/* remove() drains its queues, which takes the service thread. So it must not run there. */
static void start_following(struct vb_task *task)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, follow_all, NULL))
		vb_task_schedule_at(task, vb_now() + VB_SEC);
	else
		pthread_detach(thread);
}

static void note_adapters(struct vb_observer *self)
{
	(void)self;
	vb_task_schedule(&follower);
}

static struct vb_observer observer = { .adapters_changed = note_adapters };

static void forget_parent(void)
{
	calling = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	own_registrations = 0;
}

static void unlist(struct registration *registration)
{
	vb_objects_lock();
	vb_list_remove(&registration->link);
	vb_objects_unlock();
	free(registration);
}

static int enlist(struct ib_client *client)
{
	struct registration *former = find(client), *registration;
	int error;

	if (former && former->epoch == vb_epoch)
		return vb_refuse(EEXIST, "the client is registered already");
	registration = calloc(1, sizeof(*registration));
	error = !registration ? refuse_no_memory() : vb_cluster()->error ? 0 : vb_device_get();
	if (error) {
		free(registration);
		return error;
	}
	if (former)
		unlist(former);
	registration->client = client;
	registration->epoch = vb_epoch;
	vb_objects_lock();
	vb_list_append(&registrations, &registration->link);
	vb_objects_unlock();
	if (!vb_cluster()->error && !own_registrations++) {
		vb_task_init(&follower, VB_SERVICE_TASKS, start_following);
		vb_device_observe(&observer);
	}
	vb_current_call = NULL; /* what the client calls is explained under its own name */
	follow(registration);
	return 0;
}

int ib_register_client(struct ib_client *client)
{
	VB_CALL();
	int error = client ? admit_sleeping(vb_epoch) : refuse_missing("client");

	if (error)
		return error;
	vb_fork_watch_child(VB_FORK_CLIENTS, forget_parent);
	pthread_mutex_lock(&calling);
	error = enlist(client);
	pthread_mutex_unlock(&calling);
	return error;
}

static void dismiss(struct registration *registration)
{
	const bool holds_device = registration->epoch == vb_epoch && !vb_cluster()->error;

	for (int slot = VB_MAX_ADAPTERS; slot--;)
		detach(registration->client, &registration->slots[slot]);
	unlist(registration);
	if (!holds_device)
		return;
	if (!--own_registrations) {
		vb_device_unobserve(&observer);
		vb_task_cancel(&follower);
		cq_pool_trim(true);
	}
	vb_device_put();
}

void ib_unregister_client(struct ib_client *client)
{
	struct registration *registration;

	vb_might_sleep(__func__);
	pthread_mutex_lock(&calling);
	registration = find(client);
	if (registration)
		dismiss(registration);
	else
		vb_say("ib_unregister_client: the client is not registered");
	pthread_mutex_unlock(&calling);
}

/* Under vb_objects_lock(). */
static struct attachment *find_attachment(struct ib_device *device, const struct ib_client *client)
{
	struct registration *registration = is_device(device) ? find(client) : NULL;
	struct attachment *attachment =
		registration ? &registration->slots[device->hw->slot] : NULL;

	return attachment && attachment->device == device ? attachment : NULL;
}

void *ib_get_client_data(struct ib_device *device, struct ib_client *client)
{
	const struct attachment *attachment;
	void *data;

	vb_objects_lock();
	attachment = find_attachment(device, client);
	data = attachment ? attachment->data : NULL;
	vb_objects_unlock();
	return data;
}

void ib_set_client_data(struct ib_device *device, struct ib_client *client, void *data)
{
	struct attachment *attachment;

	vb_objects_lock();
	attachment = find_attachment(device, client);
	if (attachment)
		attachment->data = data;
	vb_objects_unlock();
}
