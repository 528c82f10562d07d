/* SPDX-License-Identifier: BSD-2-Clause */
/* A DEVX command on its way through the table, and the handlers that the table names. */
#ifndef VB_MLX5_COMMAND_H
#define VB_MLX5_COMMAND_H

#include "mlx5/context.h"
#include "mlx5/prm.h"

struct command {
	struct direct_context *context;
	const char *name;
	const uint8_t *in; /* at least as long as the table asks */
	size_t in_length;
	uint8_t *out; /* zeroed, and long enough for any answer */
	/* The object that is queried or modified; or a new one, for the handler to publish. */
	struct object *object;
};

/* Sets the status and a syndrome, which differs by cause, explains, and returns -EREMOTEIO. */
VB_PRINTF(3, 4) int fail(struct command *command, enum status status, const char *format, ...);

/* Each reads a field of @structure, and fails the command if its value is not acceptable. */
int require_range(struct command *command, const uint8_t *structure, struct field field,
		  uint64_t least, uint64_t most);
int require_clear(struct command *command, const uint8_t *structure, struct field field);
int require_object(struct command *command, const uint8_t *structure, struct field field,
		   enum kind kind, struct object **object);
/* For a mailbox whose length follows from its fields. */
int require_input(struct command *command, size_t length);
int require_ethernet(struct command *command);

/* A range in a UMEM, which the command's object then uses. */
struct umem_range {
	const uint8_t *id_in, *offset_in;
	struct field id, offset;
	uint64_t length, alignment;
};

int require_memory(struct command *command, const struct umem_range *range, void **memory,
		   struct vb_mkey **pin);
/* A UAR, which the command's object then uses. */
int require_uar(struct command *command, const uint8_t *structure, struct field field,
		struct vb_mlx5_uar **uar);
/* Fails the command unless the context was opened with the token @token. */
int require_token(struct command *command, int token, const char *for_what);

/* Keeps @length bytes of the input with the new object, for queries to start from. */
int keep_description(struct command *command, size_t at, size_t length);
/* Copies them to the output, if the object has any, and returns the place. */
uint8_t *recall_description(struct command *command, size_t at, size_t length);

/* A handler returns 0, the result of fail(), or an explained negative errno. */
typedef int handler(struct command *command);

handler query_hca_cap;
handler query_hca_vport_context, query_nic_vport_context, query_roce_address;
handler alloc_pd, create_mkey, query_mkey, create_general_object, create_reserved_qpn;
handler create_cq, query_cq, modify_cq;
handler create_qp, query_qp, modify_qp;
handler create_rmp, query_rmp, modify_rmp;
handler create_dct, query_dct;
handler alloc_transport_domain, create_tis, query_tis, alloc_q_counter, query_q_counter;
handler create_rq, modify_rq, create_sq, modify_sq, query_queue;
handler create_rqt, modify_rqt, create_tir, modify_tir, query_description;
handler alloc_flow_counter, query_flow_counter, alloc_packet_reformat, alloc_modify_header;
handler create_flow_table, query_flow_table, create_flow_group, create_flow_entry,
	modify_flow_entry;

/* How a program gave a command. */
enum entry {
	ENTRY_GENERAL,
	ENTRY_CREATE,
	ENTRY_QUERY,
	ENTRY_MODIFY
};

/* allowed.c: Linux would pass it on, and the device has no such command. */
bool is_allowed_but_absent(unsigned int opcode, enum entry entry);

struct mailboxes {
	const void *in;
	size_t in_length;
	void *out;
	size_t out_length;
};

/* Needs the context's lock. *@object is the one to query or modify, or receives the new one. */
int run_command(struct direct_context *direct, enum entry entry, const struct mailboxes *mailboxes,
		struct object **object);

static inline const struct vb_adapter *command_adapter(const struct command *command)
{
	return direct_adapter(command->context);
}

/* Where a command may name port 0, that leaves the choice to the device. */
static inline vb_port_t command_port(const struct command *command, unsigned int number)
{
	return vb_adapter_port(command_adapter(command), number ?: 1);
}

static inline unsigned int log2_floor(uint64_t value)
{
	return value ? 63 - __builtin_clzll(value) : 0;
}

#endif
