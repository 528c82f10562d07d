// SPDX-License-Identifier: BSD-2-Clause
/* The domains, tables and matchers of direct rules, and their dump. */
#include "device/hca/adapter.h"
#include "mlx5/dr.h"

static int create_domain(struct direct_context *direct, enum mlx5dv_dr_domain_type type,
			 struct object **domain)
{
	if ((unsigned int)type > MLX5DV_DR_DOMAIN_TYPE_FDB)
		return vb_refuse(EINVAL, "there is no type %d of domain", type);
	if (type == MLX5DV_DR_DOMAIN_TYPE_FDB)
		return vb_refuse_probe(EOPNOTSUPP, "the device has no e-switch, and so no FDB");
	if (!direct_adapter(direct)->ethernet)
		return vb_refuse(EOPNOTSUPP, "direct rules need --link-layer ethernet");
	*domain = object_new(direct, KIND_DR_DOMAIN);
	if (!*domain)
		return -ENOMEM;
	(*domain)->domain = type == MLX5DV_DR_DOMAIN_TYPE_NIC_RX ? VB_NIC_RX : VB_NIC_TX;
	object_publish_anew(*domain, NULL);
	return 0;
}

struct mlx5dv_dr_domain *mlx5dv_dr_domain_create(struct ibv_context *ctx,
						 enum mlx5dv_dr_domain_type type)
{
	VB_CALL();
	struct direct_context *direct;
	struct object *domain = NULL;
	int err = context_enter(ctx, &direct);

	if (err)
		return return_null(err);
	err = create_domain(direct, type, &domain);
	context_leave(direct);
	return err ? return_null(err) : domain;
}

int mlx5dv_dr_domain_destroy(struct mlx5dv_dr_domain *domain)
{
	VB_CALL();

	return return_errno(object_admit_and_destroy(handle_to_object(domain)));
}

/* A rule acts once its call has returned, so there is nothing to wait for. */
int mlx5dv_dr_domain_sync(struct mlx5dv_dr_domain *domain, uint32_t flags)
{
	VB_CALL();

	if (flags >= MLX5DV_DR_DOMAIN_SYNC_FLAGS_MEM << 1)
		return return_errno(vb_refuse(EOPNOTSUPP, "flags %#x has unknown bits", flags));
	return return_errno(refuse_if_null(domain) ?: vb_device_admit(vb_epoch));
}

/* What a rule has taken is always freed with it. */
void mlx5dv_dr_domain_set_reclaim_device_memory(struct mlx5dv_dr_domain *dmn, bool enable)
{
	(void)dmn, (void)enable;
}

void mlx5dv_dr_domain_allow_duplicate_rules(struct mlx5dv_dr_domain *domain, bool allow)
{
	VB_CALL();
	struct object *object = handle_to_object(domain);

	if (object_enter(object))
		return;
	object->refuses_duplicates = !allow;
	context_leave(object->context);
}

static int release_table(struct object *table)
{
	vb_flow_object_put(table->action.object);
	return 0;
}

static int create_table(struct object *domain, uint32_t level, struct object **created)
{
	struct object *table = object_new(domain->context, KIND_DR_TABLE);

	if (!table)
		return -ENOMEM;
	table->level = level;
	if (level && vb_flow_table_create(direct_adapter(domain->context), domain->domain, NULL,
					  &table->action)) {
		object_discard(table);
		return -ENOMEM;
	}
	object_publish_within(table, domain, release_table);
	*created = table;
	return 0;
}

struct mlx5dv_dr_table *mlx5dv_dr_table_create(struct mlx5dv_dr_domain *domain, uint32_t level)
{
	VB_CALL();
	struct object *parent = handle_to_object(domain), *table = NULL;
	int err = object_enter(parent);

	if (err)
		return return_null(err);
	err = create_table(parent, level, &table);
	context_leave(parent->context);
	return err ? return_null(err) : table;
}

int mlx5dv_dr_table_destroy(struct mlx5dv_dr_table *table)
{
	VB_CALL();

	return return_errno(object_admit_and_destroy(handle_to_object(table)));
}

/* Linux looks at a root's mask only when it gets a flow. */
static int create_matcher(struct object *table, struct matcher *matcher,
			  const struct mlx5dv_flow_match_parameters *mask, struct object **created)
{
	const int err = mask || !table->level ? check_match_parameters(mask, "mask") : 0;
	struct vb_reason why;
	bool is_whole;

	if (err)
		return err;
	matcher->domain = dr_domain_of(table)->domain;
	matcher->port = vb_adapter_port(direct_adapter(table->context), 1);
	is_whole = vb_match_read(&matcher->mask, mask ? mask->match_buf : NULL,
				 mask ? mask->match_sz : 0, matcher->criteria);
	if (table->level && matcher->criteria > VB_MATCH_CRITERIA)
		return vb_refuse(EINVAL, "match_criteria_enable %#x has unknown bits",
				 matcher->criteria);
	if (table->level && !is_whole)
		return vb_refuse(EOPNOTSUPP,
				 "the mask has bits that match_criteria_enable leaves out");
	if (table->level && !vb_mask_is_supported(&matcher->mask, &why))
		return vb_refuse(EOPNOTSUPP, "%s", why.text);
	*created = object_new_described(table->context, KIND_DR_MATCHER, matcher, sizeof(*matcher));
	if (!*created)
		return -ENOMEM;
	object_publish_within(*created, table, NULL);
	return 0;
}

