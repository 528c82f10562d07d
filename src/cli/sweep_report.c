// SPDX-License-Identifier: BSD-2-Clause
/* What a sweep has found: for people, and as JUnit's XML. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/sweep.h"
#include "util/printable.h"
#include "util/settings.h"

enum {
	SHOWN_LINES = 4
};

static const char *const verdict_names[VERDICTS] = {
	[CRASHED] = "crashed",
	[HUNG] = "hung",
	[MISUSED] = "check error",
};

static struct {
	struct text options, command; /* for a shell */
	const char *program, *junit_path;
	FILE *junit, *cases;
	char *cases_text;
	size_t cases_length, runs, counts[VERDICTS];
	double seconds;
	bool shows_progress;
} report;

static size_t count_failures(void)
{
	return report.counts[CRASHED] + report.counts[HUNG] + report.counts[MISUSED];
}

static void add_word(struct text *line, const char *word)
{
	char *quoted = quote_for_shell(word);

	add_text(line, " ", "%s", quoted);
	free(quoted);
}

static void note_options(void)
{
	add_text(&report.options, "", "verbatim run");
	for (const struct vb_option *option = vb_options; option->flag; option++) {
		const char *value = getenv(option->variable);

		if (!value || !*value || option->offset == offsetof(struct vb_settings, fabric))
			continue;
		if (option->argument) {
			add_text(&report.options, " ", "--%s", option->flag);
			add_word(&report.options, value);
		} else if (!strcmp(value, "1")) {
			add_text(&report.options, " ", "--%s", option->flag);
		} else {
			add_text(&report.options, " ", "--%s=%s", option->flag, value);
		}
	}
}

static _Noreturn void refuse_junit(void)
{
	die(EXIT_USAGE, "cannot write %s: %s", report.junit_path, strerror(errno));
}

void report_begin(char **command, const char *junit)
{
	report.program = *command;
	report.junit_path = junit;
	note_options();
	while (*command)
		add_word(&report.command, *command++);
	if (junit && (!(report.junit = fopen(junit, "we")) ||
		      !(report.cases = open_memstream(&report.cases_text, &report.cases_length))))
		refuse_junit();
}

static void print_safely(FILE *stream, const char *lead, const char *text, size_t length)
{
	char *part = format_string("%.*s", (int)length, text), *safe = allocate(4 * length + 5, 1);

	for (char *tab = part; (tab = strchr(tab, '\t'));)
		*tab = ' ';
	fprintf(stream, "%s%s\n", lead, vb_printable(part, safe, 4 * length + 5));
	free(part);
	free(safe);
}

void print_output(FILE *stream, const struct outcome *outcome)
{
	const char *text = outcome->output, *line = text + strlen(text);

	for (int lines = 0; line > text && lines < SHOWN_LINES; lines++)
		for (line--; line > text && line[-1] != '\n';)
			line--;
	for (; *line; line += *line == '\n') {
		print_safely(stream, "    | ", line, strcspn(line, "\n"));
		line += strcspn(line, "\n");
	}
}

static void clear_progress(void)
{
	if (report.shows_progress)
		fputs("\r\033[K", stderr);
	report.shows_progress = false;
}

void report_progress(size_t planned)
{
	if (!isatty(STDERR_FILENO))
		return;
	clear_progress();
	fprintf(stderr, "%zu of %zu runs, %zu failed", report.runs, planned, count_failures());
	report.shows_progress = true;
}

/* As "ibv_reg_mr failed at ./a+0x10". */
static char *describe_fault(const struct trial *trial)
{
	const char *name = trial->fault ? strchr(trial->fault, '=') + 1 : NULL;
	const char *site = *trial->outcome->site ? trial->outcome->site : "an unknown place";

	if (!name)
		return format_string("with no fault");
	if (!trial->outcome->has_struck)
		return format_string("before its fault had struck");
	if (trial->is_call)
		return format_string("after %.*s failed at %s", (int)strcspn(name, ","), name,
				     site);
	return format_string("after a %s failed on the QP made at %s",
			     strstr(name, "opcode=recv") ? "receive" : "send request", site);
}

static char *describe_repeat(const struct trial *trial)
{
	struct text line = { 0 };

	add_text(&line, "", "%s", report.options.string);
	if (trial->fault) {
		add_word(&line, "--fault");
		add_word(&line, trial->fault);
	}
	add_text(&line, " ", "-- %s", report.command.string);
	return line.string;
}

static void add_case(const struct trial *trial, const char *fault, const char *repeat)
{
	const struct outcome *outcome = trial->outcome;
	FILE *xml = report.cases;

	fputs("    <testcase classname=\"", xml);
	print_xml(xml, basename(report.program));
	fputs("\" name=\"", xml);
	print_xml(xml, trial->fault ?: "no fault");
	fprintf(xml, "\" time=\"%.3f\">", outcome->seconds);
	if (outcome->verdict == NOT_REACHED)
		fputs("<skipped message=\"the fault never struck\"/>", xml);
	if (verdict_names[outcome->verdict]) {
		fprintf(xml, "<failure type=\"%s\" message=\"", verdict_names[outcome->verdict]);
		print_xml(xml, outcome->cause);
		fputs("\">", xml);
		print_xml(xml, fault);
		fputc('\n', xml);
		print_xml(xml, repeat);
		fputs("</failure><system-out>", xml);
		print_xml(xml, outcome->output);
		fputs("</system-out>", xml);
	}
	fputs("</testcase>\n", xml);
}

void report_trial(const struct trial *trial)
{
	const struct outcome *outcome = trial->outcome;
	char *fault = describe_fault(trial), *repeat = describe_repeat(trial);

	report.runs++;
	report.counts[outcome->verdict]++;
	report.seconds += outcome->seconds;
	if (verdict_names[outcome->verdict]) {
		clear_progress();
		printf("%s: ", verdict_names[outcome->verdict]);
		print_safely(stdout, "", outcome->cause, strlen(outcome->cause));
		print_safely(stdout, "    ", fault, strlen(fault));
		print_safely(stdout, "    ", repeat, strlen(repeat));
		print_output(stdout, outcome);
		fflush(stdout);
	}
	if (report.junit)
		add_case(trial, fault, repeat);
	free(fault);
	free(repeat);
}

static void write_junit(void)
{
	fclose(report.cases);
	fprintf(report.junit,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
		"  <testsuite name=\"verbatim sweep\" tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\" time=\"%.3f\">\n"
		"%s  </testsuite>\n</testsuites>\n",
		report.runs, count_failures(), report.counts[NOT_REACHED], report.seconds,
		report.cases_text);
	free(report.cases_text);
	if (ferror(report.junit) || fclose(report.junit))
		refuse_junit();
}

size_t report_end(size_t planned)
{
	clear_progress();
	if (report.runs < planned)
		printf("%zu of ", report.runs);
	printf("%zu run%s: %zu passed, %zu failed", planned, planned == 1 ? "" : "s",
	       report.counts[PASSED], count_failures());
	if (report.counts[NOT_REACHED])
		printf(", %zu did not come to their fault", report.counts[NOT_REACHED]);
	putchar('\n');
	if (report.junit)
		write_junit();
	return count_failures();
}
