/* SPDX-License-Identifier: BSD-2-Clause */
/* DC initiators and targets for the tests. Each has an endpoint, whose QP it is. */
#ifndef TESTS_MLX5_DC_H
#define TESTS_MLX5_DC_H

#include <infiniband/mlx5dv.h>

#include "support/harness.h"

#define DC_KEY UINT64_C(0x1122334455667788)

struct dci {
	struct endpoint *ep;
	struct ibv_qp_ex *ex;
	struct mlx5dv_qp_ex *dv;
};

/* With an SRQ of its own, and a buffer of @size bytes. */
struct endpoint *open_dct(size_t size);
/* Gives the endpoint a new DCT in place of its QP. */
void add_dct(struct endpoint *ep);

/* Gives the endpoint a new DCI in place of its QP. */
struct dci add_dci(struct endpoint *ep, uint8_t log_streams, uint8_t log_errored);
/* From RESET to RTS. */
void bring_dci_up(struct endpoint *ep);

struct message {
	struct address to;
	bool writes, adds_one; /* or else it is a SEND */
	uint32_t length;       /* 0: 100 bytes */
	uint16_t stream;
	uint64_t key_change;
	uint32_t lkey_change;
};

#define post_dc(dci, id, ...) HERE(post_message(dci, id, &(struct message){ __VA_ARGS__ }))
void post_message(const struct dci *dci, uint64_t id, const struct message *message);

#endif
