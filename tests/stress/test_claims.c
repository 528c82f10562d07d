// SPDX-License-Identifier: BSD-2-Clause
/* Claims under races, stops and kills. Through verbs, these would be too rare to meet. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "fabric/fabric_file.h"
#include "support/harness.h"

#define SPACE VB_CLAIM_PORT

enum {
	RACERS = 4
};

static void join_new_fabric(void)
{
	use_new_fabric();
	assert_ok(vb_fabric_join());
}

/* Returns 0 in a child, which is a member of its own. */
static pid_t fork_member(void)
{
	const pid_t child = fork_bound();

	if (!child) {
		vb_fabric_forget();
		assert_ok(vb_fabric_join());
	}
	return child;
}

static void kill_member(pid_t child)
{
	int status;

	assert_ok(kill(child, SIGKILL));
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, SIGKILL);
}

static const char *fabric_file_path(void)
{
	static char path[4096];

	snprintf(path, sizeof(path), "%s/" FABRIC_FILE, getenv("VERBATIM_FABRIC"));
	return path;
}

static size_t fabric_bytes(void)
{
	struct stat status;

	assert_ok(stat(fabric_file_path(), &status));
	return status.st_size;
}

TEST(groups_begin_and_end_once)
{
	uint32_t own, other;

	use_new_fabric();
	start_peer();
	assert_ok(vb_fabric_join());
	other = own = vb_fabric_member();
	exchange(other);
	assert_int_equal(vb_group_join_existing(SPACE, 1), -ENOENT);
	barrier();
	if (!is_peer())
		assert_ok(vb_group_found(SPACE, 1));
	barrier();
	assert_int_equal(vb_group_found(SPACE, 1), -EEXIST);
	assert_ok(vb_group_join_existing(SPACE, 1));
	barrier();
	assert_int_equal(vb_group_next(SPACE, 1, 0), vb_min(own, other));
	assert_int_equal(vb_group_next(SPACE, 1, vb_min(own, other)), vb_max(own, other));
	assert_int_equal(vb_group_next(SPACE, 1, vb_max(own, other)), 0);
	assert_int_equal(vb_group_next(VB_CLAIM_MULTICAST, 1, 0), 0);
	barrier();
	vb_release(SPACE, 1);
	barrier();
	assert_int_equal(vb_group_join_existing(SPACE, 1), -ENOENT);
}

static const struct race {
	const char *name;
	int (*take)(enum vb_claim_space space, uint64_t key);
	int refusal;
} races[] = {
	{ "a claim", vb_claim, -EADDRINUSE },
	{ "a new group", vb_group_found, -EEXIST },
};

/* Those behind lose quickly and catch up, so the racers keep meeting at one key. */
TEST_EACH(one_racer_wins, races)
{
	const uint32_t keys = SANITIZED ? 5000 : 50000;
	_Atomic uint32_t *winners = shared_memory(keys * sizeof(*winners));

	use_new_fabric();
	start_peers(RACERS - 1);
	assert_ok(vb_fabric_join());
	barrier_of_all();
	for (uint32_t key = 0; key < keys; key++) {
		const int err = row->take(SPACE, key);

		if (err)
			assert_int_equal(err, row->refusal);
		else
			assert_int_equal(atomic_exchange(&winners[key], vb_fabric_member()), 0);
	}
	barrier_of_all();
	for (uint32_t key = 0; key < keys; key++) {
		assert_int_not_equal(winners[key], 0);
		assert_int_equal(vb_claim_owner(SPACE, key), winners[key]);
	}
}

static _Noreturn void churn(uint32_t keys, _Atomic uint32_t *laps)
{
	for (;; ++*laps) {
		for (uint32_t key = 0; key < keys; key++)
			assert_ok(vb_group_join(SPACE, key));
		for (uint32_t key = 0; key < keys; key++)
			vb_release(SPACE, key);
	}
}

TEST(a_writer_may_be_stopped_or_killed_anywhere)
{
	_Atomic uint32_t *laps = shared_memory(sizeof(*laps));
	const uint32_t keys = 100;
	size_t bytes;

	join_new_fabric();
	bytes = fabric_bytes();
	for (int round = 0; round < 60; round++) {
		const uint32_t before = *laps;
		const pid_t child = fork_member();

		if (!child)
			churn(keys, laps);
		await_true(*laps != before);
		assert_ok(kill(child, SIGSTOP));
		assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
		for (uint32_t key = 0; key < keys; key++) {
			const bool taken = vb_claim_owner(SPACE, key);

			assert_int_equal(vb_group_found(SPACE, key), taken ? -EEXIST : 0);
			vb_release(SPACE, key);
		}
		kill_member(child);
		for (uint32_t key = 0; key < keys; key++)
			assert_int_equal(vb_claim_owner(SPACE, key), 0);
	}
	assert_int_equal(fabric_bytes(), bytes);
}

TEST(the_dead_take_no_room)
{
	const uint32_t each = 1000;
	size_t bytes = 0;

	join_new_fabric();
	assert_ok(vb_claim(VB_CLAIM_LISTENER, 7));
	for (uint32_t round = 0; round < 40; round++) {
		const pid_t child = fork_member();

		if (!child) {
			for (uint32_t key = 0; key < each; key++)
				assert_ok(vb_claim(SPACE, round * each + key));
			_exit(0);
		}
		await_child(child);
		bytes = bytes ?: fabric_bytes();
	}
	assert_int_equal(fabric_bytes(), bytes);
	assert_int_equal(vb_claim_owner(VB_CLAIM_LISTENER, 7), vb_fabric_member());
}

TEST(a_number_that_is_used_again_inherits_nothing)
{
	_Atomic uint32_t *first = shared_memory(sizeof(*first));
	pid_t child;

	use_new_fabric();
	child = fork_member();
	if (!child) {
		*first = vb_fabric_member();
		assert_ok(vb_claim(SPACE, 1));
		execl("/bin/true", "true", NULL);
	}
	await_child(child);
	/* Once round all numbers. */
	assert_ok(vb_fabric_join());
	for (int i = 0; i < VB_BLOCKS - 4; i++)
		assert_true(vb_fabric_claim_block() > 0);
	vb_fabric_leave();
	assert_ok(vb_fabric_join());
	assert_int_equal(vb_fabric_member(), *first);
	assert_int_equal(vb_claim_owner(SPACE, 1), 0);
	assert_ok(vb_group_found(SPACE, 1));
}

TEST(a_table_that_cannot_grow_refuses_and_goes_on)
{
	struct rlimit limit;
	uint32_t key = 0;
	int err;

	join_new_fabric();
	assert_ok(getrlimit(RLIMIT_FSIZE, &limit));
	limit.rlim_cur = fabric_bytes();
	assert_ok(setrlimit(RLIMIT_FSIZE, &limit));
	while (!(err = vb_claim(SPACE, key)))
		key++;
	limit.rlim_cur = limit.rlim_max;
	assert_ok(setrlimit(RLIMIT_FSIZE, &limit));
	assert_int_equal(err, -EFBIG);
	assert_int_equal(vb_claim_owner(SPACE, key), 0);
	assert_ok(vb_claim(SPACE, key));
	while (key--)
		assert_int_equal(vb_claim_owner(SPACE, key), vb_fabric_member());
}
