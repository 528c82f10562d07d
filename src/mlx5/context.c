// SPDX-License-Identifier: BSD-2-Clause
/* The objects of a context that programs know by number, and their lifetimes. */
#include "mlx5/context.h"

#include <stdlib.h>
#include <unistd.h>

#include "device/hca/adapter.h"
#include "device/mem/mkey.h"
#include "mlx5/events.h"

const char *kind_name(enum kind kind)
{
	static const char *const names[KINDS] = {
		[KIND_PD] = "PD",
		[KIND_CQ] = "CQ",
		[KIND_QP] = "QP",
		[KIND_RMP] = "RMP or SRQ",
		[KIND_DCT] = "DCT",
		[KIND_MKEY] = "key",
		[KIND_UMEM] = "UMEM",
		[KIND_UAR] = "UAR",
		[KIND_RESERVED_QPN] = "reserved QP number",
		[KIND_CHANNEL] = "channel",
		[KIND_RDMA_CTRL] = "RDMA_CTRL object",
		[KIND_VAR] = "VAR",
		[KIND_TRANSPORT_DOMAIN] = "transport domain",
		[KIND_TIS] = "TIS",
		[KIND_TIR] = "TIR",
		[KIND_RQ] = "RQ",
		[KIND_SQ] = "SQ",
		[KIND_RQT] = "RQT",
		[KIND_Q_COUNTER] = "set of queue counters",
		[KIND_FLOW_TABLE] = "flow table",
		[KIND_FLOW_GROUP] = "flow group",
		[KIND_FLOW_ENTRY] = "flow table entry",
		[KIND_FLOW_COUNTER] = "flow counter",
		[KIND_REFORMAT] = "packet reformat context",
		[KIND_MODIFY_HEADER] = "modify header context",
		[KIND_MATCHER] = "matcher",
		[KIND_DR_DOMAIN] = "domain",
		[KIND_DR_TABLE] = "table",
		[KIND_DR_MATCHER] = "matcher",
		[KIND_DR_RULE] = "rule",
		[KIND_DR_ACTION] = "action",
		[KIND_PACING] = "pacing rate",
		[KIND_SCHEDULING_NODE] = "scheduling node",
		[KIND_SCHEDULING_LEAF] = "scheduling leaf",
	};

	return names[kind];
}

static bool inherited(const struct direct_context *direct)
{
	return vb_ucontext_inherited(direct->uobject.context);
}

/* In a forked child the lock may be held for ever, by a thread that is not there. */
static void lock(struct direct_context *direct)
{
	if (!inherited(direct))
		pthread_mutex_lock(&direct->lock);
}

void context_leave(struct direct_context *direct)
{
	if (!inherited(direct))
		pthread_mutex_unlock(&direct->lock);
}

static int close_context(struct ib_uobject *uobject)
{
	struct direct_context *direct = container_of(uobject, struct direct_context, uobject);

	for (int kind = 0; kind < KINDS; kind++)
		if (direct->objects[kind].count)
			return -EBUSY;
	if (!inherited(direct)) {
		if (direct->observing)
			vb_device_unobserve(&direct->observer);
		pthread_mutex_destroy(&direct->lock);
	}
	uobject->context->driver = NULL;
	vb_uobject_remove(uobject);
	free(direct);
	return 0;
}

static struct direct_context *create_context(struct ib_ucontext *ucontext)
{
	struct direct_context *direct = calloc(1, sizeof(*direct));

	if (!direct)
		return NULL;
	direct->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	vb_list_init(&direct->port_subscriptions);
	direct->uobject.internal = true;
	vb_uobject_add(ucontext, &direct->uobject, close_context);
	return direct;
}

int direct_admit(struct ibv_context *context)
{
	if (!context)
		return vb_refuse(EINVAL, "the context is NULL");
	if (!mlx5dv_is_supported(context->device))
		return vb_refuse(EOPNOTSUPP, "%s is not an mlx5 device", context->device->name);
	return vb_ucontext_admit(to_ucontext(context));
}

int context_enter(struct ibv_context *context, struct direct_context **direct)
{
	struct ib_ucontext *ucontext;
	int err = direct_admit(context);

	if (err)
		return err;
	ucontext = to_ucontext(context);
	vb_objects_lock();
	if (!ucontext->driver)
		ucontext->driver = create_context(ucontext);
	*direct = ucontext->driver;
	vb_objects_unlock();
	if (!*direct)
		return vb_refuse(ENOMEM, "no memory for the context");
	lock(*direct);
	return 0;
}

int devx_enter(struct ibv_context *context, struct direct_context **direct)
{
	int err = context_enter(context, direct);

	if (err || to_ucontext(context)->devx)
		return err;
	context_leave(*direct);
	return vb_refuse(EINVAL, "the context was not opened for DEVX");
}

int object_enter(struct object *object)
{
	int err;

	if (!object)
		return vb_refuse(EINVAL, "the object is NULL");
	err = vb_ucontext_admit(object->context->uobject.context);
	if (!err)
		lock(object->context);
	return err;
}

struct object *object_new(struct direct_context *direct, enum kind kind)
{
	struct object *object = calloc(1, sizeof(*object));

