// SPDX-License-Identifier: BSD-2-Clause
/* The program that a module becomes. It does what insmod, echo, cat and rmmod would. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <signal.h>

#include "fabric/cluster.h"
#include "kernel/linux/runtime.h"
#include "util/clock.h"

enum {
	EXIT_USAGE = 2
};

/* Some senders, such as timeout(1), signal a process twice at once. */
#define SAME_REQUEST VB_SEC

/* A read or a write of a file in /proc. */
struct action {
	bool writes;
	char *operand;
};

static struct task_struct *loader;
static u64 signalled_at;

#define for_each_part(part) list_for_each_entry(part, &module_parts, link)

static const char *error_text(int error)
{
	return strerror(error == -ERESTARTSYS ? EINTR : -error);
}

/* Linux takes '-' and '_' for the same. */
static bool names(const struct module_part *part, const char *word)
{
	const char *name = part->parameter.name;

	for (; name && *name; name++, word++)
		if (*name != *word && (*name != '_' || *word != '-'))
			return false;
	return name && !*word;
}

static void print_parameter(const struct kernel_param *parameter)
{
	const struct module_part *part;
	char value[PAGE_SIZE] = "";

	if (parameter->ops->get)
		parameter->ops->get(value, parameter);
	printf("  %s=%s\n", parameter->name, strim(value));
	for_each_part(part)
		if (part->description && names(part, parameter->name))
			printf("      %s\n", part->description);
}

static void print_help(void)
{
	const struct module_part *part;

	printf("Usage: %s [NAME=VALUE...] [OPTION...]\n"
	       "Loads the module, does the reads and writes in order, and unloads it on SIGINT or SIGTERM.\n\n"
	       "  --write FILE=TEXT  Write a line to /proc/FILE, and wait until that returns.\n"
	       "  --write FILE       The same for each line of stdin.\n"
	       "  --read FILE        Print /proc/FILE.\n"
	       "  --exit             Unload it without waiting for a signal.\n\n"
	       "Parameters:\n"
	       "  dyndbg\n      Print pr_debug() too.\n",
	       program_invocation_short_name);
	for_each_part(part)
		if (part->parameter.ops)
			print_parameter(&part->parameter);
}

static void set_parameter(char *value)
{
	const char *name = strsep(&value, "=");
	const struct module_part *part;
	bool known = !strcmp(name, "dyndbg");

	printk_debugging |= known;
	for_each_part(part) {
		const struct kernel_param_ops *ops = part->parameter.ops;
		int error;

		if (!ops || !names(part, name))
			continue;
		known = true;
		if (!value && !(ops->flags & KERNEL_PARAM_OPS_FL_NOARG))
			errx(EXIT_USAGE, "the parameter %s needs a value: %s=VALUE", name, name);
		error = ops->set(value, &part->parameter);
		if (error)
			errx(EXIT_USAGE, "the parameter %s does not take '%s': %s", name,
			     value ?: "", error_text(error));
	}
	if (!known)
		errx(EXIT_USAGE, "the module has no parameter '%s'; --help lists them", name);
}

/* Fills @actions, and returns whether the module is to stay afterwards. */
static bool parse_arguments(int argc, char **argv, struct action *actions)
{
	enum {
		OPERAND = 1
	};
	static const struct option options[] = {
		{ "write", required_argument, NULL, 'w' },
		{ "read", required_argument, NULL, 'r' },
		{ "exit", no_argument, NULL, 'e' },
		{ "help", no_argument, NULL, 'h' },
		{ NULL },
	};
	bool stays = true;

	for (int option; (option = getopt_long(argc, argv, "-h", options, NULL)) >= 0;) {
		if (option == OPERAND) {
			set_parameter(optarg);
		} else if (option == 'w' || option == 'r') {
			*actions++ = (struct action){ option == 'w', optarg };
		} else if (option == 'e') {
			stays = false;
		} else if (option == 'h') {
			print_help();
			exit(EXIT_SUCCESS);
		} else {
			errx(EXIT_USAGE, "--help lists the options");
		}
	}
	while (optind < argc)
		set_parameter(argv[optind++]);
	return stays;
}

