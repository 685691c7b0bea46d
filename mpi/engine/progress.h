/* progress.h - how a rank waits: it spins briefly, then sleeps in the kernel.
 *
 *     for (struct idling idling = { 0 }; !done;)
 *         progress_wait(&idling);
 */
#pragma once

#include "mpi/engine/wait_state.h"

/* How long one wait has found nothing to do. */
struct progress_waiter {
    unsigned polls;
    bool naps; /* since what it waits for is no message, and wakes nobody */
    int64_t sleep_at, yield_at;
    struct wait_state state;
};

void progress_configure(void);
/* Does some of what can be done now. Returns false if there was nothing. */
bool progress_poll(void);
/* The same, but runs none of the program's code. */
bool progress_poll_without_callbacks(void);
/* The same, until little or nothing is left. */
bool progress_catch_up(void);
/* One step of a wait. Other threads may run meanwhile. */
void progress_wait(struct progress_waiter *waiter);
/* `owner` is the object that the request belongs to, or NULL. */
void progress_until(const struct request *request, const void *owner);
/* The progress that a call makes when it tests and must not block. */
void progress_test(void);
/* Sleeps until there may be something to do, `fd` is readable, or the time is up.
 * Either may be -1. */
void progress_sleep(int fd, int milliseconds);
void progress_nap(long nanoseconds);
