// SPDX-License-Identifier: BSD-2-Clause
/* Carries out the orders of the verbatim command, and of programs that have changed the fabric. */
#include "device/debug/orders.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "device/debug/fault/fault.h"
#include "device/hca/cabling.h"
#include "device/sched/task.h"
#include "link/channel.h"
#include "util/descriptor.h"

enum {
	MOST_TURNS = 4 * VB_HOST_PORTS /* each event of each port takes one */
};

/* The events of a change reach their handlers by service tasks, so "done" waits behind those. */
static struct {
	struct vb_task task;
	_Atomic int socket;
	unsigned int turns;
} receipt = { .socket = -1 };

static void hold_receipt(int socket)
{
	int earlier = atomic_exchange(&receipt.socket, socket);

	if (earlier >= 0 && vb_fds_intact())
		shutdown(earlier, SHUT_WR);
	vb_fd_close(&earlier);
}

static void give_receipt(struct vb_task *task)
{
	if (vb_tasks_ready(VB_SERVICE_TASKS) && ++receipt.turns % MOST_TURNS)
		vb_task_schedule(task);
	else
		hold_receipt(-1);
}

void orders_reset(void)
{
	int socket = atomic_exchange(&receipt.socket, -1);

	vb_fd_close(&socket);
	vb_task_init(&receipt.task, VB_SERVICE_TASKS, give_receipt);
}

void order_accept(const char *order, struct vb_reason *reply)
{
	if (strcmp(order, VB_ORDER_REVIEW) == 0)
		vb_reason_set(reply, "%c", VB_ORDER_TAKEN);
	else
		faults_accept_order(order, reply);
}

void order_carry_out(const char *order, int socket)
{
	int copy;

	if (strcmp(order, VB_ORDER_REVIEW) == 0)
		cabling_review();
	else
		faults_take_effect();
	copy = vb_fd_keep(fcntl(socket, F_DUPFD_CLOEXEC, 0));
	if (copy < 0) {
		shutdown(socket, SHUT_WR);
		return;
	}
	hold_receipt(copy);
	vb_task_schedule(&receipt.task);
}
