/* buffered.h - sends from a copy of the data.
 * An attached buffer only sets how many bytes may be in flight: the copies are on the heap, so it
 * never fragments. Each function takes the place where its owner keeps the buffer. */
#pragma once

#include "mpi/engine/protocol.h"

extern struct send_buffer *buffered_for_process;

/* Uses the buffer of the communicator, or else of its session, or else of the process. */
int buffered_send(struct comm *comm, const struct send_args *send);
/* For the library's own short messages, which need no buffer. */
void buffered_send_own(const struct send_args *send);

int buffered_attach(struct send_buffer **place, void *memory, MPI_Count size);
/* `memory` points to a pointer. */
int buffered_detach(struct send_buffer **place, void *memory, MPI_Count *size);
/* Waits if `out` is NULL. */
int buffered_flush(struct send_buffer **place, struct request **out);
/* Detaches the buffer, if there is one. */
void buffered_close(struct send_buffer **place);