struct mlx5dv_dr_matcher *mlx5dv_dr_matcher_create(struct mlx5dv_dr_table *table, uint16_t priority,
						   uint8_t match_criteria_enable,
						   struct mlx5dv_flow_match_parameters *mask)
{
	VB_CALL();
	struct matcher matcher = { .priority = priority, .criteria = match_criteria_enable };
	struct object *parent = handle_to_object(table), *object = NULL;
	int err = object_enter(parent);

	if (err)
		return return_null(err);
	err = create_matcher(parent, &matcher, mask, &object);
	context_leave(parent->context);
	return err ? return_null(err) : object;
}

int mlx5dv_dr_matcher_destroy(struct mlx5dv_dr_matcher *matcher)
{
	VB_CALL();

	return return_errno(object_admit_and_destroy(handle_to_object(matcher)));
}

/* A matcher grows by itself, so the hint is only checked. */
int mlx5dv_dr_matcher_set_layout(struct mlx5dv_dr_matcher *matcher,
				 struct mlx5dv_dr_matcher_layout *layout)
{
	VB_CALL();
	const int err = refuse_if_null(matcher) ?: refuse_if_null(layout) ?: vb_device_admit(vb_epoch);

	if (err)
		return return_errno(err);
	if (!handle_to_object(matcher)->uses[0]->level)
		return return_errno(
			vb_refuse(EOPNOTSUPP, "a matcher of a root table has no layout"));
	if (layout->flags >= MLX5DV_DR_MATCHER_LAYOUT_NUM_RULE << 1 ||
	    (layout->flags & MLX5DV_DR_MATCHER_LAYOUT_NUM_RULE &&
	     layout->log_num_of_rules_hint > LOG_MAX_TABLE_SIZE))
		return return_errno(vb_refuse(EOPNOTSUPP,
					      "a flag is unknown, or the hint is above %d",
					      LOG_MAX_TABLE_SIZE));
	return 0;
}

static void print_line(FILE *file, const struct object *object)
{
	const struct matcher *matcher = (const void *)object->description;

	if (object->kind == KIND_DR_DOMAIN) {
		fprintf(file, "domain,%p,%s", (const void *)object,
			object->domain == VB_NIC_RX ? "NIC_RX" : "NIC_TX");
	} else if (object->kind == KIND_DR_TABLE) {
		fprintf(file, "table,%p,level=%u", (const void *)object, object->level);
	} else if (object->kind == KIND_DR_MATCHER) {
		fprintf(file, "matcher,%p,priority=%u", (const void *)object, matcher->priority);
		vb_match_print(file, &matcher->mask, &matcher->mask);
	} else {
		matcher = (const void *)object->uses[0]->description;
		fprintf(file, "rule,%p", (const void *)object);
		vb_flow_print(file, object->flow, &matcher->mask);
	}
	fputc('\n', file);
}

static void print_ancestors(FILE *file, const struct object *object)
{
	if (object->kind == KIND_DR_DOMAIN)
		return;
	print_ancestors(file, object->uses[0]);
	print_line(file, object->uses[0]);
}

static void print_tree(FILE *file, struct object *object)
{
	struct object *child;

	print_line(file, object);
	vb_list_for_each(child, &object->children, sibling)
		print_tree(file, child);
}

static int dump(FILE *file, void *handle)
{
	struct object *object = handle;
	const int err = refuse_if_null(file) ?: object_enter(object);

	if (err)
		return err;
	print_ancestors(file, object);
	print_tree(file, object);
	context_leave(object->context);
	return ferror(file) ? -EIO : 0;
}

int mlx5dv_dump_dr_domain(FILE *fout, struct mlx5dv_dr_domain *domain)
{
	VB_CALL();

	return dump(fout, domain);
}

int mlx5dv_dump_dr_table(FILE *fout, struct mlx5dv_dr_table *table)
{
	VB_CALL();

	return dump(fout, table);
}

int mlx5dv_dump_dr_matcher(FILE *fout, struct mlx5dv_dr_matcher *matcher)
{
	VB_CALL();

	return dump(fout, matcher);
}

int mlx5dv_dump_dr_rule(FILE *fout, struct mlx5dv_dr_rule *rule)
{
	VB_CALL();

	return dump(fout, rule);
}
