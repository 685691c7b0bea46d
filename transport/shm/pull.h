/* pull.h - copies from the memory of another process on this host, without that process's help.
 *
 * The kernel may refuse: it needs the right to trace the process, and some containers forbid the
 * call. A process id may also name a different process here, if ranks have their own namespaces. So
 * the first pull from a peer reads a token that only the peer has. */
#pragma once

#include <sys/types.h>

#include "common/token.h"

/* How to find a process. It puts this in shared memory. */
struct pull_source {
    pid_t pid;
    const struct token *token_address; /* in that process */
    struct token token;
};

enum pull_access { PULL_UNTRIED, PULL_ALLOWED, PULL_DENIED };

/* Describes this process, and lets the other ranks of its host read it. `token` must stay in place.
 */
void pull_allow(const struct token *token, struct pull_source *out);
/* Returns false if the data must come some other way. `access` is the caller's record for this
 * source, and starts as PULL_UNTRIED. */
bool pull_copy(const struct pull_source *source, enum pull_access *access, void *into,
               const void *from, size_t length);
