/* SPDX-License-Identifier: BSD-2-Clause */
/* The types of QP as members of a set, for the tables that say which types have what. */
#ifndef VB_DEVICE_TRANSPORT_QP_TYPES_H
#define VB_DEVICE_TRANSPORT_QP_TYPES_H

#include "device/transport/qp.h"

enum {
	RC = 1 << VB_QP_RC,
	UC = 1 << VB_QP_UC,
	UD = 1 << VB_QP_UD,
	RAW = 1 << VB_QP_RAW,
	XRC_SEND = 1 << VB_QP_XRC_SEND,
	XRC_RECV = 1 << VB_QP_XRC_RECV,
	DCI = 1 << VB_QP_DCI,
	DCT = 1 << VB_QP_DCT,
};

#endif
