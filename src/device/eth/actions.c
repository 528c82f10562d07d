// SPDX-License-Identifier: BSD-2-Clause
/* What each action does and where it may stand, and a frame's walk through the tables. */
#include <errno.h>
#include <stdlib.h>

#include "device/eth/engine.h"

enum {
	RX = 1 << VB_NIC_RX,
	TX = 1 << VB_NIC_TX,
	ANYWHERE = (1 << VB_FLOW_DOMAINS) - 1,
	/* Tables may lead in a circle. A frame that has seen so many is lost. */
	MOST_STEPS = 1024,
	MOST_MIRRORS = 4, /* within each other */
};

struct walk {
	unsigned int steps, depth;
	struct reception *reception;
	struct frame *frame;
	struct table *next;
};

static bool run(struct walk *walk, const struct vb_flow_action *actions, size_t count);

/* Each returns whether the frame goes on. */
static bool count(struct walk *walk, const struct vb_flow_action *action)
{
	counters_add(action->object, action->value, walk->frame->length);
	return true;
}

static bool tag(struct walk *walk, const struct vb_flow_action *action)
{
	walk->frame->tag = action->value;
	return true;
}

static bool decapsulate(struct walk *walk, const struct vb_flow_action *action)
{
	const struct flow_bytes *header = object_as(flow_bytes, action->object);

	return action->type == VB_FLOW_DECAP_L2
		       ? frame_decapsulate(walk->frame, NULL, 0)
		       : frame_decapsulate(walk->frame, header->bytes, header->length);
}

static bool pop_vlan(struct walk *walk, const struct vb_flow_action *action)
{
	(void)action;
	return frame_pop_vlan(walk->frame);
}

static bool rewrite(struct walk *walk, const struct vb_flow_action *action)
{
	const struct flow_bytes *commands = object_as(flow_bytes, action->object);

	return frame_rewrite(walk->frame, commands->bytes, commands->length);
}

static bool push_vlan(struct walk *walk, const struct vb_flow_action *action)
{
	return frame_push_vlan(walk->frame, action->value);
}

static bool encapsulate(struct walk *walk, const struct vb_flow_action *action)
{
	const struct flow_bytes *header = object_as(flow_bytes, action->object);

	return frame_encapsulate(walk->frame, header->bytes, header->length,
				 action->type == VB_FLOW_ENCAP_L2);
}

static bool meter(struct walk *walk, const struct vb_flow_action *action)
{
	__be32 *word = &walk->frame->match.misc2.registers_c[VB_REGISTERS_C - 1 - action->value];

	*word = (*word & ~htobe32(0xff)) | htobe32(meter_color(action->object, walk->frame));
	return true;
}

static void run_on_copy(struct walk *walk, const struct vb_flow_action *actions, size_t count)
{
	struct frame *original = walk->frame, copy = *original;

	copy.own = NULL;
	walk->frame = &copy;
	walk->depth++;
	run(walk, actions, count);
	walk->depth--;
	walk->frame = original;
	free(copy.own);
}

static bool mirror(struct walk *walk, const struct vb_flow_action *action)
{
	struct mirror *mirror = object_as(mirror, action->object);

	if (++mirror->seen % action->value == 0 && walk->depth <= MOST_MIRRORS)
		run_on_copy(walk, mirror->actions, mirror->count);
	return true;
}

static bool conclude(struct walk *walk, const struct vb_flow_action *action)
{
	(void)walk;
	return action->type == VB_FLOW_PASS;
}

static bool to_qp(struct walk *walk, const struct vb_flow_action *action)
{
	receive_in_qp(walk->reception, action->value, walk->frame);
	return false;
}

static bool to_tir(struct walk *walk, const struct vb_flow_action *action)
{
	receive_in_tir(walk->reception, action->object, walk->frame);
	return false;
}

static bool to_table(struct walk *walk, const struct vb_flow_action *action)
{
	walk->next = object_as(table, action->object);
	return true;
}

/* A ConnectX-6 takes headers only from what it receives, and adds them only to what it sends. */
static const struct {
	const char *name;
	unsigned int domains;
	bool (*apply)(struct walk *walk, const struct vb_flow_action *action);
} kinds[VB_FLOW_ACTION_TYPES] = {
	[VB_FLOW_COUNT] = { "count", ANYWHERE, count },
	[VB_FLOW_TAG] = { "tag", RX, tag },
	[VB_FLOW_DECAP_L2] = { "decap_l2", RX, decapsulate },
	[VB_FLOW_DECAP_L3] = { "decap_l3", RX, decapsulate },
	[VB_FLOW_POP_VLAN] = { "pop_vlan", RX, pop_vlan },
	[VB_FLOW_REWRITE] = { "modify_header", RX | TX, rewrite },
	[VB_FLOW_PUSH_VLAN] = { "push_vlan", TX, push_vlan },
	[VB_FLOW_ENCAP_L2] = { "encap_l2", TX, encapsulate },
	[VB_FLOW_ENCAP_L3] = { "encap_l3", TX, encapsulate },
	[VB_FLOW_METER] = { "meter", RX | TX, meter },
	[VB_FLOW_MIRROR] = { "mirror", RX, mirror },
	[VB_FLOW_DROP] = { "drop", ANYWHERE, conclude },
	[VB_FLOW_PASS] = { "default_miss", ANYWHERE, conclude },
	[VB_FLOW_TO_QP] = { "dest_qp", RX, to_qp },
	[VB_FLOW_TO_TIR] = { "dest_tir", RX, to_tir },
	[VB_FLOW_TO_TABLE] = { "dest_table", ANYWHERE, to_table },
};

