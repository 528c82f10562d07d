// SPDX-License-Identifier: BSD-2-Clause
/*
 * libefa, which only says "not an EFA device". Programs that link it would otherwise load the
 * system's, and that needs the private symbols of the system's libibverbs.
 *
 * No call reads an argument, so none is declared, and <infiniband/efadv.h> is not included.
 */
#include <errno.h>

#include "util/explain.h"

static void refuse(const char *call)
{
	VB_CALL_NAMED(call);

	errno = -vb_refuse(EOPNOTSUPP, "this is not an EFA device");
}

#define FAILS_WITH(name, type, result) \
	type name(void)                \
	{                              \
		refuse(#name);         \
		return result;         \
	}

FAILS_WITH(efadv_query_device, int, EOPNOTSUPP)
FAILS_WITH(efadv_query_ah, int, EOPNOTSUPP)
FAILS_WITH(efadv_query_cq, int, EOPNOTSUPP)
FAILS_WITH(efadv_query_mr, int, EOPNOTSUPP)
FAILS_WITH(efadv_query_qp_wqs, int, EOPNOTSUPP)

/* These return a depth, so their error is negative. */
FAILS_WITH(efadv_get_max_rq_depth, int, -EOPNOTSUPP)
FAILS_WITH(efadv_get_max_sq_depth, int, -EOPNOTSUPP)

FAILS_WITH(efadv_create_comp_cntr, void *, NULL)
FAILS_WITH(efadv_create_cq, void *, NULL)
FAILS_WITH(efadv_create_driver_qp, void *, NULL)
FAILS_WITH(efadv_create_qp_ex, void *, NULL)
FAILS_WITH(efadv_cq_from_ibv_cq_ex, void *, NULL)
FAILS_WITH(efadv_qp_from_ibv_qp_ex, void *, NULL)
