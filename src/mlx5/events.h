/* SPDX-License-Identifier: BSD-2-Clause */
/* Delivering the events of DEVX objects to the channels that subscribe to them. */
#ifndef VB_MLX5_EVENTS_H
#define VB_MLX5_EVENTS_H

#include "mlx5/context.h"
#include "mlx5/prm.h"

/* All three may be called with the device's locks held. */
void raise_event(struct object *object, enum event_type type);
/* The handlers of an object of the core, whose context is the struct object. */
void forward_event(struct ib_event *event, void *object);
void forward_completion(struct ib_cq *cq, void *object);

/* Ends the subscriptions to @object, or those of it if it is a channel. */
void unsubscribe(struct object *object, bool inherited);

#endif
