/* SPDX-License-Identifier: BSD-2-Clause */
/* The test's own process: its children, its stderr, what it may call, and what it holds. */
#ifndef TESTS_SUPPORT_PROCESS_H
#define TESTS_SUPPORT_PROCESS_H

#include <sys/types.h>

#include "runner.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED false
#endif

#if defined(__SANITIZE_THREAD__)
#define THREAD_SANITIZED true
#elif defined(__has_feature)
#define THREAD_SANITIZED __has_feature(thread_sanitizer)
#else
#define THREAD_SANITIZED false
#endif

/* fork(), with a child that is killed when its parent ends. */
pid_t fork_bound(void);
/* Zeroed memory that children share, for the rest of the case. */
void *shared_memory(size_t size);
/* The child must exit with status 0. */
void await_child(pid_t child);

/* Before the library's first use: the case gets a fabric that no other has used. */
void use_new_fabric(void);

/* From now on process_vm_readv and process_vm_writev give EPERM, in children too. */
void deny_process_vm(void);

/* Collects stderr until captured_stderr(), whose text lasts until the next capture. */
void capture_stderr(void);
const char *captured_stderr(void);
/* Passes on what was collected. Safe in a signal handler. */
void abandon_stderr_capture(void);

#define assert_contains(text, part) HERE(check_contains(text, part))
void check_contains(const char *text, const char *part);
size_t count_lines(const char *text);

size_t page_size(void);
size_t count_descriptors(void);
size_t count_threads(void);
size_t count_shared_mappings(void);
size_t resident_bytes(void);

/* The same as use_new_fabric(), with --devices and --ports. */
void use_adapters(int devices, int ports);
/* The same with a cluster: that of --hosts, or the one that @text describes. */
void use_cluster(int hosts, int devices);
void use_topology(const char *text);
/* Before the library's first use: this process is on that cluster's nodeN. */
void use_host(int number);
/* Runs the verbatim command on the case's fabric, as in verbatim("link", "down", "mlx5_0/1"). */
#define verbatim(...) HERE(run_verbatim((const char *[]){ "verbatim", __VA_ARGS__, NULL }))
void run_verbatim(const char *const *arguments);

#endif
