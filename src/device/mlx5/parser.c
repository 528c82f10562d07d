// SPDX-License-Identifier: BSD-2-Clause
/* Reading a send WQE in the card's format. */
#include "device/mlx5/parser.h"

#include "device/hca/adapter.h"
#include "device/mlx5/address.h"
#include "device/mlx5/umr.h"

enum {
	SMALL_FENCE = 1,
	COMPACT_AV_BYTES = 16,
	ETH_INLINE_AT = 14,
	ETH_INLINE_BYTES = 0x3ff,
	ETH_INSERTS_VLAN = 0x8000,
	OPMOD_ATOMIC_32 = 8,
	OPMOD_ATOMIC_64 = 9,
	OPMOD_DMA = 1,
	REPEAT_BLOCK = 0x400, /* where an entry of a list has its key */
};

struct parser {
	const uint8_t *at, *end;
	uint8_t opmod;
	const struct recipient *qp;
	struct request *request;
	struct vb_reason *why;
};

/* Copies the next segments to @to, which spares the WQE any need of alignment. */
static bool take(struct parser *parser, void *to, size_t bytes, const char *name)
{
	if (bytes > (size_t)(parser->end - parser->at))
		return vb_because(parser->why, "ctrl.ds leaves no room for the %s segment", name);
	memcpy(to, parser->at, bytes);
	parser->at += bytes;
	return true;
}

static bool parse_av(struct parser *parser)
{
	struct request *request = parser->request;
	struct mlx5_wqe_av av = { 0 };
	struct ibv_ah_attr path;

	if (!take(parser, &av, COMPACT_AV_BYTES, "address"))
		return false;
	if (be32toh(av.dqp_dct) & MLX5_EXTENDED_UD_AV) {
		if (!take(parser, (char *)&av + COMPACT_AV_BYTES, sizeof(av) - COMPACT_AV_BYTES,
			  "extended address"))
			return false;
	} else if (vb_port_is_ethernet(parser->qp->port)) {
		return vb_because(parser->why,
				  "av.dqp_dct lacks MLX5_EXTENDED_UD_AV, which RoCE needs");
	}
	request->target = be32toh(av.dqp_dct) & 0xffffff;
	request->dc_key = be64toh(av.key.dc_key);
	request->rkey = be32toh(av.key.qkey.qkey);
	vb_mlx5_av_to_path(&av, parser->qp->port, &path);
	return !vb_av_resolve_in_wqe(parser->qp->port, &path, &request->av) ||
	       vb_because(parser->why, "av.rlid, av.grh_gid_fl or av.rgid is not a valid address");
}

/* @length bytes of data begin @skip bytes into the segment at hand. */
static bool parse_inline(struct parser *parser, size_t skip, uint32_t length)
{
	struct request *request = parser->request;
	size_t bytes = vb_align(skip + length, WQE_SEGMENT);

	if (bytes > (size_t)(parser->end - parser->at))
		return vb_because(parser->why, "%u bytes of inline data reach past ctrl.ds",
				  length);
	if (length)
		request->pieces[request->count++] =
			(struct piece){ parser->at + skip, { .length = length } };
	parser->at += bytes;
	return true;
}

static bool parse_ethernet(struct parser *parser)
{
	struct mlx5_wqe_eth_seg eth;

	if (!take(parser, &eth, WQE_SEGMENT, "Ethernet"))
		return false;
	parser->at -= WQE_SEGMENT;
	if (be16toh(eth.inline_hdr_sz) & ETH_INSERTS_VLAN)
		return vb_because(parser->why,
				  "eth.inline_hdr_sz asks for a VLAN tag to be inserted");
	/* Its flags are for the inner L3 and L4, and then for the outer ones. */
	parser->request->frame = (struct vb_frame_request){
		.mss = be16toh(eth.mss),
		.header_bytes = be16toh(eth.inline_hdr_sz) & ETH_INLINE_BYTES,
		.checksums = eth.cs_flags >> 6 | (eth.cs_flags >> 4 & 3) << VB_CHECKSUM_INNER_SHIFT,
		.metadata = eth.rsvd2,
	};
	return parse_inline(parser, ETH_INLINE_AT, parser->request->frame.header_bytes);
}

static bool parse_destination(struct parser *parser)
{
	__be32 words[4];

	switch (parser->qp->type) {
	case VB_QP_UD:
	case VB_QP_DCI:
		return parse_av(parser);
	case VB_QP_XRC_SEND:
		if (!take(parser, words, sizeof(words), "XRC"))
			return false;
		parser->request->target = be32toh(words[0]) & 0xffffff;
		return true;
	case VB_QP_RAW:
		return parse_ethernet(parser);
	default:
		return true;
	}
}

