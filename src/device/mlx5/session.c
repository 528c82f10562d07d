// SPDX-License-Identifier: BSD-2-Clause
/*
 * Compressed CQEs, in the card's basic layout. A session takes as many places as it has frames. The
 * first has the title, the second the first 8 short entries, and each eighth place the next 8.
 */
#include <string.h>

#include "device/mlx5/cqe.h"

enum {
	FORMAT_COMPRESSED = 3 << 2 /* in op_own */
};

/* Without what the short entries have, or what follows from the title. */
static struct mlx5_cqe64 common_part(const struct cqe *cqe, enum vb_cq_compression format)
{
	struct mlx5_cqe64 tail = cqe->tail;

	tail.byte_cnt = tail.wqe_counter = tail.timestamp = 0;
	if (format == VB_CQ_WITH_HASH)
		memset((uint8_t *)&tail + CQE_HASH_AT, 0, sizeof(__be32));
	return tail;
}

static bool continues(const struct session *session, const struct cqe *cqe,
		      enum vb_cq_compression format)
{
	const struct mlx5_cqe64 title = common_part(&session->title, format),
				next = common_part(cqe, format);

	return session->count < VB_MLX5_LONGEST_SESSION &&
	       !memcmp((const char *)&title, (const char *)&next, sizeof(title)) &&
	       be16toh(cqe->tail.wqe_counter) ==
		       (uint16_t)(be16toh(session->title.tail.wqe_counter) + session->count);
}

bool session_add(struct session *session, const struct cqe *cqe, enum vb_cq_compression format)
{
	struct mini_cqe mini = { .byte_cnt = cqe->tail.byte_cnt };

	if (!session->count)
		session->title = *cqe;
	else if (!continues(session, cqe, format))
		return false;
	/* The other format has a checksum, which no CQE has here, and the WQE's index. */
	if (format == VB_CQ_WITH_HASH)
		memcpy(&mini.hash, (const uint8_t *)&cqe->tail + CQE_HASH_AT, sizeof(mini.hash));
	else
		mini.hash = htobe32(be16toh(cqe->tail.wqe_counter));
	session->minis[session->count++] = mini;
	return true;
}

bool session_entry(const struct session *session, uint32_t index, struct cqe *cqe)
{
	if (index > 1 && index % MINI_CQES)
		return false;
	if (index) {
		memcpy(&cqe->tail, &session->minis[index & -MINI_CQES], sizeof(cqe->tail));
		return true;
	}
	*cqe = session->title;
	if (session->count > 1) {
		cqe->tail.op_own |= FORMAT_COMPRESSED;
		cqe->tail.byte_cnt = htobe32(session->count);
	}
	return true;
}
