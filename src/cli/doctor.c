// SPDX-License-Identifier: BSD-2-Clause
/* verbatim doctor: tries what the device needs of this machine, and says how to mend what fails. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/ports.h"
#include "device/mem/pin.h"
#include "fabric/directory.h"
#include "link/roce/address.h"
#include "util/explain.h"
#include "util/settings.h"

enum verdict {
	GOOD,
	LIMITED,
	BROKEN
};

enum {
	LINE_SIZE = 1024,
	CHECK_SECONDS = 20,
	FULL_PAYLOAD = 4096
};

struct check {
	const char *name;
	/* Runs in a process of its own, and writes its finding to @line. */
	enum verdict (*run)(char *line);
};

__attribute__((format(printf, 3, 4))) static enum verdict say(char *line, enum verdict verdict,
							      const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, LINE_SIZE, format, arguments);
	va_end(arguments);
	return verdict;
}

static enum verdict check_libraries(char *line)
{
	const char *directory = library_directory();

	for (const char *const *name = preloaded_libraries; *name; name++)
		if (!dlopen(format_string("%s/%s", directory, *name), RTLD_NOW))
			return say(line, BROKEN, "%s; install again", dlerror());
	if (strchr(directory, ':'))
		return say(line, BROKEN, "%s has a colon, which the loader forbids; move it",
			   directory);
	if (strchr(directory, ' '))
		return say(line, LIMITED,
			   "%s has a space, so programs with DT_RPATH miss the device; move it",
			   directory);
	return say(line, GOOD, "%s", directory);
}

static enum verdict check_fabric(char *line)
{
	struct vb_reason why;

	if (vb_fabric_dir_open(&why) < 0)
		return say(line, BROKEN, "%s", why.text);
	return say(line, GOOD, "%s", vb_fabric_dir_path());
}

static enum verdict check_rings(char *line)
{
	int fd = memfd_create("verbatim-doctor", MFD_CLOEXEC);

	if (fd < 0 || ftruncate(fd, 4096) ||
	    mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED)
		return say(line, BROKEN,
			   "no shared memory (%s); let the sandbox allow memfd_create",
			   strerror(errno));
	if (socket(AF_UNIX, SOCK_SEQPACKET, 0) < 0)
		return say(line, BROKEN, "no Unix sockets (%s); let the sandbox allow AF_UNIX",
			   strerror(errno));
	return say(line, GOOD, "shared memory and Unix sockets work");
}

static int read_number(const char *path)
{
	FILE *file = fopen(path, "re");
	int digit = file ? fgetc(file) : EOF;

	if (file)
		fclose(file);
	return digit == EOF ? 0 : digit - '0';
}

/* Returns 0 or an errno. The child reads its parent: Yama always allows the other direction. */
static int try_process_vm(void)
{
	pid_t parent = getpid();
	pid_t child = fork();
	int status;

	if (child == 0) {
		struct iovec word = { &status, sizeof(status) };

		status = 0;
		if (process_vm_readv(parent, &word, 1, &word, 1, 0) < 0 ||
		    process_vm_writev(parent, &word, 1, &word, 1, 0) < 0)
			_exit(errno);
		_exit(0);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

#define SLOWER "small WRITEs and long messages are slower"

static enum verdict check_direct_path(char *line)
{
	int error;

	if (vb_settings()->no_direct)
		return say(line, LIMITED, "off by --no-direct, so " SLOWER);
	error = try_process_vm();
	if (!error)
		return say(line, GOOD, "process_vm_readv and process_vm_writev work");
	if (error == EINTR)
		return say(line, BROKEN,
			   "the sandbox kills callers of process_vm_*; use --no-direct");
	if (read_number("/proc/sys/kernel/yama/ptrace_scope"))
		return say(line, LIMITED,
			   "Yama denies process_vm_*, so " SLOWER
			   "; sysctl kernel.yama.ptrace_scope=0 allows it");
	return say(line, LIMITED,
		   "process_vm_* is denied (%s), so " SLOWER
		   "; in a container, --cap-add SYS_PTRACE allows it",
		   strerror(error));
}

static enum verdict check_pinning(char *line)
{
	struct vb_reason why;

	if (vb_pinning_works(&why))
		return say(line, GOOD, "a region keeps its pages when they are unmapped");
	return say(line, LIMITED,
		   "%s; so a region follows its addresses, and a stale key goes unnoticed",
		   why.text);
}

static enum verdict check_cores(char *line)
{
	cpu_set_t cores;

	if (sched_getaffinity(0, sizeof(cores), &cores))
		return say(line, GOOD, "%ld", sysconf(_SC_NPROCESSORS_ONLN));
	if (CPU_COUNT(&cores) < 2)
		return say(line, LIMITED, "1, so polling programs wait for each other; allow two");
	return say(line, GOOD, "%d", CPU_COUNT(&cores));
}

static enum verdict check_descriptors(char *line)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_cur < 256)
		return say(line, LIMITED, "%lu, and each peer takes some; raise it with ulimit -n",
			   (unsigned long)limit.rlim_cur);
	return say(line, GOOD, "%lu", (unsigned long)limit.rlim_cur);
}

