/* pod_watch.h - follows the pods that match the job's selector, or all pods if it has none.
 *
 * It runs `kubectl get pods --watch`, which prints every pod and then each change. Whenever kubectl
 * ends, it is run again after a pause. An account that may list but not watch still gets the first
 * part each time, so for it this becomes slow listing. */
#pragma once

#include "launcher/head/backend/pod_line.h"
#include "launcher/head/backend/pod_query.h"

/* The owner sets the first group of fields, and clears the rest. */
struct pod_watch {
    void (*on_pod)(struct pod_watch *watch, const struct pod_line *pod);
    /* Called when kubectl has ended, with NULL if it had printed every pod. May be NULL. */
    void (*on_end)(struct pod_watch *watch, const char *problem);
    /* A watch does not mark the end of its first part. With this, kubectl only lists, until that
     * has succeeded once. */
    bool must_list;
    double longest_pause; /* in seconds */

    ev_tstamp started_at; /* of the latest kubectl */
    struct pod_query query;
    ev_timer again;
};

/* Runs kubectl after `delay` seconds. */
void pod_watch_start(struct pod_watch *watch, const struct backend *backend, double delay);
/* Kills kubectl, and does not wait for it. It may be called from on_end, or with no start. */
void pod_watch_stop(struct pod_watch *watch);
