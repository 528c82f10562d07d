// SPDX-License-Identifier: BSD-2-Clause
/* The calls that give DEVX commands. */
#include <stdlib.h>
#include <sys/socket.h>

#include "mlx5/command.h"

#define MAILBOXES (&(struct mailboxes){ in, inlen, out, outlen })

static int run_in_context(struct ibv_context *context, enum entry entry,
			  const struct mailboxes *mailboxes, struct object **object)
{
	struct direct_context *direct;
	int err = devx_enter(context, &direct);

	if (err)
		return err;
	err = run_command(direct, entry, mailboxes, object);
	context_leave(direct);
	return err;
}

static int run_on_object(struct mlx5dv_devx_obj *obj, enum entry entry,
			 const struct mailboxes *mailboxes)
{
	struct object *object = handle_to_object(obj);
	int err = object_enter(object);

	if (err)
		return err;
	err = run_command(object->context, entry, mailboxes, &object);
	context_leave(object->context);
	return err;
}

int mlx5dv_devx_general_cmd(struct ibv_context *context, const void *in, size_t inlen, void *out,
			    size_t outlen)
{
	VB_CALL();
	struct object *none = NULL;

	return return_errno(run_in_context(context, ENTRY_GENERAL, MAILBOXES, &none));
}

struct mlx5dv_devx_obj *mlx5dv_devx_obj_create(struct ibv_context *context, const void *in,
					       size_t inlen, void *out, size_t outlen)
{
	VB_CALL();
	struct object *object = NULL;
	int err = run_in_context(context, ENTRY_CREATE, MAILBOXES, &object);

	return err ? return_null(err) : object;
}

int mlx5dv_devx_obj_query(struct mlx5dv_devx_obj *obj, const void *in, size_t inlen, void *out,
			  size_t outlen)
{
	VB_CALL();

	return return_errno(run_on_object(obj, ENTRY_QUERY, MAILBOXES));
}

int mlx5dv_devx_obj_modify(struct mlx5dv_devx_obj *obj, const void *in, size_t inlen, void *out,
			   size_t outlen)
{
	VB_CALL();

	return return_errno(run_on_object(obj, ENTRY_MODIFY, MAILBOXES));
}

int mlx5dv_devx_obj_destroy(struct mlx5dv_devx_obj *obj)
{
	VB_CALL();

	return return_errno(object_admit_and_destroy(handle_to_object(obj)));
}

/* An object of verbs stands in for the length of one command. */
static int run_on_verbs(struct ibv_context *context, struct object *stand_in, enum entry entry,
			const struct mailboxes *mailboxes)
{
	return return_errno(run_in_context(context, entry, mailboxes, &stand_in));
}

static int run_on_cq(struct ibv_cq *cq, enum entry entry, const struct mailboxes *mailboxes)
{
	struct object object = { .kind = KIND_CQ };

	if (!cq)
		return return_errno(vb_refuse(EINVAL, "cq is NULL"));
	object.cq = to_core_cq(cq);
	object.number = object.cq->hw->number;
	return run_on_verbs(cq->context, &object, entry, mailboxes);
}

static int run_on_qp(struct ibv_qp *qp, enum entry entry, const struct mailboxes *mailboxes)
{
	struct object object = { .kind = KIND_QP };

	if (!qp)
		return return_errno(vb_refuse(EINVAL, "qp is NULL"));
	if (to_user_qp(qp)->type == VB_QP_DCT)
		object.kind = KIND_DCT;
	object.qp = to_core_qp(qp);
	object.number = qp->qp_num;
	return run_on_verbs(qp->context, &object, entry, mailboxes);
}

static int run_on_srq(struct ibv_srq *srq, enum entry entry, const struct mailboxes *mailboxes)
{
	struct object object = { .kind = KIND_RMP };

	if (!srq)
		return return_errno(vb_refuse(EINVAL, "srq is NULL"));
	object.srq = to_core_srq(srq);
	object.number = object.srq->hw->number;
	return run_on_verbs(srq->context, &object, entry, mailboxes);
}

int mlx5dv_devx_cq_query(struct ibv_cq *cq, const void *in, size_t inlen, void *out, size_t outlen)
{
	VB_CALL();

	return run_on_cq(cq, ENTRY_QUERY, MAILBOXES);
}

