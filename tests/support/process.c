// SPDX-License-Identifier: BSD-2-Clause
/* Controls and measures the test's own process. */
#include "harness.h"

#include <dirent.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static int real_stderr = -1;
static char captured[256 * KIB];

pid_t fork_bound(void)
{
	pid_t parent = getpid(), child;

	fflush(NULL);
	child = fork();
	assert_return_code(child, errno);
	if (!child && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
		_exit(EXIT_FAILURE);
	return child;
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

void await_child(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

void use_new_fabric(void)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/XXXXXX", getenv("VERBATIM_FABRIC"));
	assert_non_null(mkdtemp(path));
	setenv("VERBATIM_FABRIC", path, 1);
}

void deny_process_vm(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	struct sock_fprog program = { ARRAY_SIZE(filter), filter };

	assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	assert_ok(
		syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program));
}

/*
 * The library's thread may be writing to the descriptor while it is replaced. That is harmless,
 * but TSan would report it if it saw the call.
 */
static void replace_stderr(int fd)
{
	syscall(SYS_dup3, fd, STDERR_FILENO, 0);
}

void capture_stderr(void)
{
	int file = memfd_create("stderr", MFD_CLOEXEC);

	assert_return_code(file, errno);
	assert_int_equal(real_stderr, -1);
	real_stderr = dup(STDERR_FILENO);
	replace_stderr(file);
	close(file);
}

static size_t end_capture(void)
{
	ssize_t length = pread(STDERR_FILENO, captured, sizeof(captured) - 1, 0);

	replace_stderr(real_stderr);
	close(real_stderr);
	real_stderr = -1;
	return length < 0 ? 0 : length;
}

const char *captured_stderr(void)
{
	assert_int_not_equal(real_stderr, -1);
	captured[end_capture()] = '\0';
	return captured;
}

void abandon_stderr_capture(void)
{
	if (real_stderr >= 0)
		(void)!write(STDERR_FILENO, captured, end_capture());
}

void check_contains(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" is not in \"%s\"", part, text);
}

size_t count_lines(const char *text)
{
	size_t lines = 0;

	for (; *text; text++)
		lines += *text == '\n';
	return lines;
}

size_t page_size(void)
{
	return sysconf(_SC_PAGESIZE);
}

static size_t count_entries(const char *path)
{
	DIR *directory = opendir(path);
	size_t count = 0;

	if (!directory)
		abort();
	for (struct dirent *entry; (entry = readdir(directory));)
		count += entry->d_name[0] != '.';
	closedir(directory);
	return count;
}

size_t count_descriptors(void)
{
	/* Less the one that reads the directory. */
	return count_entries("/proc/self/fd") - 1;
}

size_t count_threads(void)
{
	return count_entries("/proc/self/task");
}

size_t count_shared_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t count = 0;
	char mode[5];

	assert_non_null(maps);
	while (fscanf(maps, "%*s %4s%*[^\n]", mode) == 1)
		count += mode[3] == 's';
	fclose(maps);
	return count;
}

size_t resident_bytes(void)
{
	FILE *summary = fopen("/proc/self/smaps_rollup", "re");
	size_t kibibytes = 0;
	char line[256];

	assert_non_null(summary);
	while (!kibibytes && fgets(line, sizeof(line), summary))
		if (!strncmp(line, "Rss:", 4))
			kibibytes = strtoul(line + 4, NULL, 10);
	fclose(summary);
	return kibibytes * KIB;
}

static void set_number(const char *variable, const char *prefix, int number)
{
	char text[32];

	snprintf(text, sizeof(text), "%s%d", prefix, number);
	setenv(variable, text, 1);
}

void use_adapters(int devices, int ports)
{
	use_new_fabric();
	set_number("VERBATIM_DEVICES", "", devices);
	set_number("VERBATIM_PORTS", "", ports);
}

void use_cluster(int hosts, int devices)
{
	use_adapters(devices, 1);
	set_number("VERBATIM_HOSTS", "", hosts);
}

void use_topology(const char *text)
{
	char path[PATH_MAX];
	FILE *file;

	use_new_fabric();
	snprintf(path, sizeof(path), "%s.net", getenv("VERBATIM_FABRIC"));
	file = fopen(path, "we");
	assert_true(file && fputs(text, file) >= 0 && !fclose(file));
	setenv("VERBATIM_TOPOLOGY", path, 1);
}

void use_host(int number)
{
	set_number("VERBATIM_HOST", "node", number);
}

/* `verbatim run` has put its libraries first on the search path. */
void run_verbatim(const char *const *arguments)
{
	const char *libraries = getenv("LD_LIBRARY_PATH") ?: "";
	char path[PATH_MAX];
	pid_t child;

	snprintf(path, sizeof(path), "%.*s/../../bin/verbatim", (int)strcspn(libraries, ":"),
		 libraries);
	assert_ok(posix_spawn(&child, path, NULL, NULL, (char *const *)arguments, environ));
	await_child(child);
}
