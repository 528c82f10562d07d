// SPDX-License-Identifier: BSD-2-Clause
/* The form that ibnetdiscover prints and ibsim reads: a node's line, then one for each port. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "topology/scan.h"

enum {
	MAX_LMC = 7,
	GUID_DIGITS = 16
};

static const struct {
	const char *word;
	enum vb_node_type type;
} node_words[] = {
	{ "Switch", VB_NODE_SWITCH },
	{ "Ca", VB_NODE_ADAPTER },
	{ "Hca", VB_NODE_ADAPTER },
	{ "Rt", VB_NODE_ROUTER },
};

#define FACT(name) offsetof(struct record_reader, name)

static const struct {
	const char *word;
	size_t fact;
	uint64_t most;
} assignments[] = {
	{ "vendid", FACT(vendor_id), 0xffffff },
	{ "devid", FACT(device_id), UINT16_MAX },
	{ "sysimgguid", FACT(system_guid), UINT64_MAX },
	{ "switchguid", FACT(guid), UINT64_MAX },
	{ "caguid", FACT(guid), UINT64_MAX },
	{ "rtguid", FACT(guid), UINT64_MAX },
};

/* ibsim's, which would change what the rest means. */
static const char *const directives[] = { "include", "do",	 "module",   "width",
					  "speed",   "extspeed", "hcaguids", "pdebug" };

static bool refuse(struct record_reader *reader, const char *what, const char *text)
{
	return draft_refuse(reader->draft, reader->draft->line, "%s: '%.60s'", what,
			    text + strspn(text, " "));
}

/* Ends the text at its closing quote. */
static bool scan_id(char **at, const char **id)
{
	char *start = *at, *end = scan_text(&start, "\"") ? strchr(start, '"') : NULL;

	if (!end || end == start || end - start > DRAFT_TEXT_BYTES)
		return false;
	*end = '\0';
	*id = start;
	*at = end + 1;
	return true;
}

static bool scan_between(char **at, const char *open, int base, uint64_t *value, const char *close)
{
	char *rest = *at;

	if (!scan_text(&rest, open) || !scan_number(&rest, base, value) || !scan_text(&rest, close))
		return false;
	*at = rest;
	return true;
}

/* Reads "lid 3 lmc 0", as far as it is there. */
static bool read_lid(struct record_reader *reader, char **at, struct draft_node *node,
		     struct draft_port *port)
{
	uint64_t number;

	if (scan_between(at, "lid", 10, &number, "") &&
	    !draft_state_lid(reader->draft, node, port, number))
		return false;
	if (!scan_between(at, "lmc", 10, &number, ""))
		return true;
	if (number > MAX_LMC)
		return draft_refuse(reader->draft, reader->draft->line,
				    "an LMC of %" PRIu64 " is above %d", number, MAX_LMC);
	return draft_state(reader->draft, node, "LMC", port ? &port->lmc : &node->lmc, number);
}

/* A description may hold quotes. Old releases put none around it. Sets *@at to what follows. */
static bool scan_description(char **at, const char **description)
{
	static const char *const followers[] = { " enhanced port 0", " base port 0", " lid " };
	char *end = NULL;

	if (scan_text(at, "\"")) {
		end = strrchr(*at, '"');
		if (!end)
			return false;
	}
	for (size_t i = 0; !end && i < ARRAY_SIZE(followers); i++)
		end = strstr(*at, followers[i]);
	*description = *at;
	*at = end ? end + 1 : strchr(*at, '\0');
	if (end)
		*end = '\0';
	return true;
}

static bool is_named_by_guid(const char *id, uint64_t *guid)
{
	char *digits = (char *)id + 2;

	return strchr("SHR", *id) && id[1] == '-' && strlen(digits) == GUID_DIGITS &&
	       isxdigit((unsigned char)*digits) && scan_number(&digits, 16, guid) && !*digits;
}

/* A zero is what ibnetdiscover prints when it has nothing. */
static bool pass_on(struct record_reader *reader, const char *what, const struct fact *from,
		    struct fact *to)
{
	return !from->value || draft_state(reader->draft, reader->node, what, to, from->value);
}

