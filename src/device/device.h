/* SPDX-License-Identifier: BSD-2-Clause */
/* The adapter's life in this process. */
#ifndef VB_DEVICE_DEVICE_H
#define VB_DEVICE_DEVICE_H

#include "device/hca/observers.h"
#include "device/mem/pd.h"
#include "util/fork.h"

/*
 * The first reference joins the fabric and starts the service thread; the last one undoes it.
 * Objects are made and used only under a reference, and are all destroyed before the last goes.
 */
int vb_device_get(void);
void vb_device_put(void);

/*
 * What every public control call asks first, after VB_CALL(): may it go ahead, on an object of
 * this @epoch? Returns 0, or an explained negative errno (-EPERM if it is inherited).
 */
int vb_device_admit(unsigned int epoch);

/* Brings this process's traffic into the fabric's counters (fabric/counters.h). */
void vb_device_update_counters(void);

#endif
