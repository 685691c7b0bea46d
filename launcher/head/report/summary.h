/* summary.h - the outcome of a job as JSON, for --summary. */
#pragma once

#include "launcher/head/report/outcome.h"
#include "launcher/plan/placement.h"

/* Makes sure that the file can be written, and that no earlier job's summary stays in it.
 * Returns 0 or -errno. */
int summary_prepare(const char *path);
void summary_note(const struct placement *placement, const struct ending *ending);
/* The placement may be empty. Returns 0 or -errno. */
int summary_write(const struct job *job, const struct placement *placement,
                  const struct outcome *outcome);
