/* lifetime.h - allocating and freeing communicators, and the predefined ones.
 * core/comm.h says what a communicator is. */
#pragma once

#include "mpi/core/comm.h"

void comm_open_predefined(struct engine *engine);
void comm_close_predefined(void);
/* MPI_COMM_WORLD and MPI_COMM_SELF have handles only between these two. */
void comm_publish_predefined(void);
int comm_withdraw_predefined(void);
/* A context that has the same id on every rank, for ranks that share no communicator yet. */
uint32_t comm_bootstrap_context(void);

/* The caller fills in the members and its rank. `remote_size` is 0 but for an intercommunicator.
 * It owns the context from now on. It inherits from `parent`, which may be NULL. */
struct comm *comm_allocate(struct engine *engine, const struct comm *parent, uint32_t context,
                           int size, int remote_size);
void comm_set_rank(struct comm *comm, int rank);

int comm_get_attribute(struct comm *comm, int key, void *value, int *found);
int comm_get_parent(struct comm **out);
int comm_free(struct comm *comm);
int comm_disconnect(struct comm *comm);
