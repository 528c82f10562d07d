// SPDX-License-Identifier: BSD-2-Clause
/* Linux's client of the subnet administrator. */
#include <rdma/ib_sa.h>

#include "core/uverbs.h"
#include "device/hca/adapter.h"
#include "kernel/linux/runtime.h"
#include "mad/sa_client.h"
#include "mgmt/path_record.h"

struct ib_sa_query {
	struct vb_sa_query query;
	struct ib_sa_client *client;
	void (*callback)(int status, struct sa_path_rec *resp, unsigned int num_prs, void *context);
	void *context;
	int status;
	struct work_struct work;
};

void ib_sa_register_client(struct ib_sa_client *client)
{
	atomic_set(&client->users, 1);
	init_completion(&client->comp);
}

static void client_put(struct ib_sa_client *client)
{
	if (atomic_dec_and_test(&client->users))
		complete(&client->comp);
}

void ib_sa_unregister_client(struct ib_sa_client *client)
{
	client_put(client);
	wait_for_completion(&client->comp);
}

static void pack(const struct sa_path_rec *rec, struct ibv_path_record *record)
{
	struct ibv_sa_path_rec path = { .dlid = rec->ib.dlid,
					.slid = rec->ib.slid,
					.raw_traffic = rec->ib.raw_traffic,
					.reversible = rec->reversible,
					.preference = rec->preference };

	VB_COPY_PLAIN_PATH_FIELDS(&path, rec);
	vb_path_pack(&path, record);
	record->service_id = rec->service_id;
	record->qosclass_sl |= cpu_to_be16(be16_to_cpu(rec->qos_class) << 4);
}

static void unpack(const struct ibv_path_record *record, struct sa_path_rec *rec)
{
	struct ibv_sa_path_rec path;

	vb_path_unpack(record, &path);
	*rec = (struct sa_path_rec){ .service_id = record->service_id,
				     .reversible = path.reversible,
				     .qos_class =
					     cpu_to_be16(be16_to_cpu(record->qosclass_sl) >> 4),
				     .preference = path.preference,
				     .ib = { path.dlid, path.slid, path.raw_traffic } };
	VB_COPY_PLAIN_PATH_FIELDS(rec, &path);
}

static void call_back(struct work_struct *work)
{
	struct ib_sa_query *asked = container_of(work, struct ib_sa_query, work);
	struct sa_path_rec rec;

	unpack((struct ibv_path_record *)asked->query.record, &rec);
	if (asked->callback)
		asked->callback(asked->status, asked->status ? NULL : &rec, !asked->status,
				asked->context);
	client_put(asked->client);
	free(asked);
}

static void on_answer(struct vb_sa_query *query, int status)
{
	struct ib_sa_query *asked = container_of(query, struct ib_sa_query, query);

	asked->status = status;
	queue_work(cm_wq, &asked->work);
}

static int check(const struct ib_device *device, u32 port_num, const struct sa_path_rec *rec)
{
	if (device->hw->ethernet)
		return vb_refuse(ENODEV, "%s is on Ethernet, which has no subnet administrator",
				 device->hw->name);
	if (rec->rec_type != SA_PATH_REC_TYPE_IB)
		return vb_refuse(EINVAL, "the record's rec_type is not SA_PATH_REC_TYPE_IB");
	return vb_adapter_admit(device->hw) ?: vb_adapter_check_port(device->hw, port_num);
}

int ib_sa_path_rec_get(struct ib_sa_client *client, struct ib_device *device, u32 port_num,
		       struct sa_path_rec *rec, ib_sa_comp_mask comp_mask, unsigned long timeout_ms,
		       gfp_t gfp_mask,
		       void (*callback)(int status, struct sa_path_rec *resp, unsigned int num_prs,
					void *context),
		       void *context, struct ib_sa_query **query)
{
	if (gfp_mask & __GFP_DIRECT_RECLAIM)
		might_sleep();

	VB_CALL();
	struct ib_sa_query *asked;
	int id = admit(client, "client") ?: admit(device, "device") ?: admit(rec, "record") ?: admit(query, "place for the query") ?: check(device, port_num, rec) ?: runtime_start();

	if (id)
		return id;
	asked = malloc(sizeof(*asked));
	if (!asked)
		return vb_refuse(ENOMEM, "no memory for a query");
	*asked = (struct ib_sa_query){ { vb_adapter_port(device->hw, port_num), VB_SA_GET_PATH,
					 be64_to_cpu(comp_mask), .done = on_answer },
				       client,
				       callback,
				       context };
	INIT_WORK(&asked->work, call_back);
	pack(rec, (struct ibv_path_record *)asked->query.record);
	atomic_inc(&client->users);
	*query = asked;
	id = vb_sa_ask(&asked->query, vb_min(timeout_ms, UINT_MAX));
	if (id < 0) {
		*query = NULL;
		client_put(client);
		free(asked);
	}
	return id;
}

void ib_sa_cancel_query(int id, struct ib_sa_query *query)
{
	VB_CALL();

	(void)query; /* which may have been freed */
	vb_sa_cancel(id);
}
