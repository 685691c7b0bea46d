/* host_search.h - the first step of a restarted attempt: it chooses the hosts and the size.
 *
 * Once the restart's pause is over, the hosts are listed afresh, from their files or by the
 * backend. If those that served the last attempt have room for the whole job, and it could neither
 * use others nor shrink, the search ends at once. Otherwise it starts an agent on every listed
 * host, only to see which answer, and lists the hosts again each second. It takes the hosts of the
 * last attempt first, then spares, and then those that were lost. A host that was preempted may go
 * on answering as it shuts down, so for a while it is only a last resort, as is a pod that is not
 * ready.
 *
 * The search ends as soon as the best hosts have room for as many ranks as the last attempt had.
 * After launch_timeout, room for the job's min_ranks will do. It marks the hosts that are not taken
 * as left out, so the placement keeps the order of the list. */
#pragma once

#include "launcher/control/heartbeat.h"
#include "launcher/head/backend/agent_link.h"
#include "launcher/head/restart.h"

/* The owner fills in the first group of fields, and leaves the rest as zeros. */
struct host_search {
    struct job *job;
    struct restart *restart;
    /* Gets BACKEND_PROGRESS, and at the end BACKEND_FOUND_HOSTS or BACKEND_FAILED. */
    backend_on_event *on_event;
    void *owner;

    /* Private */
    ev_timer tick;
    int64_t give_up_at, list_at, report_at; /* by now_ns() */
    struct cause unread;                    /* why the hosts could not be listed again; or empty */
    struct cause problem;                   /* of the last link that ended; or empty */
    struct backend *lister;                 /* or NULL */

    /* While the hosts are being asked */
    struct backend_ops ops;
    struct backend *backend;
    struct agent_link *links;     /* for each host */
    struct heartbeat *heartbeats; /* likewise */
    int count;
};

/* No event is called from inside it. */
void host_search_start(struct host_search *search);
/* Moves its deadline, after a time for which mpirun was stopped. */
void host_search_postpone(struct host_search *search, int64_t nanoseconds);
/* It may be called in any state, and needs no event loop if the search has not started. */
void host_search_stop(struct host_search *search);
/* Reports what the search is waiting for, as BACKEND_PROGRESS. */
void host_search_report(struct host_search *search);
