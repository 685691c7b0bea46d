#include "mpi/engine/progress_thread.h"

#include <signal.h>
#include <string.h>

#include "mpi/core/error.h"
#include "mpi/core/lock.h"
#include "mpi/engine/progress.h"

enum { BACK_OFF_NS = 1000000 };

/* A new thread may have been started for a new user before the old one has noticed its release. */
static bool is_wanted(const struct progress_thread *progress_thread)
{
    return progress_thread->users > 0 && pthread_equal(progress_thread->thread, pthread_self());
}

static void *run(void *argument)
{
    struct engine *engine = argument;
    lock_enter();
    for (unsigned handovers = lock_handovers(); is_wanted(&engine->progress_thread);) {
        if (progress_poll_without_callbacks(engine)) {
            lock_wake_sleepers();
            lock_yield();
        } else if (handovers != lock_handovers()) {
            /* The program is calling MPI, and so makes its own progress. If we slept on the
             * transports now, each of its messages would wake us. */
            handovers = lock_handovers();
            progress_nap(BACK_OFF_NS);
        } else {
            progress_sleep(engine, -1, -1);
            lock_yield();
        }
    }
    lock_leave();
    return NULL;
}

/* The thread blocks all signals, so that they go to the program's own. Returns an errno. */
static int start_thread(struct engine *engine)
{
    sigset_t all, before;
    sigfillset(&all);
    int rc = pthread_sigmask(SIG_SETMASK, &all, &before);
    if (rc != 0)
        return rc;
    rc = pthread_create(&engine->progress_thread.thread, NULL, run, engine);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL); /* fails only if the first did */
    return rc;
}

int progress_thread_acquire(struct engine *engine)
{
    if (engine->progress_thread.users == 0) {
        int rc = lock_add_user();
        if (rc != MPI_SUCCESS)
            return rc;
        if ((rc = start_thread(engine)) != 0) {
            lock_remove_user();
            return error_set(MPI_ERR_OTHER, "cannot start a thread: %s", strerror(rc));
        }
    }
    engine->progress_thread.users++;
    return MPI_SUCCESS;
}

void progress_thread_release(struct engine *engine)
{
    ASSERT(engine->progress_thread.users > 0);
    if (--engine->progress_thread.users > 0)
        return;
    pthread_t thread = engine->progress_thread.thread;
    lock_leave();
    int rc = pthread_join(thread, NULL);
    if (rc != 0)
        message_fatal("cannot end a thread: %s", strerror(rc));
    lock_enter();
    lock_remove_user();
}
