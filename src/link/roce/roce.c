// SPDX-License-Identifier: BSD-2-Clause
/*
 * Starting the link, and reading the port. Whoever polls reads it. The kernel wakes the service
 * thread for it only if the thread asks, or has lately found packets that no poll was waiting
 * for: unlike a member, another host cannot tell that we have stopped polling.
 */
#include "link/roce/roce.h"

#include <errno.h>
#include <stdlib.h>

#include "link/reactor.h"
#include "link/roce/host.h"
#include "link/roce/steering.h"
#include "util/clock.h"
#include "util/crc.h"
#include "util/descriptor.h"

enum {
	/* A silent port is read at every few polls, which keeps shared memory fast. */
	SILENT_READS = 4096,
	POLLS_PER_SILENT_READ = 16,
	MAX_READS_PER_POLL = 64,
	MAX_DRAIN = 1024,
};

#define VIGIL (20 * VB_MSEC)

struct roce_state roce = { .sender = -1, .port = -1 };

static VB_THREAD_LOCAL bool on_service_thread;
static VB_THREAD_LOCAL unsigned int silence;

static struct {
	struct vb_lock lock;
	uint8_t *bytes;
	unsigned int streak; /* of reads that found something */
} reader;

static struct {
	struct vb_lock lock;
	struct reactor_watch watch;
	_Atomic bool wanted;
	bool armed;
	uint64_t vigil_until; /* the service thread's own */
} alarm_doorbell;

int roce_start(void)
{
	struct vb_reason why;
	int err;

	vb_crc_prepare();
	roce.sender = socket_open();
	err = roce.sender < 0 ? roce.sender : socket_bind(roce.sender, 0);
	if (err) {
		socket_explain(err, &why);
		vb_say("%s", why.text);
		return err;
	}
	vb_store(&roce.split, socket_can_split(roce.sender));
	roce.loopback = vb_address_interface() && vb_address_interface()->loopback;
	reader.bytes = malloc(RECEIVE_BYTES);
	if (!reader.bytes || hosts_start())
		return vb_refuse(ENOMEM, "there is no memory for the RoCE link");
	return port_start();
}

void roce_stop(bool forked)
{
	port_stop(forked);
	hosts_stop();
	vb_fd_close(&roce.sender);
	free(reader.bytes);
	reader = (typeof(reader)){ 0 };
	alarm_doorbell = (typeof(alarm_doorbell)){ 0 };
}

/* Needs the reader's lock. */
static bool read_port(void)
{
	struct gso_batch gso = { .bytes = reader.bytes };
	struct roce_flow flow;

	if (!socket_receive(roce.port, &flow, &gso)) {
		reader.streak = 0;
		return false;
	}
	reader.streak += reader.streak < 2 * MAX_READS_PER_POLL;
	if (!port_take_roll_call(&flow, &gso) && receive_gso_batch(&flow, &gso) &&
	    on_service_thread)
		alarm_doorbell.vigil_until = vb_now() + VIGIL;
	return true;
}

bool roce_poll(void)
{
	bool worked;

	if ((++silence > SILENT_READS && silence % POLLS_PER_SILENT_READ && !on_service_thread) ||
	    !vb_trylock_polling(&reader.lock))
		return false;
	worked = read_port();
	/* A backlog goes before retries, or they would add to it: its answers seem to be lost. */
	for (unsigned int reads = reader.streak / 2; reads > 1 && read_port(); reads--)
		;
	vb_unlock(&reader.lock);
	if (worked)
		silence = 0;
	return worked;
}

void roce_drain(void)
{
	vb_lock(&reader.lock);
	for (int i = 0; i < MAX_DRAIN && read_port(); i++)
		;
	vb_unlock(&reader.lock);
}

void roce_add_block(uint32_t block)
{
	steering_add_block(block);
}

static void set_alarm(bool or_vigil)
{
	bool wanted;

	vb_lock(&alarm_doorbell.lock);
	wanted = vb_load(&alarm_doorbell.wanted) || or_vigil;
	alarm_doorbell.watch.fd = roce.port;
	if (wanted && !alarm_doorbell.armed) {
		alarm_doorbell.armed = !reactor_add(&alarm_doorbell.watch);
	} else if (!wanted && alarm_doorbell.armed) {
		reactor_remove(&alarm_doorbell.watch);
		alarm_doorbell.armed = false;
	}
	vb_unlock(&alarm_doorbell.lock);
}

/* The thread withdraws its wish each time it wakes, so the port is disarmed only as it sleeps. */
void roce_want_wakeups(bool wanted)
{
	vb_store(&alarm_doorbell.wanted, wanted);
	if (wanted)
		set_alarm(true);
}

void roce_before_sleep(void)
{
	on_service_thread = true;
	set_alarm(vb_now() < alarm_doorbell.vigil_until);
}
