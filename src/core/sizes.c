// SPDX-License-Identifier: BSD-2-Clause
/* How large a queue comes out. */
#include "core/sizes.h"

/* A card's request is a run of 64-byte blocks. These are the sizes of its segments. */
enum {
	BLOCK = 64,
	CONTROL = 16,
	REMOTE_ADDRESS = 16,
	ATOMIC = 16,
	XRC = 16,
	DATAGRAM = 48,
	ETHERNET = 32,
	KEY_CONTEXT = 48 + 64, /* with the control segment of its UMR */
	INLINE_HEADER = 4,
	ENTRY = 16,

	MAX_REQUEST = 1024,
	MAX_READ_REQUEST = 512,
	MAX_BLOCKS = 1 << 15,
};

static int check_limit(const char *name, uint32_t value, uint32_t limit)
{
	return value <= limit ? 0
			      : vb_refuse(EINVAL, "%s is %u; the limit is %u", name, value, limit);
}

/* No query tells this limit, so libfabric and others search for it. */
static int check_inline(uint32_t value, uint32_t limit)
{
	return value <= limit ? 0
			      : vb_refuse_probe(EINVAL, "max_inline_data is %u; the limit is %u",
						value, limit);
}

static uint32_t libmlx5_headers(const struct request_shape *shape)
{
	static const struct {
		uint64_t operations;
		uint32_t bytes;
	} largest_first[] = {
		{ IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV, KEY_CONTEXT + BLOCK },
		{ IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
		  REMOTE_ADDRESS + ATOMIC },
		{ IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
			  IBV_QP_EX_WITH_RDMA_READ,
		  REMOTE_ADDRESS },
	};
	static const uint8_t of_type[VB_QP_TYPES] = { [VB_QP_UD] = DATAGRAM,
						      [VB_QP_DCI] = DATAGRAM,
						      [VB_QP_XRC_SEND] = XRC,
						      [VB_QP_RAW] = ETHERNET };

	for (size_t i = 0; i < ARRAY_SIZE(largest_first); i++)
		if (shape->operations & largest_first[i].operations)
			return CONTROL + of_type[shape->type] + largest_first[i].bytes;
	return CONTROL + of_type[shape->type];
}

static uint32_t mlx5_ib_headers(enum vb_qp_type type)
{
	static const uint8_t of_type[VB_QP_TYPES] = {
		[VB_QP_RC] = CONTROL + KEY_CONTEXT + 4,
		[VB_QP_XRC_SEND] = CONTROL + XRC + KEY_CONTEXT + 4,
		[VB_QP_UC] = CONTROL + KEY_CONTEXT,
		[VB_QP_UD] = CONTROL + DATAGRAM,
		[VB_QP_RAW] = CONTROL + ETHERNET,
	};

	return of_type[type];
}

static int size_request(uint32_t headers, const struct ibv_qp_cap *cap, uint32_t *bytes)
{
	const uint32_t room = MAX_REQUEST - headers;
	const uint32_t inline_bytes =
		cap->max_inline_data ? INLINE_HEADER + cap->max_inline_data : 0;

	*bytes = vb_align(headers + vb_max(inline_bytes, cap->max_send_sge * ENTRY), BLOCK);
	return check_limit("max_send_sge", cap->max_send_sge, room / ENTRY)
		       ?: check_inline(cap->max_inline_data, room - INLINE_HEADER);
}

/* The ring is a power of two of blocks, and holds as many of the largest request as fit. */
static int size_ring(uint32_t headers, uint32_t request, int too_deep, struct ibv_qp_cap *cap,
		     uint32_t *blocks)
{
	const uint32_t each = request / BLOCK;

	if (cap->max_send_wr > MAX_BLOCKS / each)
		return vb_refuse(
			too_deep,
			"max_send_wr is %u, but only %u fit: max_qp_wr counts blocks of 64 bytes, and each request of this QP takes %u",
			cap->max_send_wr, MAX_BLOCKS / each, each);
	*blocks = vb_roundup_pow2(cap->max_send_wr * each);
	cap->max_send_wr = *blocks / each;
	cap->max_inline_data = request - vb_min(request, headers + INLINE_HEADER);
	return 0;
}

static int grant_as_libmlx5(const struct request_shape *shape, struct ibv_qp_cap *cap,
			    uint32_t *blocks)
{
	const uint32_t headers = libmlx5_headers(shape);
	uint32_t request;

	return size_request(headers, cap, &request)
		       ?: size_ring(headers, request, EINVAL, cap, blocks);
}