	if (!object) {
		vb_explain_refusal(NULL, "no memory for a %s", kind_name(kind));
		return NULL;
	}
	object->kind = kind;
	object->context = direct;
	vb_list_init(&object->subscriptions);
	vb_list_init(&object->children);
	vb_list_init(&object->sibling);
	return object;
}

struct object *object_new_described(struct direct_context *direct, enum kind kind,
				    const void *description, size_t length)
{
	struct object *object = object_new(direct, kind);

	if (!object)
		return NULL;
	object->description = malloc(length);
	if (object->description) {
		memcpy(object->description, description, length);
		return object;
	}
	object_discard(object);
	vb_explain_refusal(NULL, "no memory for a %s", kind_name(kind));
	return NULL;
}

void object_use(struct object *object, struct object *used)
{
	size_t slot = 0;

	while (object->uses[slot])
		slot++;
	object->uses[slot] = used;
	used->users++;
}

void object_unuse(struct object *object, struct object *used)
{
	for (size_t slot = 0; slot < ARRAY_SIZE(object->uses); slot++) {
		if (used && object->uses[slot] == used) {
			used->users--;
			object->uses[slot] = NULL;
			return;
		}
	}
}

void object_discard(struct object *object)
{
	unsubscribe(object, inherited(object->context));
	for (size_t slot = 0; slot < ARRAY_SIZE(object->uses); slot++)
		object_unuse(object, object->uses[slot]);
	if (object->kind == KIND_CHANNEL) {
		close(object->handle.channel.fd);
		close(object->writer);
	}
	if (object->entry.link)
		vb_hash_remove(&object->context->objects[object->kind], &object->entry);
	vb_list_remove(&object->sibling);
	free(object->description);
	free(object);
}

int object_destroy(struct object *object)
{
	struct direct_context *direct;
	int err = 0;

	if (!object)
		return vb_refuse(EINVAL, "the object is NULL");
	direct = object->context;
	lock(direct);
	if (object->users)
		err = vb_refuse(EBUSY, "%s %#x is in use by %u objects", kind_name(object->kind),
				object->number, object->users);
	else if (object->destroy && !inherited(direct))
		err = object->destroy(object);
	if (!err) {
		vb_uobject_remove(&object->uobject);
		object_discard(object);
	}
	context_leave(direct);
	return err;
}

/* It is admitted in a forked child too, which may clean up what it has inherited. */
int object_admit_and_destroy(struct object *object)
{
	return vb_device_admit(vb_epoch) ?: object_destroy(object);
}

static int destroy_at_close(struct ib_uobject *uobject)
{
	struct object *object = container_of(uobject, struct object, uobject);

	return object->users ? -EBUSY : object_destroy(object);
}

void object_publish(struct object *object, uint32_t number, int (*destroy)(struct object *))
{
	struct direct_context *direct = object->context;

	object->number = number;
	object->destroy = destroy;
	vb_hash_add(&direct->objects[object->kind], &object->entry, number);
	vb_uobject_add(direct->uobject.context, &object->uobject, destroy_at_close);
}

/* Mailboxes have 24 bits for a number. */
void object_publish_anew(struct object *object, int (*destroy)(struct object *))
{
	struct direct_context *direct = object->context;

	do
		direct->last_number = direct->last_number % 0xffffff + 1;
	while (object_find(direct, object->kind, direct->last_number));
	object_publish(object, direct->last_number, destroy);
}

void object_publish_within(struct object *object, struct object *parent,
			   int (*destroy)(struct object *))
{
	object_use(object, parent);
	vb_list_append(&parent->children, &object->sibling);
	object_publish_anew(object, destroy);
}

void object_let_go(struct object *object)
{
	lock(object->context);
	object->users--;
	context_leave(object->context);
}

struct object *channel_publish(struct direct_context *direct, const int ends[2])
{
	struct object *channel = object_new(direct, KIND_CHANNEL);

	if (!channel) {
		close(ends[0]);
		close(ends[1]);
		return NULL;
	}
	channel->handle.channel.fd = ends[0];
	channel->writer = ends[1];
	object_publish(channel, ends[0], NULL);
	return channel;
}

struct object *object_find(struct direct_context *direct, enum kind kind, uint32_t number)
{
	struct object *object;

	vb_hash_for_key(object, &direct->objects[kind], number, entry)
		if (kind != KIND_PD || !object->verbs_pd || object->verbs_pd->core)
			return object;
	return NULL;
}

static void release_adopted(struct driver_data *self)
{
	struct object *object = container_of(self, struct object, driver);
	struct direct_context *direct = object->context;

	lock(direct);
	object_discard(object);
	context_leave(direct);
}

struct object *object_adopt(struct direct_context *direct, enum kind kind, uint32_t number,
			    struct driver_data **slot)
{
	struct object *object;

	if (*slot)
		return container_of(*slot, struct object, driver);
	object = object_new(direct, kind);
	if (!object)
		return NULL;
	object->number = number;
	object->driver.release = release_adopted;
	vb_hash_add(&direct->objects[kind], &object->entry, number);
	*slot = &object->driver;
	return object;
}
