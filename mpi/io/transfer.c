#include "mpi/io/transfer.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/core/lock.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/progress_thread.h"
#include "mpi/engine/status.h"
#include "mpi/io/disk.h"
#include "mpi/io/two_phase.h"

enum { FIRST_NAP_NS = 10000, LONGEST_NAP_NS = 1000000 };

int transfer_fail(struct transfer *t, int error)
{
    if (error && !t->error) {
        t->error = error;
        t->detail = alloc_format("%s", error_detail());
    }
    return error;
}

/* An I/O thread cannot use progress_wait, which runs the program's callbacks and reports a hang. */
void transfer_await(const struct transfer *t, const struct request *request)
{
    if (!t->request.kind)
        progress_until(request, t->file->comm);
    for (long nap = FIRST_NAP_NS; !request->done; lock_yield()) {
        nap = progress_poll_in_background(request->engine) ? 0 : nap + nap / 2 + FIRST_NAP_NS;
        if (nap)
            progress_nap(nap = nap < LONGEST_NAP_NS ? nap : LONGEST_NAP_NS);
        else
            lock_wake_sleepers();
    }
}

static void move(struct transfer *t)
{
    if (!(t->communicates && two_phase_transfer(t)) && data_size(&t->stored))
        disk_transfer(t);
    t->file->needs_sync |= t->direction == IO_WRITE && t->moved;
    if (t->error_number)
        (void)transfer_fail(t, file_error(t->file->path, t->error_number));
}

/* From here on, `moved` counts bytes as they are in memory. */
static void end(struct transfer *t)
{
    if (t->datarep && t->direction == IO_READ && !t->error)
        (void)transfer_fail(
            t, datarep_decode(t->datarep, t->data, t->stored.base, t->stored_size, &t->moved));
    else if (t->datarep)
        t->moved = t->stored_size ? t->moved / t->stored_size * t->data.type->size : 0;
    free(t->datarep ? t->stored.base : NULL);
    object_release(t->data.type);
}

static int outcome(struct request *request, MPI_Status *status)
{
    struct transfer *t = (struct transfer *)request;
    t->is_reported = true;
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, t->moved);
    return t->error ? error_set(t->error, "%s", t->detail) : MPI_SUCCESS;
}

int transfer_run(struct transfer *t, MPI_Status *status)
{
    if (t->communicates)
        file_await_transfers(t->file);
    move(t);
    end(t);
    int rc = outcome(&t->request, status);
    free(t->detail);
    return rc;
}

static void complete(struct request *request)
{
    struct transfer *t = (struct transfer *)request;
    end(t);
    section_copy_out(t->copy);
    section_copy_destroy(t->copy);
    request_complete(request);
}

/* Decoding may run the program's code, so it is left to one of the program's threads. */
static void run_queue(struct list *queue)
{
    while (queue->first) {
        struct transfer *t = CONTAINER_OF(queue->first, struct transfer, in_queue);
        move(t);
        t->request.engine->work_in_flight--;
        list_remove(queue, &t->in_queue);
        t->request.runs_callbacks = t->datarep && t->direction == IO_READ;
        (t->request.runs_callbacks ? request_release_hold : complete)(&t->request);
    }
}

static void *run_thread(void *queue)
{
    (void)pthread_detach(pthread_self()); /* cannot fail for a new thread */
    lock_keep_bias();
    lock_enter();
    run_queue(queue);
    lock_leave();
    return NULL;
}

void transfer_start(struct transfer *t)
{
    struct list *queue = &t->file->queues[t->communicates];
    request_hold(&t->request);
    t->request.engine->work_in_flight++;
    list_append(queue, &t->in_queue);
    if (queue->first == &t->in_queue &&
        progress_thread_create(&(pthread_t){ 0 }, run_thread, queue))
        run_queue(queue);
}

static int destroy(struct request *request)
{
    struct transfer *t = (struct transfer *)request;
    if (!t->is_reported && t->direction == IO_WRITE && t->error_number)
        t->file->unreported_error = t->error_number;
    free(t->detail);
    return request_deallocate(request);
}

const struct request_kind transfer_kind = { .advance = complete,
                                            .outcome = outcome,
                                            .destroy = destroy };
