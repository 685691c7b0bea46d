#include "mpi/engine/request.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/core/errhandler.h"
#include "mpi/engine/p2p_request.h"
#include "mpi/engine/status.h"

static const struct request_kind finished = { 0 };

struct request request_already_done = { .done = true, .kind = &finished };

static struct list ready[2]; /* by `runs_callbacks` */
static size_t unfinished_sends;

void requests_open(void)
{
    request_already_done.handle = handle_create(HANDLE_REQUEST, &request_already_done);
}

void *request_create(size_t size, const struct request_kind *kind, void *owner)
{
    struct request *request = alloc_zeroed(1, size);
    request->kind = kind;
    request->owner = object_retain(owner);
    return request;
}

int request_deallocate(struct request *request)
{
    free(request);
    return MPI_SUCCESS;
}

/* Naming the functions of the commonest kind lets them be inlined. */
static bool is_plain(const struct request *request)
{
    return request->kind == &p2p_request_pooled;
}

static int destroy(struct request *request)
{
    struct object *owner = request->owner;
    int rc = is_plain(request) ? p2p_request_recycle(request) : request->kind->destroy(request);
    object_release(owner);
    return rc;
}

void request_complete(struct request *request)
{
    request->done = true;
    if (UNLIKELY(request->parent)) {
        request_release_hold(request->parent);
    } else if (UNLIKELY(request->abandoned)) {
        unfinished_sends -= request->must_finish;
        (void)destroy(request); /* there is nobody to tell */
    }
}

void request_release_hold(struct request *parent)
{
    if (--parent->children == 0)
        list_append(&ready[parent->runs_callbacks], &parent->in_ready);
}

static bool advance_first(struct list *list)
{
    if (!list->first)
        return false;
    struct request *request = CONTAINER_OF(list->first, struct request, in_ready);
    list_remove(list, list->first);
    (request->kind->advance ? request->kind->advance : request_complete)(request);
    return true;
}

bool requests_advance(bool may_run_callbacks)
{
    bool moved = advance_first(&ready[false]);
    return (may_run_callbacks && advance_first(&ready[true])) || moved;
}

bool requests_have_unfinished_sends(void)
{
    return unfinished_sends > 0;
}

MPI_Request request_publish(struct request *request)
{
    if (request != &request_already_done)
        request->handle = handle_create(HANDLE_REQUEST, request);
    return request->handle;
}

int request_outcome(struct request *request, MPI_Status *status)
{
    if (!request->kind->outcome) {
        status_set_empty(status);
        return MPI_SUCCESS;
    }
    int rc = is_plain(request) ? p2p_request_outcome(request, status)
                               : request->kind->outcome(request, status);
    if (rc != MPI_SUCCESS)
        errhandler_blame(request->owner);
    return rc;
}

int request_free(struct request *request)
{
    if (request == &request_already_done)
        return MPI_SUCCESS;
    if (request->handle)
        handle_destroy(request->handle);
    if (request->done)
        return destroy(request);
    request->abandoned = true;
    unfinished_sends += request->must_finish;
    return MPI_SUCCESS;
}

void request_discard(void *any)
{
    struct request *request = any;
    handle_destroy(request->handle);
    bool may_call_back = request->runs_callbacks && !request->persistent;
    if (request->done && !may_call_back && request != &request_already_done)
        (void)destroy(request); /* fails only in a callback */
}

int request_cancel(struct request *request)
{
    return request->kind->cancel ? request->kind->cancel(request) : MPI_SUCCESS;
}
