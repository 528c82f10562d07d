// SPDX-License-Identifier: BSD-2-Clause
/* Binding memory windows, and invalidating keys. */
#include <inttypes.h>

#include "device/mem/access.h"

enum {
	REMOTE_CHANGE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC
};

void mw_unbind(struct vb_mkey *window)
{
	if (window->parent)
		window->parent->windows--;
	window->parent = NULL;
	window->qpn = 0;
	window->valid = false;
}

static bool is_window(const struct vb_mkey *key)
{
	return key->kind == VB_MKEY_MW_1 || key->kind == VB_MKEY_MW_2;
}

static bool window_may_bind(const struct vb_mkey *window, const struct vb_bind *bind, uint32_t pdn,
			    struct vb_reason *why)
{
	if (!window || !is_window(window))
		return vb_because(why, "%#x is not the key of a memory window", bind->window);
	if (window->attr.pdn != pdn)
		return vb_because(why, "the window is of another protection domain than the QP");
	if (window->kind == VB_MKEY_MW_1 && (bind->access & IBV_ACCESS_ZERO_BASED))
		return vb_because(why, "a type 1 window cannot be zero-based");
	if (window->kind == VB_MKEY_MW_2 && window->valid)
		return vb_because(
			why, "the type 2 window is still bound, as rkey %#x; invalidate it first",
			window->attr.key);
	if (window->kind == VB_MKEY_MW_2 && !bind->length)
		return vb_because(why, "a type 2 window cannot be bound to no bytes");
	return true;
}

static struct vb_mkey *find_region(const struct vb_bind *bind, uint32_t pdn, struct vb_reason *why)
{
	const struct access access = {
		.key = bind->region,
		.pdn = pdn,
		.rights = IBV_ACCESS_MW_BIND |
			  (bind->access & REMOTE_CHANGE ? IBV_ACCESS_LOCAL_WRITE : 0),
		.iova = bind->address,
		.length = bind->length,
	};

	return access_check(&access, why) ? vb_mkey_find(bind->region) : NULL;
}

bool mw_bind(const struct vb_bind *bind, uint32_t pdn, uint32_t qpn, struct vb_reason *why)
{
	struct vb_mkey *window = vb_mkey_find(bind->window), *region = NULL;

	if (!window_may_bind(window, bind, pdn, why))
		return false;
	if (bind->length && !(region = find_region(bind, pdn, why)))
		return false;

	mw_unbind(window);
	window->attr.key = (window->attr.key & ~UINT8_MAX) | bind->new_tag;
	if (!region)
		return true;
	window->attr.access = bind->access & (REMOTE_CHANGE | IBV_ACCESS_REMOTE_READ);
	window->attr.iova = bind->access & IBV_ACCESS_ZERO_BASED ? 0 : bind->address;
	window->attr.length = bind->length;
	window->attr.address = bind->address;
	window->qpn = window->kind == VB_MKEY_MW_2 ? qpn : 0;
	window->parent = region;
	window->valid = true;
	region->windows++;
	return true;
}

bool vb_mkey_invalidate(uint32_t value, uint32_t pdn, bool remotely, struct vb_reason *why)
{
	struct vb_mkey *key = vb_mkey_find(value);

	if (!key)
		return vb_because(why, "key %#x, to be invalidated, is not registered", value);
	if (key->kind != VB_MKEY_MW_2 && key->kind != VB_MKEY_INDIRECT)
		return vb_because(
			why, "key %#x is a region or a type 1 window, which cannot be invalidated",
			value);
	if (key->attr.pdn != pdn)
		return vb_because(why, "key %#x is of another protection domain than the QP",
				  value);
	if (key->valid && key->attr.key != value)
		return vb_because(why, "key %#x, to be invalidated, is now %#x", value,
				  key->attr.key);
	if (remotely && !key->remotely_invalidable)
		return vb_because(why, "key %#x does not allow remote invalidation", value);
	if (key->windows)
		return vb_because(why, "a memory window is bound to key %#x", value);
	mw_unbind(key);
	return true;
}

bool key_invalidate_remotely(uint32_t value, uint32_t pdn, uint32_t qpn, struct vb_reason *why)
{
	const struct vb_mkey *key;
	bool done;

	vb_mkeys_lock();
	key = vb_mkey_find(value);
	if (key && key->qpn && key->qpn != qpn)
		done = vb_because(why, "rkey %#x is a type 2 window of QP %#x", value, key->qpn);
	else
		done = vb_mkey_invalidate(value, pdn, true, why);
	vb_mkeys_unlock();
	return done;
}
