/* pod_query.h - runs `kubectl get pods` for the kubectl backend, without blocking. */
#pragma once

#include "launcher/head/backend/backend.h"

/* The part of a template that sets $c to the job's container in the current pod. As for `kubectl
 * exec`, that is the one of --container, or else of the annotation, or else the first. */
#define POD_QUERY_CONTAINER                                                                        \
    "{{$c := index .spec.containers 0}}{{$name := $container}}{{with .metadata.annotations}}"      \
    "{{$name = or $name (index . `kubectl.kubernetes.io/default-container`)}}{{end}}"              \
    "{{range .spec.containers}}{{if eq .name (print $name)}}{{$c = .}}{{end}}{{end}}"

/* The owner sets the first group of fields, and clears the rest. */
struct pod_query {
    const struct backend *backend;
    /* Gets kubectl's output, which it may change; or NULL, and why there is none. */
    void (*answered)(struct pod_query *query, char *output, const char *problem);
    /* If this is set, it takes each line as it comes, and `answered` gets only what is left. */
    void (*on_line)(struct pod_query *query, char *line);
    bool watches; /* kubectl goes on to print each change, as an event */

    struct command command;
    ev_io reader;
    struct buffer output;
};

/* `which` is one word: a pod's name, or an option. `fields` is a Go template. If kubectl
 * cannot be run, `answered` is called before this returns. */
void pod_query_start(struct pod_query *query, const char *which, const char *fields);
/* Abandons the query, if it is under way. It may be started again. */
void pod_query_free(struct pod_query *query);
