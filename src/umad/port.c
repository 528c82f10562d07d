// SPDX-License-Identifier: BSD-2-Clause
/*
 * An open port, as Linux's ib_umad has it: its agents, and the MADs that wait to be read. Its
 * descriptor is readable while there are any. All under the lock of mad/agent.h.
 */
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "device/device.h"
#include "device/hca/observers.h"
#include "mad/agent.h"
#include "umad/edge.h"
#include "util/clock.h"
#include "util/descriptor.h"
#include "util/fork.h"

enum {
	MOST_UNREAD = 200000 /* as in Linux */
};

struct user_agent {
	struct vb_mad_agent agent;
	struct file *file; /* NULL while it is not registered */
};

struct file {
	struct vb_list link;
	int fd;
	const struct vb_adapter *adapter;
	vb_port_t port;
	struct vb_observer observer;
	struct vb_list unread;
	size_t unread_count;
	struct user_agent agents[UMAD_CA_MAX_AGENTS];
};

static struct vb_list files = VB_LIST_INIT(files);

static void forget_parent(void)
{
	vb_fork_disown(&files, sizeof(files));
	vb_list_init(&files);
}

static struct file *find_file(int fd)
{
	struct file *file;

	vb_list_for_each(file, &files, link)
		if (file->fd == fd)
			return file;
	return NULL;
}

static int admit(int fd, struct file **file)
{
	*file = find_file(fd);
	if (!*file)
		return vb_refuse(EBADF, "%d is no port that this process has opened", fd);
	return vb_adapter_admit((*file)->adapter);
}

static void note_adapters(struct vb_observer *observer)
{
	const struct file *file = container_of(observer, struct file, observer);

	if (atomic_load(&file->adapter->removed))
		vb_fd_signal(file->fd);
}

static void receive(struct vb_mad_agent *agent, struct vb_mad_message *message)
{
	struct file *file = container_of(agent, struct user_agent, agent)->file;

	if (file->unread_count >= MOST_UNREAD && !message->status) {
		free(message);
		return;
	}
	vb_list_append(&file->unread, &message->link);
	if (!file->unread_count++)
		vb_fd_signal(file->fd);
}

static void file_free(struct file *file)
{
	struct vb_mad_message *message;

	vb_device_unobserve(&file->observer);
	for (int id = 0; id < UMAD_CA_MAX_AGENTS; id++)
		if (file->agents[id].file)
			vb_mad_unregister(&file->agents[id].agent);
	vb_list_for_each_safe(message, &file->unread, link)
		free(message);
	vb_list_remove(&file->link);
	free(file);
}

static int open_file(const struct vb_adapter *adapter, vb_port_t port)
{
	MAD_LOCKED();
	struct file *file = calloc(1, sizeof(*file));
	const int fd = file ? eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) : -1;

	if (fd < 0) {
		free(file);
		return vb_refuse(EIO, "cannot open a port: %m");
	}
	/* The program has closed that one by itself. */
	if (find_file(fd))
		file_free(find_file(fd));
	file->fd = fd;
	file->adapter = adapter;
	file->port = port;
	file->observer.adapters_changed = note_adapters;
	vb_device_observe(&file->observer);
	vb_list_init(&file->unread);
	vb_list_append(&files, &file->link);
	vb_store(&has_pkey_index, true);
	return fd;
}

int umad_open_port(const char *name, int number)
{
	VB_CALL();
	const struct vb_adapter *adapter;
	vb_port_t port;
	const int error = find_port(name, number, &adapter, &port);

	if (error)
		return error;
	vb_fork_watch_child(VB_FORK_UMAD, forget_parent);
	return vb_mad_start() ? -EIO : open_file(adapter, port);
}

int umad_open_smi_port(const char *name, int number)
{
	VB_CALL();

	return umad_open_port(name, number);
}

int umad_close_port(int fd)
{
	VB_CALL();
	MAD_LOCKED();
	struct file *file = find_file(fd);

	if (file)
		file_free(file);
	close(fd);
	return 0;
}

int umad_get_fd(int fd)
{
	return fd;
}

/* Returns the agent's id. */
static int add_agent(int fd, const struct umad_reg_attr *attr)
{
	MAD_LOCKED();
	struct file *file;
	int error = admit(fd, &file);

	for (int id = 0; id < UMAD_CA_MAX_AGENTS && !error; id++) {
		struct user_agent *user = &file->agents[id];

		if (user->file)
			continue;
		user->agent = (struct vb_mad_agent){ file->port, *attr, receive };
		error = vb_mad_register(&user->agent);
		user->file = error ? NULL : file;
		return error ?: id;
	}
	return error ?: vb_refuse(ENOMEM, "the port has its %d agents", UMAD_CA_MAX_AGENTS);
}

static int register_by_mask(int fd, struct umad_reg_attr attr, const long *methods)
{
	int id;

	if (methods)
		memcpy(attr.method_mask, methods, sizeof(attr.method_mask));
	id = add_agent(fd, &attr);
	if (id >= 0)
		return id;
	errno = -id;
	return -EPERM;
}

int umad_register(int fd, int class, int version, uint8_t rmpp_version,
		  long methods[16 / sizeof(long)])
{
	VB_CALL();

	return register_by_mask(fd,
				(struct umad_reg_attr){ class, version, .oui = UMAD_OPENIB_OUI,
							.rmpp_version = rmpp_version },
				methods);
}

