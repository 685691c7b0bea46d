/* summary.h - the result of a job as JSON, for --summary. */
#pragma once

#include "launcher/head/report/outcome.h"
#include "launcher/plan/placement.h"

/* What became of an attempt. All zeros is one that has placed no rank and has not failed. */
struct job_result {
    struct outcome outcome;
    struct placement placement; /* its size is 0 until it is made */
    struct ending *exits;       /* by rank, with `at` 0 until it has exited; or NULL */
    /* By now_ns(), when even a host that was cut off will have killed its ranks; or 0. */
    int64_t ranks_gone_at;
};

/* Makes sure that the file can be written, and that no earlier job's summary stays in it.
 * Returns 0 or -errno. */
int summary_prepare(const char *path);
/* Writes to the job's summary file. `started_at` is by now_ns(). Returns 0 or -errno. */
int summary_write(const struct job *job, const struct job_result *result, int64_t started_at);
