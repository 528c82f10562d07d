/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The records that clients give to the built-in subnet administrator. They outlive programs, and
 * lapse when their port's link goes down or the manager restarts.
 */
#ifndef VB_MGMT_SA_STORE_H
#define VB_MGMT_SA_STORE_H

#include "mgmt/sa.h"

struct sa_entry {
	uint64_t group, key; /* which name it, among those of its type and subnet */
	uint64_t expires;    /* a time of CLOCK_REALTIME, or 0 */
	uint64_t claim;	     /* it lapses with this VB_CLAIM_JOIN, unless it is 0 */
	uint32_t port;

	uint32_t link_changes, restarts; /* sa_store_put() fills these in */
	uint8_t record[UMAD_LEN_SA_DATA];
};

/* It returns whether to go on. */
typedef bool sa_visitor(struct sa_query *query, const struct sa_entry *entry, void *context);

/* Takes the place of one with that name. Returns a status. */
uint16_t sa_store_put(const struct sa_query *query, struct sa_entry *entry);
/* By entry->group and entry->key. */
bool sa_store_get(const struct sa_query *query, struct sa_entry *entry);
void sa_store_remove(const struct sa_query *query, const struct sa_entry *entry);
/* Those of the *@group, or with NULL of each group in turn. The visitor may remove its entry. */
void sa_store_visit(struct sa_query *query, const uint64_t *group, sa_visitor *visit,
		    void *context);

#endif
