/* SPDX-License-Identifier: BSD-2-Clause */
/* Which files a tree has, and what is in them. */
#ifndef VB_SYSFS_LAYOUT_H
#define VB_SYSFS_LAYOUT_H

#include "fabric/port_id.h"
#include "sysfs/tree.h"
#include "util/compiler.h"

enum {
	SYSFS_TEXT_SIZE = 512
};

enum sysfs_kind {
	SYSFS_DIRECTORY, /* whose path ends in a slash */
	SYSFS_FILE,
	SYSFS_BINARY, /* the text is two hexadecimal digits for each byte */
	SYSFS_LINK,
	SYSFS_SLOTS,  /* like files, from the number that ends the path to the end of a RoCE GID
			 table */
	SYSFS_PKEYS,  /* likewise, to the end of a P_Key table */
	SYSFS_MIRROR, /* a directory with the machine's own links of the one that the text names in
			 /sys */
};

/* @path is relative to the tree and implies its directories. @text is contents or target. */
typedef void sysfs_visitor(void *context, enum sysfs_kind kind, const char *path, const char *text);

/* Calls @visit for each entry of the tree that fits this process's settings and the slots in
 * @plugged. */
void sysfs_describe(uint32_t plugged, sysfs_visitor *visit, void *context);

/* tree.c: a mask of the slots that have their adapters now. */
uint32_t sysfs_plugged(void);

/* The tokens are files of the fabric's directory, so that all of its trees share them. */
extern const char *const sysfs_token_names[VB_TOKEN_COUNT];

/* For the files that describe it. */
struct walk {
	sysfs_visitor *visit;
	void *context;
	char function[SYSFS_TEXT_SIZE / 4]; /* the adapter's PCI function, below sys/devices */
	char directory[SYSFS_TEXT_SIZE];
};

VB_PRINTF(2, 3) void walk_enter(struct walk *walk, const char *format, ...);
VB_PRINTF(4, 5)
void walk_add(struct walk *walk, enum sysfs_kind kind, const char *name, const char *format, ...);
#define add_file(walk, name, format, ...) \
	walk_add(walk, SYSFS_FILE, name, format "\n", ##__VA_ARGS__)
#define add_link(walk, name, ...) walk_add(walk, SYSFS_LINK, name, __VA_ARGS__)

/* pci.c. The first sets walk->function. */
void describe_pci_place(struct walk *walk, unsigned int slot);
void describe_pci_lists(struct walk *walk);

/* live_files.c: whether @path is a file that changes. If so, gets its line, or "" for none. */
bool sysfs_read_live(const char *path, char text[SYSFS_TEXT_SIZE]);

/* identity.c */
void describe_identity(struct walk *walk);

/* A GUID or a GID, as groups of two bytes. */
struct identifier {
	char text[40];
};

struct identifier sysfs_identifier(const void *bytes, size_t length);
const char *sysfs_gid_type(int type);

#endif
