/* SPDX-License-Identifier: BSD-2-Clause */
/* What `verbatim sweep` wants to know of a process. */
#ifndef VB_DEVICE_DEBUG_FAULT_SWEEP_H
#define VB_DEVICE_DEBUG_FAULT_SWEEP_H

#include "device/debug/fault/set.h"

/* The kinds whose chances it counts, in its first run. */
unsigned int surveyed_kinds(void);
/* @qp is the place of the chance's QP in the order of creation, or 0. */
void survey_chance(const struct chance *chance, uint32_t qp);

bool is_of_sweep(const struct vb_fault_spec *spec);
/* Tells it where the program has made the present call. Hold no lock. */
void sweep_note_site(void);

#endif
