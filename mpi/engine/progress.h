/* progress.h - polling, which is what moves messages, and how a process waits.
 *
 * A wait spins for the setting spin_us, and then sleeps in the kernel until a transport has work.
 * On an oversubscribed host it yields a few times instead of spinning. Write a wait like this:
 *
 *     for (struct progress_waiter waiter = { 0 }; !done;)
 *         progress_wait(engine, &waiter);
 */
#pragma once

#include "mpi/engine/wait_state.h"

/* The state of one wait. */
struct progress_waiter {
    unsigned idle_polls; /* in a row */
    /* Set this if what is awaited is not a message, and so would not end a sleep. The wait then
     * sleeps only for short naps. */
    bool naps;
    bool awaits_unlock;  /* it naps, but cannot end until another rank has released a lock */
    bool stops_spinning; /* see note_other_waits */
    int64_t shared_since;
    int64_t sleep_at, yield_at; /* when the spinning ends, and when it next yields the CPU */
    struct wait_state state;    /* what is awaited, for the report of a hung job */
};

/* Does some of what can be done now. Returns false if there was nothing. */
bool progress_poll(struct engine *engine);
/* The same, for the progress thread. It runs none of the program's code. */
bool progress_poll_in_background(struct engine *engine);
/* Polls until little or nothing is left to do. Returns false if there was nothing. */
bool progress_catch_up(struct engine *engine);
/* The progress that a call makes when it tests and must not block. */
void progress_test(struct engine *engine);

/* One step of a wait. Other threads may take the library's lock meanwhile. */
void progress_wait(struct engine *engine, struct progress_waiter *waiter);
/* Waits until the request is done. `owner` is the object that it belongs to, or NULL. */
void progress_until(const struct request *request, const void *owner);
/* Sleeps until there may be something to do, `fd` is readable, or the time is up. Either may be -1.
 */
void progress_sleep(struct engine *engine, int fd, int milliseconds);
/* One step of a wait for a descriptor, which polls or else sleeps in that way. */
void progress_await(struct engine *engine, int fd, int milliseconds);
/* Sleeps for a fixed time, without the library's lock. */
void progress_nap(long nanoseconds);
