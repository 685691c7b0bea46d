/* unreceived.h - describes the messages that have reached a rank and that no receive has matched.
 * In a deadlock, one of them often has the wrong tag or communicator. */
#pragma once

#include "mpi/engine/engine.h"

/* Writes the end of a sentence about the program's messages, or "" if there is none. It prefers the
 * one that comes nearest to what is awaited. That rank is one of the job, or WAIT_NO_PEER. */
void unreceived_describe(const struct engine *engine, int awaited_rank,
                         const struct envelope *awaited, char *out, size_t size);
