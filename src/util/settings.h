/* SPDX-License-Identifier: BSD-2-Clause */
/* The options: one table that feeds the command line, the environment, --help and the manual. */
#ifndef VB_UTIL_SETTINGS_H
#define VB_UTIL_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct vb_reason;

enum {
	VB_MAX_HOSTS = 48000,
	VB_MAX_ADAPTERS = 32, /* of each */
	VB_MAX_PORTS = 2      /* of each */
};

enum vb_model {
	VB_MODEL_MLX5,
	VB_MODEL_GENERIC,
};

enum vb_link_layer {
	VB_LINK_INFINIBAND,
	VB_LINK_ETHERNET,
};

enum vb_sm {
	VB_SM_BUILTIN,
	VB_SM_EXTERNAL,
};

struct vb_group {
	bool given;
	gid_t id;
};

struct vb_settings {
	const char *fabric; /* NULL for the default */
	struct vb_group share;
	const char *topology, *host; /* each may be NULL */
	unsigned int hosts;	     /* 0 unless it is given */
	bool rails;
	enum vb_sm sm; /* a named fabric may know better: see vb_cluster::external_sm */
	bool sm_is_given;
	enum vb_model model;
	unsigned int devices, ports;
	enum vb_link_layer link_layer;
	const char *address; /* NULL, or a unicast IPv4 or IPv6 address that inet_pton takes */
	const char *netdev;  /* NULL, or names of interfaces with commas between */
	bool explain;
	bool quiet;
	bool check;
	bool no_direct;
	bool no_fast_path;
	bool no_pinning;
	bool no_traps;
	bool ucx_direct;
	const char *faults; /* NULL, or text that vb_faults_parse() takes */
	uint64_t seed;
	const char *capture;		      /* NULL, or a path that may have %p */
	uint64_t capture_snap, capture_limit; /* 0 for none */
	const char *error; /* NULL, or one line on a bad variable; no device is listed then */
};

/* The settings of this process, read from the environment by the first call. */
const struct vb_settings *vb_settings(void);

struct vb_option;

struct vb_option_type {
	/* Stores @text in @field, or says what would be accepted and returns -EINVAL. */
	int (*parse)(const struct vb_option *option, const char *text, void *field,
		     struct vb_reason *why);
	bool is_path; /* made absolute before it is handed to children */
	bool is_list; /* the option may be repeated, and its values are joined by ';' */
};

struct vb_option {
	const char *flag; /* without the dashes */
	const char *variable;
	const struct vb_option_type *type;
	const char *argument; /* "DIR", or the choices as "a|b"; NULL for a switch */
	const char *fallback; /* the default, as it would be typed; NULL if it cannot be */
	const char *help;
	size_t offset; /* in struct vb_settings */
};

/* Ends with a row whose flag is NULL. */
extern const struct vb_option vb_options[];

/* Checks @text as a value of @option. On -EINVAL, @why says what would be accepted. */
int vb_option_check(const struct vb_option *option, const char *text, struct vb_reason *why);

#endif