static enum verdict check_address(char *line)
{
	const struct vb_interface *interface = vb_address_interface();
	struct vb_reason why;
	int room;

	if (!vb_address())
		return say(line, GOOD,
			   "none, so no network is used; --address reaches other hosts");
	room = vb_address_check(&why);
	if (room < 0)
		return say(line, BROKEN, "%s", why.text);
	return say(line, GOOD, "%s on %s, UDP port 4791, with a buffer of %d KiB",
		   vb_settings()->address, interface ? interface->name : "no known interface",
		   room / 1024);
}

static enum verdict check_mtu(char *line)
{
	const struct vb_interface *interface = vb_address_interface();
	const unsigned int payload = vb_address_mtu();

	if (interface && payload < FULL_PAYLOAD)
		return say(line, LIMITED,
			   "%u, as %s has MTU %u; an MTU of 4200 on the whole path allows %d",
			   payload, interface->name, interface->mtu, FULL_PAYLOAD);
	return say(line, GOOD, "%u", payload);
}

static enum verdict check_cables(char *line)
{
	const struct fabric_ports *ports = list_ports();
	const char *impairments = describe_impairments();
	size_t up = 0;

	if (impairments)
		return say(line, LIMITED, "%s; verbatim heal mends that", impairments);
	for_each_port(port, ports)
		up += vb_cable_works(&ports->conditions, port->end);
	return say(line, GOOD, "%zu port%s up", up, up == 1 ? " is" : "s are");
}

#define LOOK_UP(library, function) ((__typeof__(function) *)dlsym(library, #function))

static enum verdict check_device(char *line)
{
	void *verbs = dlopen(format_string("%s/libibverbs.so.1", library_directory()), RTLD_NOW);
	struct ibv_context *context = NULL;
	struct ibv_device **devices;

	if (!verbs)
		return say(line, BROKEN, "needs the libraries");
	errno = ENODEV;
	devices = LOOK_UP(verbs, ibv_get_device_list)(NULL);
	if (devices && *devices)
		context = LOOK_UP(verbs, ibv_open_device)(*devices);
	if (!context)
		return say(line, BROKEN, "does not open (%s); mend the above, or try --explain",
			   strerror(errno));
	say(line, GOOD, "%s opens", context->device->name);
	LOOK_UP(verbs, ibv_close_device)(context);
	return GOOD;
}

static const struct check checks[] = {
	{ "libraries", check_libraries },
	{ "fabric", check_fabric },
	{ "rings", check_rings },
	{ "direct path", check_direct_path },
	{ "pinning", check_pinning },
	{ "cores", check_cores },
	{ "descriptors", check_descriptors },
	{ "address", check_address },
	{ "active MTU", check_mtu },
	{ "cables", check_cables },
	{ "device", check_device },
};

static void report(const struct check *check, enum verdict verdict, const char *line)
{
	static const char *const words[] = { "ok", "limited", "broken" };

	printf("%-8s %-12s %s\n", words[verdict], check->name, line);
	fflush(stdout);
}

/* A sandbox may kill a check, and nothing that a check leaves open has to be closed. */
static enum verdict run_check(const struct check *check)
{
	char line[LINE_SIZE];
	pid_t child = fork();
	int status;

	if (child == 0) {
		alarm(CHECK_SECONDS);
		status = check->run(line);
		report(check, status, line);
		_exit(status);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		die(EXIT_FAILURE, "cannot start a process: %s", strerror(errno));
	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	say(line, BROKEN, "the check was ended (%s); see what the sandbox forbids",
	    strsignal(WTERMSIG(status)));
	report(check, BROKEN, line);
	return BROKEN;
}

static int doctor_main(char **operands)
{
	int status = EXIT_SUCCESS;

	(void)operands;
	signal(SIGCHLD, SIG_DFL);
	library_directory();
	for (size_t i = 0; i < sizeof(checks) / sizeof(*checks); i++)
		if (run_check(&checks[i]) == BROKEN && status != EXIT_USAGE)
			status = checks[i].run == check_fabric ? EXIT_USAGE : EXIT_FAILURE;
	return status;
}

const struct subcommand doctor_subcommand = {
	.name = "doctor",
	.summary = "Say what works on this machine, and how to mend what does not.",
	.help = "Each line is ok, limited or broken. The exit status is 0 unless something is "
		"broken.",
	.options = FABRIC_OPTIONS " link-layer no-direct no-pinning",
	.main = doctor_main,
};
