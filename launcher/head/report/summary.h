/* summary.h - the result of a job as JSON, for --summary. */
#pragma once

#include "launcher/head/report/outcome.h"
#include "launcher/head/report/profile_report.h"
#include "launcher/plan/placement.h"

/* What became of an attempt. All zeros is one that has placed no rank and has not failed. */
struct job_result {
    struct outcome outcome;
    struct placement placement;     /* its size is 0 until it is made */
    struct ending *exits;           /* by rank, with `at` 0 until it has exited; or NULL */
    struct profile_report *profile; /* from the launch, with --profile or --trace; or NULL */
    bool has_launched;
    /* By now_ns(), when even a host that was cut off will have killed its ranks; or 0. */
    int64_t ranks_gone_at;
    bool forbids_restart;
    struct buffer spawned; /* the summary's entries for the jobs that its ranks have spawned */
};

/* Returns mpirun's stdout or stderr if the path leads to the same file, as /dev/stdout does. That
 * file holds the ranks' output, and must not be truncated. Returns -1 for any other path. */
int summary_own_descriptor(const char *path);
/* Makes sure that the file can be written, and that no earlier job's summary stays in it.
 * Returns 0 or -errno. */
int summary_prepare(const char *path);
/* Adds an attempt's entry to `attempts`. `started_at` is that attempt's, by now_ns(). */
void summary_add_attempt(struct buffer *attempts, const struct job_result *result,
                         int64_t started_at);
/* Adds a spawned job's entry to the result of the first. */
void summary_add_spawned(struct job_result *first, const struct job *job, int parent_number,
                         const struct job_result *result);
/* Writes to the job's summary file. `result` is the last attempt's, and `started_at` the first's.
 * Returns 0 or -errno. */
int summary_write(const struct job *job, const struct job_result *result, int64_t started_at,
                  const struct buffer *attempts);
