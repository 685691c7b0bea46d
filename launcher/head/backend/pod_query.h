/* pod_query.h - asks kubectl about pods, without blocking. */
#pragma once

#include "launcher/head/backend/command.h"

/* All zeros but for the callback is one that is not under way. */
struct pod_query {
    /* Gets kubectl's output; or NULL, and why there is none. */
    void (*answered)(struct pod_query *query, char *output, const char *problem);

    struct command command;
    ev_io reader;
    struct buffer output;
};

/* `which` is one word: a pod's name, or an option. `fields` is a JSONPath template. */
void pod_query_start(struct pod_query *query, const char *which, const char *fields);
/* Abandons it, if it is under way. */
void pod_query_free(struct pod_query *query);