static bool take_assignments(struct record_reader *reader)
{
	struct draft_node *node = reader->node;
	const bool taken =
		pass_on(reader, "GUID", &reader->guid, &node->guid) &&
		pass_on(reader, "sysimgguid", &reader->system_guid, &node->system_guid) &&
		pass_on(reader, "vendid", &reader->vendor_id, &node->vendor_id) &&
		pass_on(reader, "devid", &reader->device_id, &node->device_id);

	*reader = (struct record_reader){ reader->draft, node };
	return taken;
}

static bool read_node(struct record_reader *reader, enum vb_node_type type, char *at)
{
	struct draft *draft = reader->draft;
	const char *id, *description;
	struct fact by_id = { 0 };
	struct draft_node *node;
	uint64_t ports;

	if (scan_text(&at, ":"))
		return refuse(reader, "a list of nodes has no cables; run ibnetdiscover without -l",
			      at);
	if (!scan_number(&at, 10, &ports) || !scan_id(&at, &id))
		return refuse(reader, "a node needs its number of ports and a name in quotes", at);
	if (!ports || ports > VB_MAX_NODE_PORTS)
		return draft_refuse(draft, draft->line, "a node has 1 to %d ports, not %" PRIu64,
				    VB_MAX_NODE_PORTS, ports);
	description = is_named_by_guid(id, &by_id.value) ? "" : id;
	if (!scan_text(&at, "#") && !scan_is_over(at))
		return refuse(reader, "only a comment may follow a node's name", at);
	if (!scan_is_over(at) && !scan_description(&at, &description))
		return refuse(reader, "the description is cut off", at);
	node = reader->node = draft_node(draft, id);
	if (!node || !draft_state(draft, node, "type", &node->type, type) ||
	    !draft_state(draft, node, "number of ports", &node->port_count, ports) ||
	    !draft_describe(draft, node, description) || !take_assignments(reader) ||
	    !pass_on(reader, "GUID", &by_id, &node->guid))
		return false;
	at = type == VB_NODE_SWITCH ? strstr(at, "lid ") : NULL;
	return !at || read_lid(reader, &at, node, NULL);
}

/* What may follow a port's number: "[ext 3]" on a chassis, and its GUID. */
static bool read_port_details(struct record_reader *reader, char **at, struct draft_port *port)
{
	uint64_t number;

	scan_between(at, "[ext", 10, &number, "]");
	return !scan_between(at, "(", 16, &number, ")") || !number ||
	       draft_state(reader->draft, port->node, "port GUID", &port->guid, number);
}

/* The number of the highest bit. */
static int best_of(uint64_t mask)
{
	return 63 - __builtin_clzll(mask);
}

/* ibsim's masks of what a port may do: w= for widths, s= from SDR on, and e= from FDR on. */
static bool read_masks(struct record_reader *reader, char **at, struct draft_port *port)
{
	const uint64_t width_2x = 16, fdr = 16;
	uint64_t mask;

	while (!scan_is_over(*at) && !scan_text(at, "#")) {
		char *start = *at;

		if (scan_between(at, "w=", 10, &mask, "") && mask && mask < 2 * width_2x)
			port->width = mask & ~(width_2x | 1) ? 1 << best_of(mask & ~width_2x)
							     : 1 << best_of(mask);
		else if (*at == start && scan_between(at, "s=", 10, &mask, "") && mask < 8)
			port->speed = vb_max(port->speed, 1 << best_of(mask ?: 4));
		else if (*at == start && scan_between(at, "e=", 10, &mask, "") && mask < 16)
			port->speed = mask ? fdr << best_of(mask) : port->speed;
		else
			return refuse(reader, "a port takes the masks w=, s= and e=, and no other",
				      start);
	}
	return true;
}

/* As in: lid 5 lmc 0 "its peer" lid 3 4xHDR. Only an adapter's port has the first LID. */
static bool read_port_comment(struct record_reader *reader, char *at, struct draft_port *port)
{
	char *first_quote = strchr(at, '"'), *last_quote = strrchr(at, '"');

	if (first_quote && first_quote == last_quote && strstr(at, "lid "))
		return refuse(reader, "the description is cut off", first_quote);
	if (port->node->type.value != VB_NODE_SWITCH && !read_lid(reader, &at, port->node, port))
		return false;
	at = last_quote ? last_quote + 1 : at;
	if (!read_lid(reader, &at, port->peer->node, port->peer))
		return false;
	scan_link(&at, &port->width, &port->speed);
	return true;
}