static bool parse_pointer(struct parser *parser, struct ibv_sge *sge)
{
	struct mlx5_wqe_data_seg data;

	if (!take(parser, &data, sizeof(data), "data"))
		return false;
	/* To the card a count of zero means 2 GiB. */
	*sge = (struct ibv_sge){ be64toh(data.addr), be32toh(data.byte_count) ?: UINT32_C(1) << 31,
				 be32toh(data.lkey) };
	return true;
}

static bool parse_data(struct parser *parser, bool may_be_inline)
{
	struct request *request = parser->request;

	while (parser->at < parser->end) {
		uint32_t count;

		memcpy(&count, parser->at, sizeof(count));
		count = be32toh(count);
		if (!(count & MLX5_INLINE_SEG)) {
			request->pieces[request->count].data = NULL;
			parse_pointer(parser, &request->pieces[request->count++].sge);
		} else if (!may_be_inline) {
			return vb_because(parser->why,
					  "data.byte_count is marked inline, but data comes here");
		} else if (!parse_inline(parser, sizeof(count), count & ~MLX5_INLINE_SEG)) {
			return false;
		}
	}
	return true;
}

static bool parse_remote(struct parser *parser)
{
	struct mlx5_wqe_raddr_seg remote;

	if (!parse_destination(parser) || !take(parser, &remote, sizeof(remote), "remote address"))
		return false;
	parser->request->remote_addr = be64toh(remote.raddr);
	parser->request->rkey = be32toh(remote.rkey);
	return true;
}

static bool parse_nothing(struct parser *parser)
{
	(void)parser;
	return true;
}

static bool parse_send(struct parser *parser)
{
	return parse_destination(parser) && parse_data(parser, true);
}

static bool parse_write(struct parser *parser)
{
	return parse_remote(parser) && parse_data(parser, true);
}

static bool parse_read(struct parser *parser)
{
	return parse_remote(parser) && parse_data(parser, false);
}

static uint64_t operand(const uint8_t *operands, size_t size, size_t index)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | operands[index * size + i];
	return value;
}

static bool parse_atomic_of(struct parser *parser, size_t size)
{
	struct request *request = parser->request;
	bool swaps = request->op == VB_WR_CMP_SWAP || request->op == VB_WR_MASKED_CMP_SWAP;
	size_t count = request->op == VB_WR_MASKED_CMP_SWAP ? 4 : 2;
	uint8_t operands[4 * sizeof(uint64_t)] = { 0 };

	if (!parse_remote(parser) ||
	    !take(parser, operands, vb_align(count * size, WQE_SEGMENT), "atomic") ||
	    !parse_data(parser, false))
		return false;
	if (request->count != 1 || request->pieces[0].sge.length != size)
		return vb_because(parser->why, "the atomic needs one data segment of %zu bytes",
				  size);
	request->atomic = (struct vb_atomic_operands){
		.compare_add = operand(operands, size, swaps ? 1 : 0),
		.swap = operand(operands, size, 0),
		.swap_mask = operand(operands, size, 2),
		/* For an addition it marks the last bit of each field. */
		.compare_mask = operand(operands, size, swaps ? 3 : 1),
	};
	return true;
}

static bool parse_atomic(struct parser *parser)
{
	return parse_atomic_of(parser, sizeof(uint64_t));
}

static bool parse_masked_atomic(struct parser *parser)
{
	if (parser->opmod && parser->opmod != OPMOD_ATOMIC_32 && parser->opmod != OPMOD_ATOMIC_64)
		return vb_because(parser->why, "ctrl.opmod is %#x; atomics have 4 or 8 bytes",
				  parser->opmod);
	return parse_atomic_of(parser, parser->opmod == OPMOD_ATOMIC_32 ? 4 : 8);
}

static bool parse_memcpy(struct parser *parser)
{
	uint8_t meta[WQE_SEGMENT];
	struct ibv_sge from, to;

	if (parser->opmod != OPMOD_DMA)
		return vb_because(parser->why, "ctrl.opmod is %#x, not that of a copy",
				  parser->opmod);
	if (!take(parser, meta, sizeof(meta), "metadata") || !parse_pointer(parser, &from) ||
	    !parse_pointer(parser, &to))
		return false;
	if (from.length != to.length || from.length > VB_MLX5_MAX_MEMCPY)
		return vb_because(parser->why,
				  "data.byte_count is %u and %u; a copy takes one, up to %u",
				  from.length, to.length, VB_MLX5_MAX_MEMCPY);
	parser->request->action = vb_mlx5_memcpy_create(parser->qp->pdn, &to, &from);
	return parser->request->action || vb_because(parser->why, "no memory for the copy");
}

