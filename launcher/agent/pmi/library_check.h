/* library_check.h - tells the head which MPI libraries this host's ranks start, and under
 * `--library muster` keeps any other than Muster's from starting.
 *
 * Muster's library introduces itself. Any other client of PMI-1 or PMIx is looked for in /proc, but
 * only if the job swaps libraries or reports them. */
#pragma once

#include <sys/types.h>

#include "launcher/control/channel.h"
#include "launcher/control/launch_message.h"

struct library_check;

/* `head` and `launch` must outlive it. */
struct library_check *library_check_create(struct channel *head,
                                           const struct launch_message *launch);
void library_check_destroy(struct library_check *check);

void library_check_note_rank(struct library_check *check, int local_rank, pid_t pid);
/* Call it when a rank's program starts MPI, after `turn` others have finished there. `abi` is the
 * one that Muster's library says it presents, or NULL for any other client. If it returns false,
 * leave the client waiting, and the head will end the job. */
bool library_check_admits(struct library_check *check, int local_rank, int turn, const char *abi);
