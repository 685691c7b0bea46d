/* kubectl.h - asks kubectl about pods, without blocking. */
#pragma once

#include "launcher/head/backend/command.h"

/* All zeros but for the callback is one that is not under way. */
struct query {
    /* Gets kubectl's output; or NULL, and why there is none. */
    void (*answered)(struct query *query, char *output, const char *problem);

    struct command command;
    ev_io reader;
    struct buffer output;
};

/* `which` is one word: a pod's name, or an option. `fields` is a JSONPath template. */
void query_start(struct query *query, const char *which, const char *fields);
/* Abandons it, if it is under way. */
void query_free(struct query *query);
