/* lifetime.h - allocating and freeing communicators, and the predefined ones.
 * core/comm.h says what a communicator is. */
#pragma once

#include "mpi/core/comm.h"

/* Makes and releases the world and self communicators, when the runtime starts and stops. The
 * engine must have opened no context yet. */
void comm_open_predefined(struct engine *engine);
void comm_close_predefined(void);
/* Once all ranks have finalized, fails if the world's last collectives did not match. */
int comm_check_world(void);
/* MPI_COMM_WORLD and MPI_COMM_SELF are valid handles only between these two. Withdrawing them runs
 * their attributes' delete callbacks, and so can fail. */
void comm_publish_predefined(void);
int comm_withdraw_predefined(void);
/* The context of each has the same id in every process, even of another job. */
struct comm *comm_world(void);
struct comm *comm_self(void);

/* Returns a communicator whose members and rank the caller fills in. `remote_size` is 0 for an
 * intracommunicator. The communicator takes over the open context, and inherits the error handler
 * and session of `parent`, which may be NULL. */
struct comm *comm_allocate(struct engine *engine, const struct comm *parent, uint32_t context,
                           int size, int remote_size);
/* Says which of the local members is this process. */
void comm_set_rank(struct comm *comm, int rank);
/* Call it once the members' peers are filled in. It keeps the foreign ones known and connected. */
void comm_hold_members(struct comm *comm);

/* Answers for the predefined keys, such as MPI_TAG_UB, on every communicator. */
int comm_get_attribute(struct comm *comm, int key, void *value, int *found);
int comm_free(struct comm *comm);
/* Waits for the other ranks, and then frees it. */
int comm_disconnect(struct comm *comm);