int umad_register_oui(int fd, int class, uint8_t rmpp_version, uint8_t oui[3],
		      long methods[16 / sizeof(long)])
{
	VB_CALL();

	if (class != (uint8_t) class || !vb_mad_has_oui(class))
		return vb_refuse(EINVAL, "class %#x is not one of those with an OUI", class);
	return register_by_mask(fd,
				(struct umad_reg_attr){ class, 1,
							.oui = oui[0] << 16 | oui[1] << 8 | oui[2],
							.rmpp_version = rmpp_version },
				methods);
}

int umad_register2(int fd, struct umad_reg_attr *attr, uint32_t *agent_id)
{
	VB_CALL();
	int id;

	if (!attr || !agent_id || (attr->mgmt_class && attr->oui >> 24))
		return -vb_refuse(EINVAL, "a pointer is NULL, or the OUI has more than 24 bits");
	if (attr->flags & ~UMAD_USER_RMPP) {
		id = vb_refuse(EINVAL, "the flags %#x are not only UMAD_USER_RMPP", attr->flags);
		attr->flags = 0;
	} else {
		id = add_agent(fd, attr);
	}
	if (id < 0)
		return errno = -id;
	*agent_id = id;
	return 0;
}

/* Linux has one errno for an id that cannot be, and may have another for one that is not in use. */
static int find_agent(int fd, int id, int if_unused, struct user_agent **user)
{
	struct file *file;
	const int error = admit(fd, &file);

	if (error)
		return error;
	if (id < 0 || id >= UMAD_CA_MAX_AGENTS)
		return vb_refuse(EINVAL, "there is no agent %d", id);
	*user = &file->agents[id];
	return (*user)->file ? 0 : vb_refuse(if_unused, "agent %d is not registered", id);
}

static int remove_agent(int fd, int id)
{
	MAD_LOCKED();
	struct user_agent *user;
	const int error = find_agent(fd, id, EINVAL, &user);

	if (error)
		return error;
	vb_mad_unregister(&user->agent);
	user->file = NULL;
	return 0;
}

int umad_unregister(int fd, int id)
{
	VB_CALL();
	const int error = remove_agent(fd, id);

	if (error)
		errno = -error;
	return error ? -1 : 0;
}

static int send_mad(int fd, const struct ib_user_mad *umad, int length)
{
	MAD_LOCKED();
	struct vb_mad_message *message;
	struct user_agent *user;
	const int error = find_agent(fd, (int)umad->agent_id, EIO, &user);

	if (error)
		return error;
	if (length < 0)
		return vb_refuse(EINVAL, "the length is negative");
	message = vb_mad_message_alloc(length);
	if (!message)
		return vb_refuse(ENOMEM, "no memory for a MAD of %d bytes", length);
	message->address = umad->addr;
	message->timeout_ms = umad->timeout_ms;
	message->retries = umad->retries;
	memcpy(message->bytes, umad->data, length);
	return vb_mad_send(&user->agent, message);
}

int umad_send(int fd, int id, void *buffer, int length, int timeout_ms, int retries)
{
	VB_CALL();
	struct ib_user_mad *umad = buffer;
	int error;

	umad->agent_id = id;
	umad->timeout_ms = timeout_ms;
	umad->retries = retries;
	if (umad_debug(-1) > 1)
		umad_dump(umad);
	error = send_mad(fd, umad, length);
	errno = -error;
	return error ? -EIO : 0;
}

/* One that does not fit stays, and its first segment tells how long it is. Returns the agent's id.
 */
static int take_mad(int fd, struct ib_user_mad *umad, int *length)
{
	MAD_LOCKED();
	struct vb_mad_message *message;
	struct file *file;
	const int error = admit(fd, &file);
	const size_t room = *length < 0 ? 0 : *length;
	eventfd_t count;

	if (error || !file->unread_count)
		return error ?: -EAGAIN;
	message = vb_list_first(&file->unread, struct vb_mad_message, link);
	if (room < vb_min(message->length, VB_MAD_BYTES))
		return vb_refuse(EINVAL, "the buffer has %d bytes, and a MAD %d", *length,
				 VB_MAD_BYTES);
	*umad = (struct ib_user_mad){ container_of(message->agent, struct user_agent, agent) -
					      file->agents,
				      message->status,
				      message->timeout_ms,
				      message->retries,
				      sizeof(*umad) + message->length,
				      message->address };
	*length = (int)message->length;
	memcpy(umad->data, message->bytes, room < message->length ? VB_MAD_BYTES : message->length);
	if (room < message->length)
		return -ENOSPC;
	vb_list_remove(&message->link);
	free(message);
	if (!--file->unread_count)
		eventfd_read(fd, &count);
	return (int)umad->agent_id;
}

int umad_poll(int fd, int timeout_ms)
{
	struct pollfd readable = { fd, POLLIN };
	const int ready = poll(&readable, 1, timeout_ms);

	return ready > 0 ? 0 : ready ? -EIO : -ETIMEDOUT;
}

static int try_to_receive(int fd, void *umad, int *length)
{
	VB_CALL_NAMED("umad_recv");

	if (!umad || !length)
		return vb_refuse(EINVAL, "the buffer or its length is NULL");
	return take_mad(fd, umad, length);
}

/* The wait is outside the call's name, since a thread may be cancelled there. */
int umad_recv(int fd, void *umad, int *length, int timeout_ms)
{
	int result = try_to_receive(fd, umad, length);

	if (result == -EAGAIN && timeout_ms) {
		result = umad_poll(fd, timeout_ms);
		if (result == -EIO)
			return result;
		result = result ?: try_to_receive(fd, umad, length);
	}
	errno = result < 0 ? -result : 0;
	return result;
}
