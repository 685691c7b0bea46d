/* pod_query.h - runs `kubectl get pods` for the kubectl backend, without blocking. */
#pragma once

#include "launcher/head/backend/backend.h"

/* The owner sets the first two fields, and clears the rest. */
struct pod_query {
    const struct backend *backend;
    /* Gets kubectl's output, which it may change; or NULL, and why there is none. */
    void (*answered)(struct pod_query *query, char *output, const char *problem);

    struct command command;
    ev_io reader;
    struct buffer output;
};

/* `which` is one word: a pod's name, or an option. `fields` is a JSONPath template. If kubectl
 * cannot be run, `answered` is called before this returns. */
void pod_query_start(struct pod_query *query, const char *which, const char *fields);
/* Abandons the query, if it is under way. It may be started again. */
void pod_query_free(struct pod_query *query);