const char *vb_flow_action_name(enum vb_flow_action_type type)
{
	return kinds[type].name;
}

static bool run(struct walk *walk, const struct vb_flow_action *actions, size_t count)
{
	while (++walk->steps <= MOST_STEPS) {
		const struct flow_rule *rule = NULL;
		struct table *table;

		for (size_t i = 0; i < count; i++)
			if (!kinds[actions[i].type].apply(walk, &actions[i]))
				return false;
		table = walk->next;
		walk->next = NULL;
		while (table && !(rule = flow_table_first(&table->rules, &walk->frame->match)))
			table = object_as(table, table->next);
		if (!rule)
			return true;
		actions = container_of(rule, struct vb_flow, rule)->actions;
		count = container_of(rule, struct vb_flow, rule)->count;
	}
	vb_explain_refusal(NULL, "a frame is lost: the flow tables lead in a circle");
	return false;
}

/* What is received goes to each taker as it came. What is sent is one frame, and passes them all.
 */
bool steer_frame(enum vb_flow_domain domain, vb_port_t port, struct frame *frame,
		 struct reception *reception)
{
	struct flow_table *root = &flow_domains[domain].roots[vb_port_index(port)];
	bool passes = true;

	if (!is_steered(domain, port))
		return true;
	for (const struct flow_rule *rule = flow_table_all(root, &frame->match); rule && passes;
	     rule = rule->next_taker) {
		const struct vb_flow *flow = container_of(rule, struct vb_flow, rule);
		struct walk walk = { .reception = reception, .frame = frame };

		if (domain == VB_NIC_RX && rule->next_taker)
			run_on_copy(&walk, flow->actions, flow->count);
		else
			passes = run(&walk, flow->actions, flow->count);
	}
	return passes;
}

static bool is_final(enum vb_flow_action_type type)
{
	return type >= VB_FLOW_DROP;
}

static int check_object(const struct vb_flow_action *action, const struct vb_adapter *adapter,
			enum vb_flow_domain domain)
{
	const struct mirror *mirror = object_as(mirror, action->object);
	const struct table *table = object_as(table, action->object);

	if (action->type == VB_FLOW_COUNT &&
	    action->value >= vb_flow_counters_count(action->object))
		return vb_refuse(EINVAL, "the counter's offset is %u, in a bulk of %u",
				 action->value, vb_flow_counters_count(action->object));
	if (action->type == VB_FLOW_TAG && action->value > VB_MAX_FLOW_TAG)
		return vb_refuse(EINVAL, "the tag %#x has more than 24 bits", action->value);
	if (action->type == VB_FLOW_TO_TABLE &&
	    (table->adapter != adapter || table->domain != domain))
		return vb_refuse(EINVAL, "the destination is a table of another type or adapter");
	return action->type == VB_FLOW_MIRROR
		       ? actions_check(mirror->actions, mirror->count, adapter, domain)
		       : 0;
}

int actions_check(const struct vb_flow_action *actions, size_t count,
		  const struct vb_adapter *adapter, enum vb_flow_domain domain)
{
	static const char *const tables[VB_FLOW_DOMAINS] = {
		"NIC_RX", "NIC_TX", "RDMA_RX", "RDMA_TX", "RDMA_TRANSPORT_RX", "RDMA_TRANSPORT_TX"
	};
	unsigned int finals = 0;
	int err = 0;

	for (const struct vb_flow_action *action = actions; action < actions + count && !err;
	     action++) {
		if (!(kinds[action->type].domains >> domain & 1))
			return vb_refuse(EINVAL, "a table of %s has no action %s", tables[domain],
					 kinds[action->type].name);
		if ((finals += is_final(action->type)) > 1)
			return vb_refuse(EINVAL, "%s is the flow's second destination",
					 kinds[action->type].name);
		err = check_object(action, adapter, domain);
	}
	return err;
}

void actions_copy(struct vb_flow_action *to, const struct vb_flow_action *from, size_t count,
		  bool by_type)
{
	for (size_t i = 0, place; i < count; i++) {
		for (place = i; place && (by_type ? to[place - 1].type > from[i].type
						  : is_final(to[place - 1].type));
		     place--)
			to[place] = to[place - 1];
		to[place] = from[i];
		vb_flow_object_get(from[i].object);
	}
}

void actions_put(struct vb_flow_action *actions, size_t count)
{
	while (count--)
		vb_flow_object_put(actions[count].object);
}
