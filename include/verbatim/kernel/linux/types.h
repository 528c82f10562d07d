/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernel's types. The C library's headers come through here too, so it includes little. */
#ifndef VERBATIM_KERNEL_LINUX_TYPES_H
#define VERBATIM_KERNEL_LINUX_TYPES_H

#include_next <linux/types.h>

#define VERBATIM_MODULE

/* The verbs API has these two under names that no other program can mind. */
#define vb_list list_head
#define vb_kernel_device device

#include <stdint.h>
#include <sys/types.h>
#include <verbatim/kernel_types.h>

#ifdef __KERNEL__
/* These are long in the C library, so pointers to them and their formats would not match. */
#define int64_t __s64
#define uint64_t __u64
#define loff_t __s64
#endif

typedef unsigned int gfp_t;
typedef unsigned short umode_t;
typedef __u64 sector_t, phys_addr_t, cycles_t;
typedef __s64 ktime_t, time64_t;

typedef struct {
	uid_t val;
} kuid_t;

typedef struct {
	gid_t val;
} kgid_t;

struct hlist_node {
	struct hlist_node *next, **pprev;
};

struct hlist_head {
	struct hlist_node *first;
};

#endif
