/* unreceived.h - describes the messages that have reached a rank and that no receive has matched.
 * In a deadlock, one of them often has the wrong tag or communicator. */
#pragma once

#include "mpi/engine/engine.h"

/* Writes the end of a sentence about the program's messages, or "" if there is none. It prefers one
 * from `awaited_rank`, which is a rank of the job or WAIT_NO_PEER. */
void unreceived_describe(const struct engine *engine, int awaited_rank, char *out, size_t size);
