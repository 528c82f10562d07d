// SPDX-License-Identifier: BSD-2-Clause
/* Opening, importing and closing a device. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/descriptor.h"
#include "verbs/edge.h"

/* What a command descriptor stands for. It lasts until all contexts on it are closed. */
struct command_file {
	struct ib_ucontext ucontext;
	struct ibv_device *opened;
	struct vb_list contexts;
	unsigned int open;
	dev_t device;
	ino_t inode;
	struct vb_list link;
};

static struct vb_list files = VB_LIST_INIT(files); /* under vb_objects_lock() */

static void raise_device_event(struct ib_event_handler *handler, struct ib_event *event)
{
	struct user_context *context = container_of(handler, struct user_context, handler);
	const u32 number = event->event == IB_EVENT_DEVICE_FATAL ? 0 : event->element.port_num;

	if (number < ARRAY_SIZE(context->device_events))
		event_raise(&context->device_events[number], event->event);
}

static void install_ops(struct verbs_context *verbs)
{
	install_query_ops(verbs);
	install_domain_ops(verbs);
	install_memory_ops(verbs);
	install_device_memory_ops(verbs);
	install_cq_ops(verbs);
	install_srq_ops(verbs);
	install_qp_ops(verbs);
	install_post_ops(verbs);
	install_ethernet_ops(verbs);
	install_flow_ops(verbs);
	install_absent_ops(verbs);
	check_context_ops(verbs);
}

/* The caller has counted it in @file->open. */
static struct ibv_context *add_context(struct command_file *file, int cmd_fd)
{
	struct user_context *self = new_object(sizeof(*self));
	struct ibv_context *context;
	int error;

	if (!self)
		return NULL;
	error = event_queue_init(&self->async_events);
	if (error)
		return abandon(self, error);
	context = &self->verbs.known.context;
	*context = (struct ibv_context){ .device = file->opened,
					 .cmd_fd = cmd_fd,
					 .async_fd = self->async_events.fd,
					 .num_comp_vectors = VB_COMP_VECTORS,
					 .mutex = PTHREAD_MUTEX_INITIALIZER,
					 .abi_compat = __VERBS_ABI_IS_EXTENDED };
	self->verbs.known.sz = sizeof(self->verbs);
	install_ops(&self->verbs.known);
	self->ucontext = &file->ucontext;
	for (size_t number = 0; number < ARRAY_SIZE(self->device_events); number++)
		self->device_events[number] = async_source(context, vb_pointer(number));
	INIT_IB_EVENT_HANDLER(&self->handler, file->ucontext.device, raise_device_event);
	if (!vb_ucontext_inherited(self->ucontext))
		ib_register_event_handler(&self->handler);
	vb_objects_lock();
	vb_list_append(&file->contexts, &self->sibling);
	vb_objects_unlock();
	return context;
}

static void release_file(struct command_file *file)
{
	struct user_context *context;
	bool last;

	vb_objects_lock();
	last = --file->open == 0;
	if (last)
		vb_list_remove(&file->link);
	vb_objects_unlock();
	if (!last)
		return;
	vb_ucontext_close(&file->ucontext);
	vb_list_for_each_safe(context, &file->contexts, sibling) {
		event_queue_destroy(&context->async_events);
		free(context);
	}
	free(file);
}

/* Programs duplicate this descriptor to import the context, which is then found by its inode. */
static int open_command_fd(struct command_file *file)
{
	const int fd = memfd_create("verbatim-uverbs", MFD_CLOEXEC);
	struct stat status = { 0 };

	if (fd < 0)
		return vb_refuse(errno, "no command descriptor: %m");
	fstat(fd, &status);
	vb_objects_lock();
	file->device = status.st_dev;
	file->inode = status.st_ino;
	vb_list_append(&files, &file->link);
	vb_objects_unlock();
	return fd;
}

struct ibv_context *vb_verbs_open(struct ibv_device *device, bool devx, unsigned int permissions)
{
	struct ib_device *core = vb_verbs_device(device);
	struct ibv_context *context;
	struct command_file *file;
	int error, fd;

	if (!core)
		return refuse_null(ENODEV, "that device is not from ibv_get_device_list()");
	file = new_object(sizeof(*file));
	if (!file)
		return NULL;
	error = vb_ucontext_open(&file->ucontext, core);
	if (error)
		return abandon(file, error);
	file->ucontext.devx = devx;
	file->ucontext.permissions = permissions;
	file->opened = device;
	file->open = 1;
	vb_list_init(&file->contexts);
	vb_list_init(&file->link);
	fd = open_command_fd(file);
	context = fd < 0 ? return_null(fd) : add_context(file, fd);
	if (context)
		return context;
	error = -errno;
	vb_fd_close(&fd);
	release_file(file);
	return return_null(error);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	VB_CALL();
	const struct ib_device *core = vb_verbs_device(device);

	return vb_verbs_open(device, core && core->hw->model->mlx5, 0);
}

static struct command_file *hold_file(const struct stat *status)
{
	struct command_file *file, *found = NULL;

	vb_objects_lock();
	vb_list_for_each(file, &files, link)
		if (file->device == status->st_dev && file->inode == status->st_ino)
			found = file;
	if (found)
		found->open++;
	vb_objects_unlock();
	return found;
}

struct ibv_context *ibv_import_device(int cmd_fd)
{
	VB_CALL();
	int error = vb_device_admit(vb_epoch);
	struct ibv_context *context;
	struct command_file *file;
	struct stat status;

	if (error)
		return return_null(error);
	if (fstat(cmd_fd, &status))
		return refuse_null(EINVAL, "descriptor %d is not open", cmd_fd);
	file = hold_file(&status);
	if (!file)
		return refuse_null(EINVAL,
				   "descriptor %d is not the cmd_fd of a context of this process",
				   cmd_fd);
	error = vb_ucontext_inherited(&file->ucontext) ? vb_device_admit(file->ucontext.epoch) : 0;
	context = error ? return_null(error) : add_context(file, cmd_fd);
	if (context)
		return context;
	error = -errno;
	release_file(file);
	return return_null(error);
}

int ibv_close_device(struct ibv_context *context)
{
	VB_CALL();
	const int error = require(context) ?: vb_device_admit(vb_epoch);
	struct user_context *self;

	if (error)
		return return_minus_one(error);
	self = to_user_context(context);
	ib_unregister_event_handler(&self->handler);
	vb_fd_close(&context->cmd_fd);
	release_file(container_of(self->ucontext, struct command_file, ucontext));
	return 0;
}
