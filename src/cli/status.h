/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of `verbatim status` and `verbatim top` share. */
#ifndef VB_CLI_STATUS_H
#define VB_CLI_STATUS_H

#include "cli/ports.h"
#include "cm/address.h"
#include "device/debug/snapshot.h"
#include "util/printable.h"

/* Something that keeps, or may keep, a program from going on. */
struct finding {
	const char *kind;
	int pid;
	uint32_t qp, cq; /* 0 if it is about none */
	double seconds;	 /* for which it has been so, at least */
	char *text;
	const char *fault; /* that has caused it, or NULL; it lies in the snapshot */
};

struct findings {
	struct finding *all;
	size_t count;
};

struct access_name {
	uint32_t flag;
	const char *name;
};

/* status.c */
extern const struct access_name access_names[]; /* ends with no name */
void take_snapshot(struct vb_snapshot *snapshot);
/* The name of the port that @qp is on, or NULL. */
const char *qp_port_name(const struct vb_shot_qp *qp);
extern const struct fabric_ports *status_ports; /* as of the last snapshot */
/* Whether the process at @index is the first of a cluster's host. */
bool begins_host(const struct vb_snapshot *snapshot, size_t index);
const char *run_state_name(enum vb_run_state state);
const char *arming_name(enum vb_cq_arming arming);
const char *cm_state_name(const struct vb_cm_resource *id);
const char *port_space_name(const struct vb_cm_resource *id);
/* Its own address, or its peer's. Empty if it has none. */
struct cm_address_text cm_id_address(const struct vb_cm_resource *id, bool of_peer);
/* "waiting", "armed" or "over". */
const char *fault_state_name(const struct vb_snapshot *snapshot, const struct pool_fault *fault);

/* status_findings.c */
/* Whether it takes a second look to tell a hang from work in progress. */
bool has_work_in_flight(const struct vb_snapshot *snapshot);
/* @before may be @now itself. */
struct findings diagnose(const struct vb_snapshot *before, const struct vb_snapshot *now);
void findings_free(struct findings *findings);
/* The QP that @qp is connected to, if it is in the fabric, and its process. */
const struct vb_shot_qp *find_peer(const struct vb_snapshot *snapshot,
				   const struct vb_shot_process *process,
				   const struct vb_shot_qp *qp,
				   const struct vb_shot_process **owner);

/* status_text.c and status_json.c */
void print_status_text(const struct vb_snapshot *snapshot, const struct findings *findings);
void print_status_json(const struct vb_snapshot *snapshot, const struct findings *findings);
void print_findings(const struct findings *findings);

enum {
	PRINTABLE_NAME = 4 * sizeof(((struct vb_shot_process *)0)->name)
};

#define printable_name(process) \
	vb_printable((process)->name, (char[PRINTABLE_NAME]){ 0 }, PRINTABLE_NAME)

#endif
