#include "mpi/engine/progress_thread.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "common/message.h"
#include "mpi/core/error.h"
#include "mpi/core/lock.h"
#include "mpi/engine/progress.h"

enum { ASIDE_NS = 1000000 };

static int needs;
static pthread_t thread;
static uintptr_t term; /* a thread leaves when the one that it was started for is over */

static void *help(void *own_term)
{
    lock_enter();
    for (unsigned hands = lock_changes_of_hands(); term == (uintptr_t)own_term;) {
        if (progress_poll_without_callbacks()) {
            lock_wake_sleepers();
            lock_offer();
        } else if (hands != lock_changes_of_hands()) {
            /* The program is calling MPI, and watching would make every message a wake-up. */
            hands = lock_changes_of_hands();
            progress_nap(ASIDE_NS);
        } else {
            progress_sleep(-1, -1);
            lock_offer();
        }
    }
    lock_leave();
    return NULL;
}

/* Signals stay with the program's own threads. Returns an errno. */
static int start_thread(void)
{
    sigset_t all, before;
    sigfillset(&all);
    int rc = pthread_sigmask(SIG_SETMASK, &all, &before);
    if (rc != 0)
        return rc;
    rc = pthread_create(&thread, NULL, help, (void *)term);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL); /* fails only if the first did */
    return rc;
}

int progress_thread_add_need(void)
{
    if (needs == 0) {
        int rc = lock_add_need();
        if (rc != MPI_SUCCESS)
            return rc;
        if ((rc = start_thread()) != 0) {
            lock_drop_need();
            return error_set(MPI_ERR_OTHER, "cannot start a thread: %s", strerror(rc));
        }
    }
    needs++;
    return MPI_SUCCESS;
}

void progress_thread_drop_need(void)
{
    if (--needs > 0)
        return;
    pthread_t leaving = thread;
    term++;
    lock_leave();
    int rc = pthread_join(leaving, NULL);
    if (rc != 0)
        message_fatal("cannot end a thread: %s", strerror(rc));
    lock_enter();
    lock_drop_need();
}