static struct vb_mlx5_entry next_entry(struct parser *parser, bool repeated)
{
	union {
		struct mlx5_wqe_umr_klm_seg klm;
		struct mlx5_wqe_umr_repeat_ent_seg repeat;
	} entry = { 0 };

	take(parser, &entry, sizeof(entry), "entry");
	return (struct vb_mlx5_entry){
		.key = be32toh(entry.klm.mkey),
		.address = be64toh(entry.klm.address),
		.length =
			repeated ? be16toh(entry.repeat.byte_count) : be32toh(entry.klm.byte_count),
		.stride = repeated ? be16toh(entry.repeat.stride) : 0,
	};
}

static bool parse_entries(struct parser *parser, uint32_t count, struct vb_mlx5_list **list)
{
	struct mlx5_wqe_umr_repeat_block_seg block;
	bool repeated;

	if (count > (size_t)(parser->end - parser->at) / WQE_SEGMENT)
		return vb_because(parser->why, "umr.klm_octowords is %u, past ctrl.ds", count);
	memcpy(&block, parser->at, sizeof(block));
	repeated = be32toh(block.op) == REPEAT_BLOCK;
	if (repeated && be16toh(block.num_ent) >= count)
		return vb_because(parser->why, "num_ent is %u, past umr.klm_octowords",
				  be16toh(block.num_ent));
	if (repeated) {
		count = be16toh(block.num_ent);
		parser->at += sizeof(block);
	}
	*list = vb_mlx5_list_create(count, repeated ? be32toh(block.repeat_count) : 1);
	if (!*list)
		return vb_because(parser->why, "no memory for the key's entries");
	while (count--) {
		struct vb_mlx5_entry entry = next_entry(parser, repeated);

		/* Empty entries pad the list to a whole block. */
		if (entry.length)
			vb_mlx5_list_add(*list, entry);
	}
	return true;
}

static void read_key_context(const struct mlx5_wqe_mkey_context_seg *context, uint64_t mask,
			     struct vb_mlx5_mkey_change *change)
{
	static const struct {
		uint64_t selector;
		uint8_t flag;
		uint32_t access;
	} rights[] = {
#define RIGHT(name, access)                                                                     \
	{ MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_##name, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_##name, \
	  access }
		RIGHT(LOCAL_WRITE, IBV_ACCESS_LOCAL_WRITE),
		RIGHT(REMOTE_READ, IBV_ACCESS_REMOTE_READ),
		RIGHT(REMOTE_WRITE, IBV_ACCESS_REMOTE_WRITE),
		RIGHT(ATOMIC, IBV_ACCESS_REMOTE_ATOMIC),
#undef RIGHT
	};

	for (size_t i = 0; i < ARRAY_SIZE(rights); i++) {
		if (mask & rights[i].selector)
			change->changed_access |= rights[i].access;
		if (context->access_flags & rights[i].flag)
			change->attr.access |= rights[i].access;
	}
	change->fields |= (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN ? VB_MKEY_LENGTH : 0) |
			  (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR ? VB_MKEY_IOVA : 0) |
			  (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY ? VB_MKEY_TAG : 0) |
			  (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE ? VB_MKEY_VALID : 0);
	change->attr.key = (change->attr.key & ~0xffU) | (be32toh(context->qpn_mkey) & 0xff);
	change->attr.iova = be64toh(context->start_addr);
	change->attr.length = be64toh(context->len);
}

