// SPDX-License-Identifier: BSD-2-Clause
/* XRC domains. */
#include <fcntl.h>

#include "core/core.h"

static struct ib_xrcd *open_xrcd(struct ib_device *device, int fd, int oflags,
				 const struct ib_udata *udata)
{
	int error = admit_device(device, udata) ?: vb_device_get();
	struct ib_xrcd *xrcd;

	if (error)
		return ERR_PTR(error);
	xrcd = calloc(1, sizeof(*xrcd));
	error = xrcd ? vb_xrcd_open(device->hw, fd, oflags, &xrcd->hw) : refuse_no_memory();
	if (error) {
		free(xrcd);
		vb_device_put();
		return ERR_PTR(error);
	}
	xrcd->device = device;
	xrcd->res = made_by(NULL, udata);
	return xrcd;
}

struct ib_xrcd *ib_alloc_xrcd_user(struct ib_device *device, struct inode *inode,
				   struct ib_udata *udata)
{
	VB_CALL();
	struct ib_xrcd *xrcd = open_xrcd(device, -1, O_CREAT, udata);

	if (!IS_ERR(xrcd))
		xrcd->inode = inode;
	return xrcd;
}

struct ib_xrcd *vb_ib_open_xrcd(struct ib_ucontext *context, int fd, int oflags)
{
	struct vb_udata udata = { 0 };

	return open_xrcd(context->device, fd, oflags, vb_udata_init(&udata, context));
}

int ib_dealloc_xrcd_user(struct ib_xrcd *xrcd, struct ib_udata *udata)
{
	VB_CALL();
	const int error = admit_inherited(xrcd, "XRC domain")
				  ?: check_unused(xrcd, &xrcd->usecnt, "XRC domain");

	(void)udata;
	if (error)
		return error;
	if (!inherited(&xrcd->res)) {
		vb_xrcd_close(xrcd->hw);
		vb_device_put();
	}
	free(xrcd);
	return 0;
}
