// SPDX-License-Identifier: BSD-2-Clause
/* ServiceRecord: what programs register, so that others find them. */
#include <string.h>

#include "mgmt/attributes.h"
#include "mgmt/sa_store.h"
#include "util/clock.h"
#include "util/hash.h"

enum {
	/* Its id, GID and P_Key, which name it. */
	NAMING_COMPONENTS = 7,
	NAME_BYTES = 26,
	WITH_LEASE = 1 << 4,
	WITH_KEY = 1 << 5,

	GID_OFFSET = 8,
	SERVICE_PKEY = AT(192, 16),
	SERVICE_LEASE = AT(224, 32), /* in seconds */
	KEY_OFFSET = 32,
	KEY_BYTES = 16,
};

/* With what is left of its lease, and without its key. */
static void show(struct sa_query *query, const struct sa_entry *entry)
{
	struct sa_entry shown = *entry;

	if (entry->expires)
		set(shown.record, SERVICE_LEASE,
		    (entry->expires - vb_min(entry->expires, vb_clock(CLOCK_REALTIME)) + VB_SEC -
		     1) / VB_SEC);
	memset(shown.record + KEY_OFFSET, 0, KEY_BYTES);
	sa_add(query, shown.record);
}

static bool offer(struct sa_query *query, const struct sa_entry *entry, void *unused)
{
	(void)unused;
	if (sa_matches(query, entry->record) &&
	    port_match_pkey(query->client,
			    get(entry->record, SERVICE_PKEY) | VB_PKEY_FULL_MEMBER) >= 0)
		show(query, entry);
	return true;
}

static uint16_t find_services(struct sa_query *query)
{
	sa_ignore(query, WITH_LEASE | WITH_KEY);
	sa_store_visit(query, NULL, offer, NULL);
	return 0;
}

/* Names the @entry. One that is there can be changed only with its key. */
static uint16_t begin(const struct sa_query *query, struct sa_entry *entry, bool *is_there)
{
	const uint8_t *asked = query->request->data;

	*entry = (struct sa_entry){ .key = vb_hash_bytes(asked, NAME_BYTES) };
	if (!sa_has(query, NAMING_COMPONENTS))
		return SA_STATUS(INSUF_COMPS);
	*is_there = sa_store_get(query, entry);
	return *is_there && memcmp(entry->record + KEY_OFFSET, asked + KEY_OFFSET, KEY_BYTES) != 0
		       ? SA_STATUS(REQ_DENIED)
		       : 0;
}

static uint16_t add_service(struct sa_query *query)
{
	const uint8_t *asked = query->request->data;
	const uint32_t lease = sa_has(query, WITH_LEASE) ? get(asked, SERVICE_LEASE) : UINT32_MAX;
	struct sa_entry entry;
	bool is_there;
	const uint16_t status = begin(query, &entry, &is_there);

	if (status)
		return status;
	entry.port = sa_port_of_gid(query, asked + GID_OFFSET);
	if (entry.port == VB_NONE)
		return SA_STATUS(INVALID_GID);
	entry.expires = lease == UINT32_MAX ? 0 : vb_clock(CLOCK_REALTIME) + lease * VB_SEC;
	memcpy(entry.record, asked, query->type->bytes);
	set(entry.record, SERVICE_LEASE, lease);
	show(query, &entry);
	return sa_store_put(query, &entry);
}

static uint16_t remove_service(struct sa_query *query)
{
	struct sa_entry entry;
	bool is_there;
	const uint16_t status = begin(query, &entry, &is_there);

	if (!status && is_there) {
		show(query, &entry);
		sa_store_remove(query, &entry);
	}
	return status;
}

const struct sa_record_type sa_services = {
	UMAD_SA_ATTR_SERVICE_REC,
	176,
	(const uint16_t[]){ 64, 128, 16, 16, 32, 128, 512, 8,  8,  8,  8,  8,  8,
			    8,	8,   8,	 8,  8,	 8,   8,   8,  8,  8,  16, 16, 16,
			    16, 16,  16, 16, 16, 32,  32,  32, 32, 64, 64, 0 },
	find_services,
	add_service,
	remove_service
};
