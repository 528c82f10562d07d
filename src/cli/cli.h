/* SPDX-License-Identifier: BSD-2-Clause */
/* What the subcommands of `verbatim` share. */
#ifndef VB_CLI_CLI_H
#define VB_CLI_CLI_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "link/orders.h"

enum {
	EXIT_USAGE = 2,
	EXIT_CANNOT_EXECUTE = 126,
	EXIT_NOT_FOUND = 127,
};

/* An option of one subcommand, which has no variable. */
struct own_option {
	const char *flag;
	const char *argument; /* NULL for a switch */
	const char **value;   /* stays NULL unless it is given */
	const char *help;
	bool is_list; /* it may be repeated, and its values are joined by ',' */
};

/* For subcommand::options. The first say which fabric is meant, and what its ports are called. */
#define FABRIC_OPTIONS "fabric share topology hosts rails host sm model devices ports address"
#define ALL_OPTIONS "*"

struct subcommand {
	const char *name;
	const char *operands; /* as the usage shows them; NULL if it takes none */
	const char *summary;
	const char *help;    /* what its --help says after that; may be NULL */
	const char *options; /* those of the common ones that its --help lists; may be NULL */
	const struct own_option *own_options; /* NULL, or ends with a row that has no flag */
	bool options_anywhere;		      /* also among the operands */
	bool has_short_options; /* which are left to it, as the first of its operands */
	/* The options are checked and in the environment by now. Returns the exit status. */
	int (*main)(char **operands);
};

extern const struct subcommand run_subcommand;
extern const struct subcommand env_subcommand;
extern const struct subcommand wait_subcommand;
extern const struct subcommand sweep_subcommand;
extern const struct subcommand sysfs_subcommand;
extern const struct subcommand doctor_subcommand;
extern const struct subcommand counters_subcommand;
extern const struct subcommand status_subcommand;
extern const struct subcommand top_subcommand;
extern const struct subcommand faults_subcommand;
extern const struct subcommand inject_subcommand;
extern const struct subcommand link_subcommand;
extern const struct subcommand partition_subcommand;
extern const struct subcommand heal_subcommand;
extern const struct subcommand sm_subcommand;
extern const struct subcommand topology_subcommand;
extern const struct subcommand map_subcommand;
extern const struct subcommand ssh_subcommand;
extern const struct subcommand unplug_subcommand;
extern const struct subcommand plug_subcommand;
extern const struct subcommand manual_subcommand;
extern const struct subcommand completion_subcommand;
/* All of them. Ends with NULL. */
extern const struct subcommand *const subcommands[];

/* Prints one line on stderr and exits. */
_Noreturn void die(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Formats into memory that the caller frees. */
char *format_string(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory. Like the calls around it, it exits if there is none. */
void *allocate(size_t count, size_t size);

/* Its string is NULL while it is empty, and is the caller's to free. */
struct text {
	char *string;
	size_t length;
};

/* Adds an item, after the @separator unless it is the first. */
void add_text(struct text *text, const char *separator, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* @word as a shell reads it, in memory that the caller frees. */
char *quote_for_shell(const char *word);
/* Prints @text as that of an element or an attribute. */
void print_xml(FILE *stream, const char *text);

/* As "12.5M". */
struct short_number {
	char text[16];
};

struct short_number with_prefix(double value);

/* options.c */

/* Moves the leading options of @arguments into the environment, and returns what follows them. */
char **parse_options(char **arguments, const struct subcommand *subcommand, bool *wants_help);
/* Whether the command line has had this one of the common options, as "--fault". */
bool option_was_given(const char *flag);
/* These read the @text of an own option, and exit if it is bad. A bare time is in seconds. */
uint64_t parse_time_option(const char *flag, const char *text, uint64_t least, uint64_t most);
uint64_t parse_count_option(const char *flag, const char *text, uint64_t most);

/* help.c */

void print_help(void);
void print_help_of(const struct subcommand *subcommand);
/* Prints an indented paragraph. */
void print_wrapped(const char *text);

/* change.c */

/* vb_give_order(), which exits if it fails. */
int give_order(const char *text, vb_order_listener *hear, void *context);

/* environment.c */

/* The variables, other than the options, that enter_environment() sets. Ends with NULL. */
extern const char *const loader_variables[];
/* File names in library_directory(). Ends with NULL. */
extern const char *const preloaded_libraries[];

void set_variable(const char *name, const char *value);
/* The directory of the drop-in libraries. */
const char *library_directory(void);
/* Exits unless the fabric's directory can be used. */
void require_fabric(void);
/* The same for commands that only look, and make none. */
void require_existing_fabric(void);
/* Exits unless the capture, if there is one, can be written. Empties it, unless @keep. */
void require_capture(bool keep);
/* Changes the environment so that programs started from now on find the device. */
void enter_environment(void);
/* Moves them to another host of the cluster. */
void hop_to(const char *host);
/* Lets VERBATIM_HOST alone say where they are. */
void forget_hops(void);
unsigned int forgotten_hops(void);
/* Keeps them in this cluster, whatever becomes of its file. */
void hold_topology(void);

/* run.c */

_Noreturn void become(char **command);
/* Blocks and returns those of SIGINT, SIGTERM and SIGHUP that are not ignored. */
sigset_t block_ending_signals(void);

/* journal.c */

/* Gives the command of a `run` with faults its journal, if that can be made. */
void start_journal(void);

#endif
