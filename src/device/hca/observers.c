// SPDX-License-Identifier: BSD-2-Clause
/* Those who hear of what happens to the device as a whole. */
#include "device/hca/observers.h"

#include "device/hca/hooks.h"
#include "util/lock.h"

static struct vb_lock observers_lock;
static struct vb_list observers = VB_LIST_INIT(observers);

void vb_device_observe(struct vb_observer *observer)
{
	vb_lock(&observers_lock);
	vb_list_append(&observers, &observer->link);
	vb_unlock(&observers_lock);
	if (observer->event)
		outage_review();
}

bool observers_raise(const struct vb_adapter *adapter, unsigned int number, int ibv_event_type)
{
	struct vb_observer *observer;
	bool heard = false;

	vb_lock(&observers_lock);
	vb_list_for_each(observer, &observers, link) {
		if (observer->event) {
			observer->event(observer, adapter, number, ibv_event_type);
			heard = true;
		}
	}
	vb_unlock(&observers_lock);
	return heard;
}

void vb_device_unobserve(struct vb_observer *observer)
{
	vb_lock(&observers_lock);
	vb_list_remove(&observer->link);
	vb_unlock(&observers_lock);
}

#define TELL_ALL(callback, ...)                                              \
	do {                                                                 \
		struct vb_observer *observer;                                \
                                                                             \
		vb_lock(&observers_lock);                                    \
		vb_list_for_each(observer, &observers, link)                 \
			if (observer->callback)                              \
				observer->callback(observer, ##__VA_ARGS__); \
		vb_unlock(&observers_lock);                                  \
	} while (0)

void observers_note_adapters(void)
{
	TELL_ALL(adapters_changed);
}

void observers_note_conditions(void)
{
	TELL_ALL(conditions_changed);
}

void observers_take_mad(const struct vb_packet *packet)
{
	TELL_ALL(mad, packet);
}

void observers_note_gone(uint32_t member)
{
	TELL_ALL(member_gone, member);
}

void observers_forget(void)
{
	observers_lock = (struct vb_lock){ 0 };
	vb_list_init(&observers);
}
