// SPDX-License-Identifier: BSD-2-Clause
/* verbatim link set: what cables do to packets, and the ports' P_Keys. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/change.h"
#include "cli/cli.h"
#include "fabric/subnet.h"
#include "util/clock.h"
#include "util/quantity.h"

#define LONGEST_DELAY (60 * VB_SEC)
#define LEAST_RATE UINT64_C(1000)
#define GREATEST_RATE UINT64_C(100000000000000)

enum key {
	DELAY,
	RATE,
	LOSS,
	MTU,
	PKEYS,
	KEYS
};

struct request {
	struct targets targets;
	bool given[KEYS];
	uint64_t values[KEYS];
	uint16_t pkeys[VB_PKEYS];
};

static bool parse_delay(const char *text, struct request *request, struct vb_reason *why)
{
	return vb_parse_time(text, &request->values[DELAY], why) &&
	       (request->values[DELAY] <= LONGEST_DELAY || vb_because(why, "give at most 60s"));
}

static bool parse_rate(const char *text, struct request *request, struct vb_reason *why)
{
	uint64_t *rate = &request->values[RATE];

	return vb_parse_bandwidth(text, rate, why) &&
	       (!*rate || (*rate >= LEAST_RATE && *rate <= GREATEST_RATE) ||
		vb_because(why, "give from 1kb/s to 100Tb/s"));
}

static bool parse_loss(const char *text, struct request *request, struct vb_reason *why)
{
	return vb_parse_rate(text, &request->values[LOSS], why);
}

/* The largest is the same as none. */
static bool parse_mtu(const char *text, struct request *request, struct vb_reason *why)
{
	uint64_t bytes;

	if (!vb_parse_size(text, &bytes, NULL) || (bytes && bytes < 256) || bytes > 4096 ||
	    (bytes & (bytes - 1)))
		return vb_because(why, "give 256, 512, 1024, 2048 or 4096");
	request->values[MTU] = bytes % 4096 ? IBV_MTU_256 + __builtin_ctzll(bytes / 256) : 0;
	return true;
}

static bool parse_pkeys(const char *text, struct request *request, struct vb_reason *why)
{
	char *list = format_string("%s", text), *rest = list;
	unsigned int count = 0;
	bool good = true;
	uint64_t key;

	memset(request->pkeys, 0, sizeof(request->pkeys));
	for (; good && rest; count++) {
		good = count < VB_PKEYS && vb_parse_number(strsep(&rest, ","), &key, NULL) &&
		       key <= UINT16_MAX;
		if (good)
			request->pkeys[count] = key || count || rest ? key : VB_DEFAULT_PKEY;
	}
	free(list);
	return good ||
	       vb_because(why, "give up to %d keys of 16 bits, as in 0xffff,0x8001", VB_PKEYS);
}

static const struct {
	const char *name;
	bool (*parse)(const char *text, struct request *request, struct vb_reason *why);
} keys[KEYS] = {
	[DELAY] = { "delay", parse_delay }, [RATE] = { "rate", parse_rate },
	[LOSS] = { "loss", parse_loss },    [MTU] = { "mtu", parse_mtu },
	[PKEYS] = { "pkeys", parse_pkeys },
};

static void parse_setting(const char *word, struct request *request)
{
	const size_t length = strcspn(word, "=");
	struct vb_reason why;
	enum key key = 0;

	while (key < KEYS &&
	       (strncasecmp(keys[key].name, word, length) != 0 || keys[key].name[length]))
		key++;
	if (key == KEYS || !word[length])
		die(EXIT_USAGE,
		    "link set takes delay=, rate=, loss=, mtu= and pkeys= after the ports, not '%.60s'",
		    word);
	if (!keys[key].parse(word + length + 1, request, &why))
		die(EXIT_USAGE, "bad '%.60s': %s", word, why.text);
	request->given[key] = true;
}

static void set_cable(const struct vb_conditions *conditions, uint32_t end,
		      const struct request *request, bool rate_too)
{
	const uint32_t peer = vb_topology()->ends[end].peer;
	struct vb_shape *shape = &conditions->ends[end].shape;

	if (peer == VB_NONE)
		return;
	if (request->given[DELAY])
		shape->delay = request->values[DELAY];
	if (request->given[RATE] && rate_too)
		shape->rate = request->values[RATE];
	if (request->given[LOSS])
		shape->loss = request->values[LOSS];
	if (request->given[MTU])
		shape->mtu = request->values[MTU];
	conditions->ends[peer].shape = *shape;
}

static bool apply(const struct vb_conditions *conditions, void *context)
{
	const struct request *request = context;

	for_each_target(target, &request->targets) {
		const bool is_card = target->kind == TARGET_ADAPTER;

		if (is_card && request->given[RATE])
			conditions->card_rates[vb_topology()->nodes[target->node].card] =
				request->values[RATE];
		for_each_end_of(end, target)
			set_cable(conditions, end, request, !is_card);
	}
	return true;
}

static int set_pkeys(const struct request *request)
{
	int err = 0;

	for_each_target(target, &request->targets)
		for_each_end_of(end, target)
			err = err ?: vb_pkeys_set(end, request->pkeys);
	return err;
}

/* A switch's name may have the sign too, but not after small letters alone. */
static bool is_setting(const char *word)
{
	return word[strspn(word, "abcdefghijklmnopqrstuvwxyz_-")] == '=';
}

void link_set(char **operands)
{
	struct request request = { 0 };
	size_t names = 0;

	while (operands[names] && !is_setting(operands[names]))
		names++;
	if (!operands[names])
		die(EXIT_USAGE,
		    "link set needs a port and a setting, as in: link set mlx5_0/1 delay=500us");
	for (char **word = operands + names; *word; word++)
		parse_setting(*word, &request);
	request.targets = find_targets(operands, names, "link set needs a port, such as mlx5_0/1");
	require_cables(&request.targets);
	for_each_target(target, &request.targets)
		if (request.given[PKEYS] && target->node >= vb_topology()->head->adapters)
			die(EXIT_USAGE, "pkeys= is for an adapter's port, and '%s' is of a switch",
			    operands[target - request.targets.all]);
	begin_change();
	end_change(vb_conditions_change(apply, &request)
			   ?: request.given[PKEYS] ? set_pkeys(&request)
						   : 0);
	free(request.targets.all);
}
