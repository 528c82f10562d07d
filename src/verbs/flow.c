// SPDX-License-Identifier: BSD-2-Clause
/* Flows, and the counters and actions that their specifications name. */
#include "verbs/edge.h"

struct user_flow {
	struct ibv_flow ibv;
	struct ib_uobject uobject;
	struct ib_flow *core; /* of ibv_create_flow(); or else: */
	struct vb_flow *hw;
	struct driver_data *driver;
};

/* A counter of the device, and where ibv_read_counters() puts its two values. */
struct user_counters {
	struct ibv_counters ibv;
	struct ib_uobject uobject;
	struct vb_flow_action hw;
	struct ibv_counter_attach_attr *points; /* under vb_objects_lock() */
	size_t point_count;
};

struct user_flow_action {
	struct ibv_flow_action ibv;
	struct ib_uobject uobject;
	struct vb_flow_action hw;
};

static bool is_inherited(const struct ib_uobject *uobject)
{
	return vb_ucontext_inherited(uobject->context);
}

static int remove_flow(struct ib_uobject *uobject)
{
	struct user_flow *flow = container_of(uobject, struct user_flow, uobject);
	const int error = flow->core ? ib_destroy_flow(flow->core) : vb_device_admit(vb_epoch);

	if (error)
		return error;
	if (flow->hw && !is_inherited(uobject))
		vb_flow_destroy(flow->hw);
	if (flow->driver)
		flow->driver->release(flow->driver);
	vb_uobject_remove(uobject);
	free(flow);
	return 0;
}

static struct ibv_flow *publish_flow(struct user_flow *flow, struct ibv_context *context)
{
	vb_uobject_add(to_ucontext(context), &flow->uobject, remove_flow);
	flow->ibv = (struct ibv_flow){ .context = context, .handle = flow->uobject.handle };
	return &flow->ibv;
}

struct ibv_flow *vb_verbs_adopt_flow(struct ibv_context *context, struct vb_flow *hw,
				     struct driver_data *driver)
{
	struct user_flow *flow = new_object(sizeof(*flow));

	if (!flow)
		return NULL;
	flow->hw = hw;
	flow->driver = driver;
	return publish_flow(flow, context);
}

int vb_verbs_action_of(const struct ibv_flow_action *action, struct vb_flow_action *hw)
{
	if (!action)
		return vb_refuse(EINVAL, "the flow's action is NULL");
	*hw = container_of(action, struct user_flow_action, ibv)->hw;
	return 0;
}

static int resolve_spec(const struct ibv_flow_spec *spec, struct vb_flow_action *action)
{
	const struct user_counters *counters = (const void *)spec->flow_count.counters;

	if (spec->hdr.type == IBV_FLOW_SPEC_ACTION_HANDLE)
		return vb_verbs_action_of(spec->handle.action, action);
	if (!counters || !counters->point_count)
		return vb_refuse(EINVAL, "the flow's counters are NULL, or have no point attached");
	*action = counters->hw;
	return 0;
}

static struct ibv_flow *create_flow(struct ibv_qp *qp, struct ibv_flow_attr *attr)
{
	VB_CALL_NAMED("ibv_create_flow");
	struct user_flow *flow = new_object(sizeof(*flow));

	if (!flow)
		return NULL;
	flow->core = vb_ib_create_flow(to_core_qp(qp), attr, resolve_spec);
	return IS_ERR(flow->core) ? abandon(flow, PTR_ERR(flow->core))
				  : publish_flow(flow, qp->context);
}

static int destroy_flow(struct ibv_flow *flow)
{
	VB_CALL_NAMED("ibv_destroy_flow");

	return return_errno(remove_flow(&container_of(flow, struct user_flow, ibv)->uobject));
}

static int let_go(struct ib_uobject *uobject, struct vb_flow_object *object, const char *what)
{
	const int error = is_inherited(uobject) ? 0 : vb_flow_object_check_unpinned(object, what);

	if (error)
		return error;
	if (!is_inherited(uobject))
		vb_flow_object_put(object);
	vb_uobject_remove(uobject);
	return 0;
}

static int remove_action(struct ib_uobject *uobject)
{
	struct user_flow_action *action = container_of(uobject, struct user_flow_action, uobject);
	const int error = let_go(uobject, action->hw.object, "action");

	if (!error)
		free(action);
	return error;
}

struct ibv_flow_action *vb_verbs_adopt_action(struct ibv_context *context, struct vb_flow_action hw)
{
	struct user_flow_action *action = new_object(sizeof(*action));

	if (!action) {
		vb_flow_object_put(hw.object);
		return NULL;
	}
	action->ibv.context = context;
	action->hw = hw;
	vb_uobject_add(to_ucontext(context), &action->uobject, remove_action);
	return &action->ibv;
}

