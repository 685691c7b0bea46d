/* library_report.h - follows which MPI libraries the ranks start. It fails a job in which
 * `--library muster` has not taken effect, or in which Muster's library meets another, and prints
 * the libraries for --report-transports. */
#pragma once

#include "launcher/control/library_use.h"
#include "launcher/head/report/outcome.h"
#include "launcher/head/stdio/output.h"

struct library_report;

/* `swaps` says that the job has `--library muster`. The other arguments must outlive the report. */
struct library_report *library_report_create(const struct job *job, bool swaps,
                                             struct outcome *outcome, struct output *output);
/* It accepts NULL. */
void library_report_destroy(struct library_report *report);

/* `host` is the rank's, and must outlive the outcome. */
void library_report_take(struct library_report *report, const struct library_use *use,
                         const char *host);
