/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Declaring tests. Every case runs in a fresh process that has not used the library yet, so it
 * may set VERBATIM_* variables, fork peers and crash without disturbing the next one.
 */
#ifndef TESTS_SUPPORT_RUNNER_H
#define TESTS_SUPPORT_RUNNER_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#ifndef ARRAY_SIZE
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#endif

/* Each flag given to TEST() or TEST_EACH() runs the case once more, under that condition. */
enum test_variant {
	ALSO_ETHERNET = 1 << 0,
	ALSO_GENERIC = 1 << 1,
	ALSO_WITHOUT_PROCESS_VM = 1 << 2,
	/* Not once more: every run has the generic model, for what a ConnectX lacks. */
	ONLY_GENERIC = 1 << 3,
};

struct test_case {
	const char *name;
	const char *row_name;
	void (*run)(size_t row);
	size_t row;
	unsigned int variants;
};

void register_test(struct test_case test);

/* TEST(name) { ... } or TEST(name, variants) { ... } */
#define TEST(test, ...)                                                                         \
	static void test(void);                                                                 \
	static void run_##test(size_t row)                                                      \
	{                                                                                       \
		(void)row;                                                                      \
		test();                                                                         \
	}                                                                                       \
	__attribute__((constructor)) static void register_##test(void)                          \
	{                                                                                       \
		register_test(                                                                  \
			(struct test_case){ #test, .run = run_##test, .row = 0, __VA_ARGS__ }); \
	}                                                                                       \
	static void test(void)

/* One case for each element of an array of structs with a `name`. The body sees it as `row`. */
#define TEST_EACH(test, table, ...)                                                           \
	static void test(typeof((table)[0]) *row);                                            \
	static void run_##test(size_t row)                                                    \
	{                                                                                     \
		test(&(table)[row]);                                                          \
	}                                                                                     \
	__attribute__((constructor)) static void register_##test(void)                        \
	{                                                                                     \
		for (size_t i = 0; i < ARRAY_SIZE(table); i++)                                \
			register_test((struct test_case){ #test, (table)[i].name, run_##test, \
							  .row = i, __VA_ARGS__ });           \
	}                                                                                     \
	static void test(typeof((table)[0]) *row)

/* Whether the case runs with the mlx5 model. */
bool on_mlx5(void);

/* Ends the case as skipped. Use it instead of cmocka's skip(), and before starting peers. */
_Noreturn void skip_test(const char *reason);

/* Notes the calling line, so that a failure or a hang in a helper can name it. */
#define HERE(call) (note_place(__FILE__, __LINE__), call)
void note_place(const char *file, int line);

/* A call that returns a pointer fails, with this errno. */
#define assert_refused(call, error)              \
	do {                                     \
		errno = 0;                       \
		const void *made_ = (call);      \
		int errno_ = errno;              \
		assert_null(made_);              \
		assert_int_equal(errno_, error); \
	} while (0)

#define assert_ok(call) assert_int_equal(call, 0)

#endif