static int destroy_flow_action(struct ibv_flow_action *action)
{
	VB_CALL_NAMED("ibv_destroy_flow_action");

	return return_errno(
		vb_device_admit(vb_epoch)
			?: remove_action(
				   &container_of(action, struct user_flow_action, ibv)->uobject));
}

static int remove_counters(struct ib_uobject *uobject)
{
	struct user_counters *counters = container_of(uobject, struct user_counters, uobject);
	const int error = let_go(uobject, counters->hw.object, "set of counters");

	if (error)
		return error;
	free(counters->points);
	free(counters);
	return 0;
}

static struct ibv_counters *create_counters(struct ibv_context *context,
					    struct ibv_counters_init_attr *attr)
{
	VB_CALL_NAMED("ibv_create_counters");
	struct user_counters *counters;
	int error = require(attr) ?: vb_ucontext_admit(to_ucontext(context));

	if (!error && attr->comp_mask)
		error = vb_refuse(EOPNOTSUPP, "comp_mask must be 0");
	counters = error ? return_null(error) : new_object(sizeof(*counters));
	if (!counters)
		return NULL;
	error = vb_flow_counters_create(1, &counters->hw);
	if (error)
		return abandon(counters, error);
	counters->ibv.context = context;
	vb_uobject_add(to_ucontext(context), &counters->uobject, remove_counters);
	return &counters->ibv;
}

static int destroy_counters(struct ibv_counters *counters)
{
	VB_CALL_NAMED("ibv_destroy_counters");

	return return_errno(
		vb_device_admit(vb_epoch)
			?: remove_counters(
				   &container_of(counters, struct user_counters, ibv)->uobject));
}

static int add_point(struct user_counters *counters, const struct ibv_counter_attach_attr *point)
{
	struct ibv_counter_attach_attr *points;
	const int error = vb_flow_object_check_unpinned(counters->hw.object, "set of counters");

	if (error)
		return error;
	points = reallocarray(counters->points, counters->point_count + 1, sizeof(*points));
	if (!points)
		return vb_refuse(ENOMEM, "no memory for a counter");
	points[counters->point_count++] = *point;
	counters->points = points;
	return 0;
}

static int attach_counters_point_flow(struct ibv_counters *counters,
				      struct ibv_counter_attach_attr *attr, struct ibv_flow *flow)
{
	VB_CALL_NAMED("ibv_attach_counters_point_flow");
	int error = require(attr) ?: vb_ucontext_admit(to_ucontext(counters->context));

	if (!error && (flow || attr->comp_mask || attr->counter_desc > IBV_COUNTER_BYTES))
		error = vb_refuse(EOPNOTSUPP,
				  "the device counts packets and bytes, attached before any flow");
	if (error)
		return return_errno(error);
	vb_objects_lock();
	error = add_point(container_of(counters, struct user_counters, ibv), attr);
	vb_objects_unlock();
	return return_errno(error);
}

/* The points do not change while a flow has them. */
static int read_counters(struct ibv_counters *ibv, uint64_t *values, uint32_t count, uint32_t flags)
{
	VB_CALL_NAMED("ibv_read_counters");
	const struct user_counters *counters = container_of(ibv, struct user_counters, ibv);
	const int error = require(values) ?: vb_ucontext_admit(to_ucontext(ibv->context));
	struct vb_flow_counts counts;

	if (error)
		return return_errno(error);
	if (flags & ~IBV_READ_COUNTERS_ATTR_PREFER_CACHED || !vb_load(&counters->hw.object->pins))
		return return_errno(
			vb_refuse(EINVAL, "a flag is unknown, or no flow has the counters"));
	for (size_t i = 0; i < counters->point_count; i++)
		if (counters->points[i].index >= count)
			return return_errno(vb_refuse(EINVAL,
						      "ncounters is %u, and a point has index %u",
						      count, counters->points[i].index));
	vb_flow_counters_read(counters->hw.object, 0, 1, false, &counts);
	memset(values, 0, count * sizeof(*values));
	for (size_t i = 0; i < counters->point_count; i++)
		values[counters->points[i].index] +=
			counters->points[i].counter_desc == IBV_COUNTER_BYTES ? counts.bytes
									      : counts.packets;
	return 0;
}

void install_flow_ops(struct verbs_context *verbs)
{
	verbs->ibv_create_flow = create_flow;
	verbs->ibv_destroy_flow = destroy_flow;
	verbs->destroy_flow_action = destroy_flow_action;
	verbs->create_counters = create_counters;
	verbs->destroy_counters = destroy_counters;
	verbs->attach_counters_point_flow = attach_counters_point_flow;
	verbs->read_counters = read_counters;
}