static int grant_as_mlx5_ib(const struct request_shape *shape, struct ibv_qp_cap *cap,
			    uint32_t *blocks)
{
	const uint32_t headers = mlx5_ib_headers(shape->type);
	uint32_t request, entries;
	int error = size_request(headers, cap, &request);

	if (error)
		return error;
	if (shape->integrity)
		request = vb_max(request, MAX_READ_REQUEST);
	entries = (request - headers) / ENTRY;
	if (shape->type == VB_QP_RC || shape->type == VB_QP_XRC_SEND)
		entries = (vb_min(request, MAX_READ_REQUEST) - CONTROL - REMOTE_ADDRESS -
			   (shape->type == VB_QP_RC ? 0 : XRC)) /
			  ENTRY;
	error = size_ring(headers, request, ENOMEM, cap, blocks);
	if (!error && cap->max_send_sge > entries)
		error = vb_refuse(ENOMEM, "max_send_sge is %u; a READ takes up to %u",
				  cap->max_send_sge, entries);
	cap->max_send_sge = entries;
	return error;
}

/* Every limit that the device advertises can be had, and all of them at once. */
static int grant_as_advertised(const struct request_shape *shape, struct ibv_qp_cap *cap)
{
	const uint32_t headers =
		CONTROL + (shape->type == VB_QP_UD ? DATAGRAM : KEY_CONTEXT + BLOCK);
	const int error = check_limit("max_send_wr", cap->max_send_wr, VB_MAX_QP_WR) ?: check_limit("max_send_sge", cap->max_send_sge, VB_MAX_SGE) ?: check_inline(cap->max_inline_data, MAX_REQUEST - headers - INLINE_HEADER);

	if (error)
		return error;
	cap->max_send_wr = cap->max_send_wr ? vb_roundup_pow2(cap->max_send_wr) : 0;
	cap->max_inline_data =
		vb_align(vb_max(cap->max_inline_data + INLINE_HEADER, cap->max_send_sge * ENTRY),
			 BLOCK) -
		INLINE_HEADER;
	return 0;
}

int grant_send_queue(enum vb_driver driver, const struct request_shape *shape,
		     struct ibv_qp_cap *cap, uint32_t *blocks)
{
	*blocks = 0;
	if (driver == VB_DRIVER_GENERIC)
		return grant_as_advertised(shape, cap);
	if (!cap->max_send_wr) {
		cap->max_send_sge = cap->max_inline_data = 0;
		return 0;
	}
	return (driver == VB_DRIVER_LIBMLX5 ? grant_as_libmlx5 : grant_as_mlx5_ib)(shape, cap,
										   blocks);
}

int grant_receive_queue(enum vb_driver driver, struct ibv_qp_cap *cap)
{
	const bool card = driver != VB_DRIVER_GENERIC;
	int error = check_limit("max_recv_wr", cap->max_recv_wr, VB_MAX_QP_WR);

	if (!error && (cap->max_recv_wr || !card))
		error = check_limit("max_recv_sge", cap->max_recv_sge, VB_MAX_RECV_SGE);
	if (error || !cap->max_recv_wr) {
		cap->max_recv_sge = 0;
		return error;
	}
	cap->max_recv_sge = vb_roundup_pow2(cap->max_recv_sge);
	cap->max_recv_wr = vb_roundup_pow2(cap->max_recv_wr);
	/* A card's ring is at least one block. */
	if (card)
		cap->max_recv_wr = vb_max(cap->max_recv_wr, BLOCK / ENTRY / cap->max_recv_sge);
	return 0;
}

/* A card's ring and its entries are powers of two, and a link takes one of each. */
static uint32_t beside_link(uint32_t count)
{
	return vb_roundup_pow2(count + 1) - 1;
}

int grant_srq(enum vb_driver driver, const struct ib_srq_attr *asked, struct vb_srq_init *init)
{
	const int error = check_limit("max_wr", asked->max_wr, VB_MAX_SRQ_WR)
				  ?: check_limit("max_sge", asked->max_sge, VB_MAX_SRQ_SGE);

	if (error)
		return error;
	if (!asked->max_wr && driver == VB_DRIVER_GENERIC)
		return vb_refuse(EINVAL, "max_wr is 0");
	init->max_wr = init->max_limit = beside_link(asked->max_wr);
	init->max_sge =
		driver == VB_DRIVER_MLX5_IB ? asked->max_sge : beside_link(asked->max_sge ?: 1);
	/* libmlx5 keeps as many again in reserve, for receives that wait for a page. */
	if (driver == VB_DRIVER_LIBMLX5 && 2 * asked->max_wr < VB_MAX_SRQ_WR)
		init->max_limit = vb_roundup_pow2(2 * asked->max_wr + 1) - 1;
	return 0;
}
