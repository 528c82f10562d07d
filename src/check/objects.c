// SPDX-License-Identifier: BSD-2-Clause
/* Objects that leak, and the acknowledgements of their events. */
#include "check/objects.h"

#include <stdlib.h>
#include <string.h>

#include "check/report.h"
#include "util/fork.h"

struct vb_lock objects_lock;

static struct vb_hash_table audits;
static struct vb_list handles = VB_LIST_INIT(handles); /* oldest first */

/* A forked child answers only for what it makes itself. */
void objects_reset(void)
{
	objects_lock = (struct vb_lock){ 0 };
	vb_fork_disown(&audits, sizeof(audits));
	vb_list_init(&handles);
}

struct audit *audit_find(const void *object)
{
	struct vb_hash_entry *entry = vb_hash_find(&audits, (uintptr_t)object);

	return entry ? container_of(entry, struct audit, by_object) : NULL;
}

struct audit *audit_get(const void *object, struct site site)
{
	struct audit *audit = audit_find(object);

	if (audit || !(audit = malloc(sizeof(*audit))))
		return audit;
	*audit = (struct audit){ .site = site, .call = vb_current_call ?: "a call" };
	vb_list_init(&audit->link);
	vb_list_init(&audit->outlets);
	vb_hash_add(&audits, &audit->by_object, (uintptr_t)object);
	return audit;
}

void vb_check_made(const void *object, const void *owner, const char *kind, uint32_t number)
{
	struct audit *audit;
	struct site site;

	if (!vb_checking())
		return;
	site = site_of_call();
	vb_lock(&objects_lock);
	audit = audit_get(object, site);
	if (audit) {
		audit->owner = owner;
		audit->kind = kind;
		audit->number = number;
		vb_list_append(&handles, &audit->link);
	}
	vb_unlock(&objects_lock);
}

/* Returns with the lock, unless it returns NULL. */
static struct audit *lock_audit(const void *object)
{
	struct audit *audit;

	if (!vb_checking())
		return NULL;
	vb_lock(&objects_lock);
	audit = audit_find(object);
	if (!audit)
		vb_unlock(&objects_lock);
	return audit;
}

void vb_check_name(const void *object, const char *kind, uint32_t number)
{
	struct audit *audit = lock_audit(object);

	if (!audit)
		return;
	audit->kind = kind;
	audit->number = number;
	vb_unlock(&objects_lock);
}

void vb_check_watch_events(const void *object, struct check_events events)
{
	struct audit *audit = lock_audit(object);

	if (!audit)
		return;
	audit->events[!!audit->events[0].delivered] = events;
	vb_unlock(&objects_lock);
}

void vb_check_gone(const void *object)
{
	struct audit *audit = lock_audit(object);

	if (!audit)
		return;
	vb_hash_remove(&audits, &audit->by_object);
	vb_list_remove(&audit->link);
	sizes_remove(audit);
	vb_unlock(&objects_lock);
	free(audit);
}

static void report_events(uint32_t missing, const void *taken_at, const char *subject,
			  const char *consequence)
{
	report(EVENT_UNACKNOWLEDGED, (struct site){ taken_at, NULL },
	       "%u event%s of %s %s; the last was taken", missing, missing == 1 ? "" : "s", subject,
	       consequence);
}

void vb_check_events_awaited(uint32_t missing, const void *taken_at)
{
	report_events(missing, taken_at, "the object",
		      "must be acknowledged before its destruction returns");
	report_flush();
}

void vb_check_surplus_acknowledged(uint32_t surplus, struct site site)
{
	report(SURPLUS_ACKNOWLEDGEMENT, site,
	       "%u more event%s acknowledged than taken, so on a card the object's destruction never returns; acknowledged",
	       surplus, surplus == 1 ? " was" : "s were");
	report_flush();
}

static void check_events(const struct audit *audit, const char *subject)
{
	for (size_t i = 0; i < ARRAY_SIZE(audit->events) && audit->events[i].delivered; i++) {
		const struct check_events *events = &audit->events[i];
		const int32_t missing = (int32_t)(*events->delivered - *events->acknowledged);

		if (missing > 0)
			report_events(missing, *events->taken_at, subject,
				      "got no acknowledgement");
	}
}

/* librdmacm keeps a context and a PD for as long as the process lives. */
static bool is_the_programs(const struct audit *audit)
{
	return audit->kind || !strncmp(audit->call, "ibv_", strlen("ibv_")) ||
	       !strncmp(audit->call, "mlx5dv_", strlen("mlx5dv_"));
}

static void report_left(const struct audit *audit, const char *when)
{
	const bool is_context = audit->by_object.key == (uintptr_t)audit->owner;
	struct vb_reason subject;

	if (audit->kind)
		vb_reason_set(&subject, "%s %#x", audit->kind, audit->number);
	else
		vb_reason_set(&subject, "%s", is_context ? "a context" : "an object");
	check_events(audit, subject.text);
	if (is_the_programs(audit))
		report(OBJECT_LEAKED, audit->site, "%s was left %s; %s made it", subject.text, when,
		       audit->call);
}

void objects_report_left(void)
{
	const struct audit *audit;

	vb_lock(&objects_lock);
	vb_list_for_each(audit, &handles, link)
		report_left(audit, "at exit");
	vb_unlock(&objects_lock);
}

void vb_check_owner_ending(const void *owner)
{
	const struct audit *audit;

	if (!vb_checking())
		return;
	vb_check_gone(owner);
	vb_lock(&objects_lock);
	vb_list_for_each(audit, &handles, link)
		if (audit->owner == owner)
			report_left(audit, "when its context was closed");
	vb_unlock(&objects_lock);
	report_flush();
}