static bool parse_umr(struct parser *parser)
{
	struct request *request = parser->request;
	struct mlx5_wqe_mkey_context_seg context;
	struct mlx5_wqe_umr_ctrl_seg control;
	struct vb_mlx5_umr *umr;
	uint64_t mask;

	if (!take(parser, &control, sizeof(control), "UMR control") ||
	    !take(parser, &context, sizeof(context), "key context"))
		return false;
	mask = be64toh(control.mkey_mask);
	if (mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE && context.free & MLX5_WQE_MKEY_CONTEXT_FREE) {
		request->op = VB_WR_LOCAL_INV;
		return true;
	}
	if (control.klm_octowords && !(control.flags & MLX5_WQE_UMR_CTRL_FLAG_INLINE))
		return vb_because(parser->why,
				  "umr.flags lacks INLINE; entries must be in the WQE");
	if (control.bsf_octowords)
		return vb_because(parser->why, "umr.bsf_octowords or translation_offset is not 0");
	umr = vb_mlx5_umr_create(parser->qp->pdn, request->imm);
	if (!umr)
		return vb_because(parser->why, "no memory for the UMR");
	request->action = &umr->action;
	if (control.flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE)
		umr->change.fields = VB_MKEY_CHECK_FREE;
	read_key_context(&context, mask, &umr->change);
	return !control.klm_octowords ||
	       parse_entries(parser, be16toh(control.klm_octowords), &umr->change.list);
}

#define OPCODE(name, op, parse) [MLX5_OPCODE_##name] = { op, parse }

static const struct opcode {
	enum vb_wr_op op;
	bool (*parse)(struct parser *parser);
} opcodes[] = {
	OPCODE(NOP, VB_WR_NOP, parse_nothing),
	OPCODE(SEND_INVAL, VB_WR_SEND_INV, parse_send),
	OPCODE(RDMA_WRITE, VB_WR_WRITE, parse_write),
	OPCODE(RDMA_WRITE_IMM, VB_WR_WRITE_IMM, parse_write),
	OPCODE(SEND, VB_WR_SEND, parse_send),
	OPCODE(SEND_IMM, VB_WR_SEND_IMM, parse_send),
	OPCODE(TSO, VB_WR_TSO, parse_send),
	OPCODE(RDMA_READ, VB_WR_READ, parse_read),
	OPCODE(ATOMIC_CS, VB_WR_CMP_SWAP, parse_atomic),
	OPCODE(ATOMIC_FA, VB_WR_FETCH_ADD, parse_atomic),
	OPCODE(ATOMIC_MASKED_CS, VB_WR_MASKED_CMP_SWAP, parse_masked_atomic),
	OPCODE(ATOMIC_MASKED_FA, VB_WR_MASKED_FETCH_ADD, parse_masked_atomic),
	OPCODE(UMR, VB_WR_ACTION, parse_umr),
	OPCODE(MMO, VB_WR_ACTION, parse_memcpy),
};

unsigned int wqe_segments(const void *wqe)
{
	return ((const uint8_t *)wqe)[offsetof(struct mlx5_wqe_ctrl_seg, qpn_ds) + 3] & 0x3f;
}

static unsigned int read_flags(uint8_t fm_ce_se)
{
	return (fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE ? IBV_SEND_SIGNALED : 0) |
	       (fm_ce_se & MLX5_WQE_CTRL_SOLICITED ? IBV_SEND_SOLICITED : 0) |
	       (fm_ce_se >> 5 > SMALL_FENCE ? IBV_SEND_FENCE : 0);
}

bool wqe_parse(const void *wqe, const struct recipient *qp, struct request *request,
	       struct vb_reason *why)
{
	const uint8_t *bytes = wqe;
	struct parser parser = {
		.at = bytes,
		.end = bytes + (size_t)wqe_segments(wqe) * WQE_SEGMENT,
		.opmod = bytes[0],
		.qp = qp,
		.request = request,
		.why = why,
	};
	struct mlx5_wqe_ctrl_seg control;
	uint8_t opcode;

	memset(request, 0, offsetof(struct request, pieces));
	if (!take(&parser, &control, sizeof(control), "control"))
		return false;
	request->opcode = opcode = be32toh(control.opmod_idx_opcode) & 0xff;
	request->stream = be16toh(control.dci_stream_channel_id);
	if (opcode >= ARRAY_SIZE(opcodes) || !opcodes[opcode].parse)
		return vb_because(why, "ctrl.opcode %#x is not supported", opcode);
	if (be32toh(control.qpn_ds) >> 8 != qp->qpn)
		return vb_because(why, "ctrl.qpn is %#x, another QP's",
				  be32toh(control.qpn_ds) >> 8);
	request->op = opcodes[opcode].op;
	request->flags = read_flags(control.fm_ce_se);
	/* The same word is an immediate, which stays in network order, or a key. */
	request->imm = request->op == VB_WR_SEND_INV || request->op == VB_WR_ACTION
			       ? be32toh(control.imm)
			       : control.imm;
	return opcodes[opcode].parse(&parser);
}