/* A second request ends a module that does not go. */
static void on_signal(int number)
{
	const int saved_errno = errno;
	const u64 first = cmpxchg(&signalled_at, 0, vb_now());

	if (!first) {
		task_signal(loader);
	} else if (vb_now() - first > SAME_REQUEST) {
		signal(number, SIG_DFL);
		raise(number);
	}
	errno = saved_errno;
}

static void catch_signals(void)
{
	const struct sigaction action = { .sa_handler = on_signal };

	loader = get_current();
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

/* Returns the part whose init has failed, or NULL. */
static const struct module_part *load(void)
{
	const struct module_part *part;

	for_each_part(part) {
		const int error = part->init ? part->init() : 0;

		if (error < 0) {
			warnx("the module_init of %s failed with %d: %s", basename(part->file),
			      error, error_text(error));
			return part;
		}
	}
	return NULL;
}

/* Those that were loaded before @failed, unless that is NULL. */
static void unload(const struct module_part *failed)
{
	const struct module_part *part;
	bool loaded = !failed;

	/* It is rmmod's turn, which has had no signal. */
	(void)cmpxchg(&signalled_at, 0, vb_now());
	(void)xchg(&loader->signalled, false);
	list_for_each_entry_reverse(part, &module_parts, link) {
		if (loaded && part->exit && (!failed || strcmp(part->file, failed->file) != 0))
			part->exit();
		loaded |= part == failed;
	}
	if (timers_are_pending())
		vb_warn("the module has gone, and left a timer or delayed work pending");
}

static int write_text(const char *path, const char *text)
{
	char *line;
	const int length = asprintf(&line, "%s\n", text);
	const int error = length < 0 ? -ENOMEM : proc_write(path, line, length);

	if (length >= 0)
		free(line);
	return error;
}

static int write_input(const char *path)
{
	char *line = NULL;
	size_t room = 0;
	int error = 0;

	while (!error && !signal_pending(loader) && getline(&line, &room, stdin) > 0) {
		line[strcspn(line, "\r\n")] = '\0';
		if (*line)
			error = write_text(path, line);
	}
	free(line);
	return error;
}

static bool carry_out(struct action action)
{
	const char *path = action.writes ? strsep(&action.operand, "=") : action.operand;
	int error;

	if (!action.writes)
		error = proc_read(path, stdout) ?: fflush(stdout) ? -errno : 0;
	else
		error = action.operand ? write_text(path, action.operand) : write_input(path);
	if (!error || (signal_pending(loader) && (error == -EINTR || error == -ERESTARTSYS)))
		return true;
	warnx("cannot %s the module's file '%s': %s", action.writes ? "write to" : "read", path,
	      error_text(error));
	return false;
}

int main(int argc, char **argv)
{
	struct action *actions = calloc(argc, sizeof(*actions));
	const struct module_part *failed;
	bool stays, well;
	int error;

	if (!actions)
		err(EXIT_FAILURE, "the arguments");
	stays = parse_arguments(argc, argv, actions);
	if (vb_cluster()->error)
		errx(EXIT_USAGE, "%s", vb_cluster()->error);
	catch_signals();
	error = runtime_start();
	if (error)
		errx(EXIT_FAILURE, "the device does not start: %s; VERBATIM_EXPLAIN=1 says why",
		     error_text(error));
	failed = load();
	well = !failed;
	for (const struct action *action = actions;
	     well && action->operand && !signal_pending(loader); action++)
		well = carry_out(*action);
	while (well && stays && !signal_pending(loader))
		schedule_timeout_interruptible(MAX_SCHEDULE_TIMEOUT);
	unload(failed);
	free(actions);
	return well ? EXIT_SUCCESS : EXIT_FAILURE;
}
