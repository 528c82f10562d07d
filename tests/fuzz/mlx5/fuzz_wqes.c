// SPDX-License-Identifier: BSD-2-Clause
/* Parses any bytes as a WQE, for any type of QP, and reads all that the result points to. */
#include <stdlib.h>
#include <string.h>

#include "device/mlx5/parser.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_pieces(const struct request *request, const uint8_t *wqe, size_t length)
{
	if (request->count > WQE_MAX_SEGMENTS)
		abort();
	for (uint32_t i = 0; i < request->count; i++) {
		const struct piece *piece = &request->pieces[i];

		if (piece->data &&
		    (piece->data < wqe || piece->sge.length > (size_t)(wqe + length - piece->data)))
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct recipient qp = { .pdn = 1 };
	struct vb_reason why = { "" };
	struct request request;
	uint8_t *wqe;
	size_t length;

	if (size < WQE_SEGMENT)
		return 0;
	/* The type comes from the signature byte, which the parser does not read. */
	qp.type = data[8] % VB_QP_TYPES;
	qp.qpn = data[4] << 16 | data[5] << 8 | data[6];
	length = vb_max(wqe_segments(data), 1) * WQE_SEGMENT;
	wqe = calloc(1, length);
	memcpy(wqe, data, vb_min(size, length));

	if (wqe_parse(wqe, &qp, &request, &why))
		check_pieces(&request, wqe, length);
	else if (!why.text[0])
		abort();
	if (request.action)
		request.action->release(request.action);
	free(wqe);
	return 0;
}