static bool read_port(struct record_reader *reader, uint64_t number, char *at)
{
	struct draft *draft = reader->draft;
	struct draft_port *port, *peer;
	struct draft_node *other;
	const char *id;

	if (!reader->node)
		return refuse(reader, "a port comes before any Switch or Ca", at);
	port = draft_port(draft, reader->node, number);
	if (!port || !read_port_details(reader, &at, port))
		return false;
	if (!scan_id(&at, &id))
		return refuse(reader, "a port needs the name of its peer, in quotes", at);
	if (!scan_between(&at, "[", 10, &number, "]"))
		number = 1;
	other = draft_node(draft, id);
	peer = other ? draft_port(draft, other, number) : NULL;
	return peer && read_port_details(reader, &at, peer) && draft_connect(draft, port, peer) &&
	       read_masks(reader, &at, port) && read_port_comment(reader, at, port);
}

static bool read_assignment(struct record_reader *reader, size_t row, char *line, char *at)
{
	struct fact *fact = (struct fact *)((char *)reader + assignments[row].fact);
	uint64_t port_guid;

	if (!scan_text(&at, "=") || !scan_number(&at, 16, &fact->value) ||
	    fact->value > assignments[row].most)
		return refuse(reader, "this needs = and a hexadecimal number that fits", line);
	scan_between(&at, "(", 16, &port_guid, ")");
	/* What follows is of the next node, even if its own line is missing. */
	reader->node = NULL;
	return scan_is_over(at) || scan_text(&at, "#") ||
	       refuse(reader, "only a comment may follow the number", line);
}

/* A shell prints "[1] 4242" and "[1]+ Done" for its jobs. */
static bool is_job_notice(char *at)
{
	uint64_t pid;

	return *at == '+' || *at == '-' || (scan_number(&at, 10, &pid) && scan_is_over(at));
}

/* Passing over one of these as noise would give another cluster than the one that was meant. */
static const char *objection_to(char *line)
{
	char *at = line + strspn(line, " ");
	const size_t letters = strspn(at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_");
	char *rest = at + letters;
	uint64_t number;

	for (size_t i = 0; i < ARRAY_SIZE(directives); i++)
		if (!strncmp(at, directives[i], letters) && !directives[i][letters] &&
		    strchr(" =+", *rest))
			return "this directive of ibsim is not taken";
	if (!strncmp(at, "@[", 2))
		return "ibsim's aliases are not taken";
	if (letters && *rest == '=' && scan_is_over(rest + strcspn(rest, " ")))
		return "this setting is not taken";
	if (letters && scan_number(&rest, 10, &number) && scan_text(&rest, "\""))
		return "a node is a Switch, Ca, Hca or Rt";
	if (strstr(at, "\" lid ") || strstr(at, "port 0 lid ") || scan_word(&at, "lid") ||
	    scan_word(&at, "lmc") || strstr(at, "\"["))
		return "this is a piece of a line, as a terminal wraps them";
	return NULL;
}

bool read_record_line(struct record_reader *reader, char *line)
{
	const char *objection;
	char *at = line;
	uint64_t number;

	if (scan_is_over(line) || scan_text(&at, "#"))
		return true;
	if (scan_between(&at, "[", 10, &number, "]"))
		return is_job_notice(at) || read_port(reader, number, at);
	for (size_t row = 0; row < ARRAY_SIZE(assignments); row++)
		if (scan_word(&at, assignments[row].word))
			return read_assignment(reader, row, line, at);
	/* A title may begin with such a word, too. */
	for (size_t row = 0; strchr(line, '"') && row < ARRAY_SIZE(node_words); row++)
		if (scan_word(&at, node_words[row].word))
			return read_node(reader, node_words[row].type, at);
	objection = objection_to(line);
	return !objection || refuse(reader, objection, line);
}
