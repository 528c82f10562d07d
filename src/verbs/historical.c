// SPDX-License-Identifier: BSD-2-Clause
/* Helpers that libibverbs still exports, though no installed header declares them. */
#include <fcntl.h>
#include <infiniband/sa.h>
#include <limits.h>
#include <rdma/ib_user_sa.h>
#include <stdio.h>
#include <unistd.h>

#include "sysfs/tree.h"
#include "verbs/edge.h"

const char *ibv_get_sysfs_path(void)
{
	return vb_sysfs_root();
}

/* Returns the length of the text without its final newline, or -1 if it does not fit. */
int ibv_read_sysfs_file(const char *dir, const char *file, char *buf, size_t size)
{
	char path[PATH_MAX];
	ssize_t length;
	int fd;

	if (snprintf(path, sizeof(path), "%s/%s", dir, file) >= (int)sizeof(path))
		return return_minus_one(-ENAMETOOLONG);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	length = read(fd, buf, size);
	close(fd);
	if (length < 0)
		return -1;
	if (length && buf[length - 1] == '\n')
		length--;
	if ((size_t)length == size)
		return return_minus_one(-EOVERFLOW);
	buf[length] = '\0';
	return (int)length;
}

void ibv_copy_ah_attr_from_kern(struct ibv_ah_attr *to, struct ib_uverbs_ah_attr *from)
{
	*to = (struct ibv_ah_attr){ .grh = { .flow_label = from->grh.flow_label,
					     .sgid_index = from->grh.sgid_index,
					     .hop_limit = from->grh.hop_limit,
					     .traffic_class = from->grh.traffic_class },
				    .dlid = from->dlid,
				    .sl = from->sl,
				    .src_path_bits = from->src_path_bits,
				    .static_rate = from->static_rate,
				    .is_global = from->is_global,
				    .port_num = from->port_num };
	memcpy(&to->grh.dgid, from->grh.dgid, sizeof(to->grh.dgid));
}

/* As in rdma-core, qp_state is left to the caller. */
void ibv_copy_qp_attr_from_kern(struct ibv_qp_attr *to, struct ib_uverbs_qp_attr *from)
{
	VB_COPY_PLAIN_QP_ATTRIBUTES(to, from);
	to->cap = (struct ibv_qp_cap){ from->max_send_wr, from->max_recv_wr, from->max_send_sge,
				       from->max_recv_sge, from->max_inline_data };
	to->port_num = from->port_num;
	to->alt_port_num = from->alt_port_num;
	ibv_copy_ah_attr_from_kern(&to->ah_attr, &from->ah_attr);
	ibv_copy_ah_attr_from_kern(&to->alt_ah_attr, &from->alt_ah_attr);
}

#define COPY_PATH_RECORD(to, from)                         \
	do {                                               \
		VB_COPY_PLAIN_PATH_FIELDS(to, from);       \
		(to)->dlid = (from)->dlid;                 \
		(to)->slid = (from)->slid;                 \
		(to)->raw_traffic = !!(from)->raw_traffic; \
		(to)->reversible = !!(from)->reversible;   \
		(to)->preference = (from)->preference;     \
	} while (0)

void ibv_copy_path_rec_from_kern(struct ibv_sa_path_rec *to, struct ib_user_path_rec *from)
{
	COPY_PATH_RECORD(to, from);
}

void ibv_copy_path_rec_to_kern(struct ib_user_path_rec *to, struct ibv_sa_path_rec *from)
{
	COPY_PATH_RECORD(to, from);
}
