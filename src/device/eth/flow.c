// SPDX-License-Identifier: BSD-2-Clause
/* Adding flows to their tables, and taking them out. */
#include <errno.h>
#include <stdlib.h>

#include "device/eth/engine.h"
#include "device/sched/progress.h"
#include "device/transport/transport.h"
#include "fabric/fabric.h"

struct flow_domain flow_domains[VB_FLOW_DOMAINS];

/* An unused root is set up by its first flow, and so stays untouched memory till then. */
void flows_reset(void)
{
	for (struct flow_domain *domain = flow_domains; domain < flow_domains + VB_FLOW_DOMAINS;
	     domain++)
		if (domain->flows || vb_is_locked(&domain->lock))
			memset(domain, 0, sizeof(*domain));
}

static struct flow_table *table_of(const struct vb_flow *flow)
{
	return flow->table ? &object_as(table, flow->table)->rules
			   : &flow_domains[flow->domain].roots[vb_port_index(flow->port)];
}

/* A process gets the fabric's frames while a root can take them. Needs the lock. */
static void review_root(const struct vb_flow *flow)
{
	struct flow_domain *domain = &flow_domains[flow->domain];
	const uint64_t bit = UINT64_C(1) << vb_port_index(flow->port);

	if (flow->table)
		return;
	vb_store(&domain->ports, vb_list_empty(&table_of(flow)->masks)
					 ? vb_load(&domain->ports) & ~bit
					 : vb_load(&domain->ports) | bit);
	if (flow->domain == VB_NIC_RX && !vb_load(&domain->ports))
		vb_release(VB_CLAIM_FRAMES, 0);
}

static int insert(struct vb_flow *flow, const struct vb_flow_init *init)
{
	int err = 0;

	if (!flow->table && !is_steered(flow->domain, flow->port)) {
		vb_list_init(&table_of(flow)->masks);
		err = flow->domain == VB_NIC_RX ? vb_group_join(VB_CLAIM_FRAMES, 0) : 0;
	}
	if (err)
		return vb_refuse(-err, "cannot listen for frames in the fabric: %s",
				 strerror(-err));
	err = flow_table_add(table_of(flow), &flow->rule, init->value, init->mask, init->is_unique);
	review_root(flow);
	flow_domains[flow->domain].flows += !err;
	if (err == -EEXIST)
		return vb_refuse(EEXIST, "another rule of the matcher has this value");
	return err ? vb_refuse(ENOMEM, "no memory for a flow") : 0;
}

static void add_pins(const struct vb_flow_action *actions, size_t count, int more)
{
	for (const struct vb_flow_action *action = actions; action < actions + count; action++) {
		const struct mirror *mirror = object_as(mirror, action->object);
		struct vb_qp *qp = action->type == VB_FLOW_TO_QP
					   ? number_find(action->value, NUMBER_QP)
					   : NULL;

		if (qp)
			atomic_fetch_add(&qp->attachments, more);
		if (action->object)
			atomic_fetch_add(&action->object->pins, more);
		if (action->type == VB_FLOW_MIRROR)
			add_pins(mirror->actions, mirror->count, more);
	}
}

static void flow_free(struct vb_flow *flow)
{
	actions_put(flow->actions, flow->count);
	vb_flow_object_put(flow->table);
	free(flow);
}

int vb_flow_create(const struct vb_flow_init *init, struct vb_flow **created)
{
	const struct table *table = object_as(table, init->table);
	const enum vb_flow_domain domain = table ? table->domain : init->domain;
	struct vb_flow *flow;
	int err = actions_check(init->actions, init->action_count,
				table ? table->adapter : vb_adapter_of(init->port), domain);

	if (err)
		return err;
	flow = malloc(sizeof(*flow) + init->action_count * sizeof(*flow->actions));
	if (!flow)
		return vb_refuse(ENOMEM, "no memory for a flow");
	*flow = (struct vb_flow){ { init->rank, !init->lets_pass },
				  vb_flow_object_get(init->table),
				  init->port,
				  domain,
				  init->in_firmware,
				  init->action_count };
	actions_copy(flow->actions, init->actions, flow->count, init->in_firmware);
	if (domain >= VB_RDMA_RX)
		tap_open();
	progress_catch_up();
	vb_lock(&flow_domains[domain].lock);
	err = insert(flow, init);
	vb_unlock(&flow_domains[domain].lock);
	if (err) {
		flow_free(flow);
		return err;
	}
	if (flow->pins)
		add_pins(flow->actions, flow->count, 1);
	*created = flow;
	return 0;
}

void vb_flow_destroy(struct vb_flow *flow)
{
	struct flow_domain *domain = &flow_domains[flow->domain];

	progress_catch_up();
	vb_lock(&domain->lock);
	flow_table_remove(table_of(flow), &flow->rule);
	review_root(flow);
	domain->flows--;
	vb_unlock(&domain->lock);
	if (flow->pins)
		add_pins(flow->actions, flow->count, -1);
	flow_free(flow);
}

void vb_flow_print(FILE *file, const struct vb_flow *flow, const union vb_match *mask)
{
	union vb_match value;

	flow_rule_value(&flow->rule, &value);
	vb_match_print(file, &value, mask);
	for (const struct vb_flow_action *action = flow->actions;
	     action < flow->actions + flow->count; action++)
		fprintf(file, action->value ? ",%s=%#x" : ",%s", vb_flow_action_name(action->type),
			action->value);
}
