/* profile_report.h - gathers the ranks' counts, for the table of --profile and for the summary. */
#pragma once

#include "common/wire.h"
#include "launcher/plan/placement.h"

/* It borrows the job and the placement. */
struct profile_report *profile_report_create(const struct job *job,
                                             const struct placement *placement);
/* Accepts NULL. */
void profile_report_destroy(struct profile_report *report);

/* Takes a CONTROL_PROFILE. Leaves `body` failed if it is malformed or `report` is NULL. */
void profile_report_take(struct profile_report *report, int host, struct wire_reader *body);
/* Adds the totals and the imbalance of a spawned job that has ended. Accepts NULL for either. */
void profile_report_merge(struct profile_report *report, struct profile_report *spawned);
/* Appends a rank's fields of the summary, each after a comma. Accepts NULL. */
void profile_report_put_rank(const struct profile_report *report, int rank, struct buffer *out);
/* Prints the table if the job has asked for it, and which ranks are left out. Accepts NULL. Unless
 * `has_started_all`, it does not say that ranks are missing. */
void profile_report_print(struct profile_report *report, bool has_started_all);