int mlx5dv_devx_cq_modify(struct ibv_cq *cq, const void *in, size_t inlen, void *out, size_t outlen)
{
	VB_CALL();

	return run_on_cq(cq, ENTRY_MODIFY, MAILBOXES);
}

int mlx5dv_devx_qp_query(struct ibv_qp *qp, const void *in, size_t inlen, void *out, size_t outlen)
{
	VB_CALL();

	return run_on_qp(qp, ENTRY_QUERY, MAILBOXES);
}

int mlx5dv_devx_qp_modify(struct ibv_qp *qp, const void *in, size_t inlen, void *out, size_t outlen)
{
	VB_CALL();

	return run_on_qp(qp, ENTRY_MODIFY, MAILBOXES);
}

int mlx5dv_devx_srq_query(struct ibv_srq *srq, const void *in, size_t inlen, void *out,
			  size_t outlen)
{
	VB_CALL();

	return run_on_srq(srq, ENTRY_QUERY, MAILBOXES);
}

int mlx5dv_devx_srq_modify(struct ibv_srq *srq, const void *in, size_t inlen, void *out,
			   size_t outlen)
{
	VB_CALL();

	return run_on_srq(srq, ENTRY_MODIFY, MAILBOXES);
}

/* An asynchronous query is answered at once, and its answer waits in a socket. */
static int create_completions(struct direct_context *direct, struct object **channel)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return vb_refuse(EMFILE, "no descriptor for a channel: %m");
	*channel = channel_publish(direct, ends);
	return *channel ? 0 : -ENOMEM;
}

struct mlx5dv_devx_cmd_comp *mlx5dv_devx_create_cmd_comp(struct ibv_context *context)
{
	VB_CALL();
	struct direct_context *direct;
	struct object *channel = NULL;
	int err = devx_enter(context, &direct);

	if (err)
		return return_null(err);
	err = create_completions(direct, &channel);
	context_leave(direct);
	return err ? return_null(err) : &channel->handle.completions;
}

void mlx5dv_devx_destroy_cmd_comp(struct mlx5dv_devx_cmd_comp *cmd_comp)
{
	VB_CALL();

	object_destroy(handle_to_object(cmd_comp));
}

int mlx5dv_devx_obj_query_async(struct mlx5dv_devx_obj *obj, const void *in, size_t inlen,
				size_t outlen, uint64_t wr_id,
				struct mlx5dv_devx_cmd_comp *cmd_comp)
{
	VB_CALL();
	struct mlx5dv_devx_async_cmd_hdr *answer;
	void *out;
	int err;

	if (!cmd_comp)
		return return_errno(vb_refuse(EINVAL, "cmd_comp is NULL"));
	answer = malloc(sizeof(*answer) + vb_min(outlen, UINT16_MAX));
	if (!answer)
		return return_errno(vb_refuse(ENOMEM, "no memory for the answer"));
	answer->wr_id = wr_id;
	out = answer->out_data;
	err = run_on_object(obj, ENTRY_QUERY, MAILBOXES);
	/* What the firmware refuses is told in the answer. */
	if (err == -EREMOTEIO)
		err = 0;
	if (!err && send(handle_to_object(cmd_comp)->writer, answer, sizeof(*answer) + outlen,
			 MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		err = vb_refuse(EAGAIN, "the channel is full of answers that were not read");
	free(answer);
	return return_errno(err);
}

int mlx5dv_devx_get_async_cmd_comp(struct mlx5dv_devx_cmd_comp *cmd_comp,
				   struct mlx5dv_devx_async_cmd_hdr *cmd_resp, size_t cmd_resp_len)
{
	VB_CALL();
	int err = refuse_if_null(cmd_comp) ?: refuse_if_null(cmd_resp);
	ssize_t length;

	if (err)
		return return_errno(err);
	length = recv(cmd_comp->fd, NULL, 0, MSG_PEEK | MSG_TRUNC);
	if (length < 0)
		return errno;
	if ((size_t)length > cmd_resp_len)
		return return_errno(vb_refuse(ENOSPC, "the answer takes %zd bytes, not %zu", length,
					      cmd_resp_len));
	return recv(cmd_comp->fd, cmd_resp, cmd_resp_len, 0) < 0 ? errno : 0;
}
