/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reading a line from left to right. Each function passes over blanks, and then takes its item
 * and returns true, or takes nothing.
 */
#ifndef VB_TOPOLOGY_SCAN_H
#define VB_TOPOLOGY_SCAN_H

#include "topology/draft.h"

bool scan_text(char **at, const char *text);
/* Not if more letters or digits follow. */
bool scan_word(char **at, const char *word);
/* In base 10 or 16, where 0x may lead. */
bool scan_number(char **at, int base, uint64_t *value);
/* As "4xHDR" or "4x HDR". What ibnetdiscover did not know, and shows as "???", is 0. */
bool scan_link(char **at, uint8_t *width, uint16_t *speed);
bool scan_is_over(char *at);

/* ports_report.c, for a line of `ibnetdiscover -p`. */
bool is_ports_report(char *line);
bool read_ports_report(struct draft *draft, char *line);
/* After the last line: makes one adapter of two ports. */
void join_lone_ports(struct draft *draft);

/* records.c, for the other forms. */
struct record_reader {
	struct draft *draft;
	struct draft_node *node;			     /* whose ports follow */
	struct fact guid, system_guid, vendor_id, device_id; /* of the next */
};

/* It passes over a line that is not of a topology, such as a prompt or a warning. */
bool read_record_line(struct record_reader *reader, char *line);

#endif
