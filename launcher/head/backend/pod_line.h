/* pod_line.h - what mpirun needs to know of a pod, in one line of kubectl's output. */
#pragma once

#include <stdbool.h>

/* From POD_PENDING on, a pod is or may become a host. */
enum pod_state {
    POD_ENDED,       /* or it no longer matches the selector */
    POD_TERMINATING, /* It is being deleted, or the kubelet has evicted it. */
    POD_PENDING,     /* The job's container is not running. */
    POD_RUNNING,     /* It runs, but its probes have yet to pass. */
    POD_READY,
    POD_STATES
};

struct pod_line {
    char name[254];
    enum pod_state state;
    bool has_cpu_limit, has_gpus; /* in the job's container */
    char why[200];                /* it is not ready, in the cluster's words */
};

/* The templates, for pod_query_start, that print a line for each pod of a list, and for an event of
 * a watch. */
extern const char pod_line_list_template[], pod_line_watch_template[];

/* Changes `text`. Returns false if it is not such a line. */
bool pod_line_parse(char *text, struct pod_line *out);
