/* restart.h - decides whether a job starts again after an attempt, and how soon.
 *
 * A job restarts after a failure that may pass: that of a host, of the network or of a rank. It
 * does so only if some attempt has launched its ranks, since a job that never ran is more likely a
 * mistake. The first launch also fixes the job's full size, which no restart exceeds. host_search.h
 * chooses the next attempt's hosts. */
#pragma once

#include "launcher/head/report/summary.h"

/* What a job carries from one attempt to the next, beside each host's history. It starts as zeros.
 */
struct restart {
    /* Of the first attempt */
    int most_on_host;      /* the most ranks that any host had */
    int most_beyond_slots; /* the most that any had beyond its slots */

    /* Of the last */
    int last_size;
    int64_t begun_at;   /* by now_ns() */
    double pause;       /* the seconds to back off if the next attempt fails quickly */
    int64_t not_before; /* when the next may start, by now_ns() */
    char *why;          /* its failure, until restart_announce has printed that; or NULL */
};

/* Takes the result of a closed attempt. If another is due, it prepares the job for that and returns
 * true. */
bool restart_prepare(struct restart *restart, struct job *job, const struct job_result *result);
/* Sets the next attempt's size, and prints the restart's line. `note` may be empty. */
void restart_announce(struct restart *restart, struct job *job, int size, const char *note);
