/* buffered.h - buffered sends (MPI_Bsend), which send from a copy of the data.
 * The copies are on the heap, and an attached buffer only sets how many bytes may be in flight, so
 * it never fragments. Each copy also counts as MPI_BSEND_OVERHEAD bytes, for its request. A
 * communicator, a session and the process can each have a buffer; `place` points to the owner's
 * pointer to it. */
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
/* Gives a request that completes when the messages now in the buffer have gone. If `out` is NULL,
 * waits for that instead. */
int buffered_flush(struct send_buffer **place, struct request **out);
/* Waits for the messages to go, and detaches the buffer, if there is one. */
void buffered_close(struct send_buffer **place);
