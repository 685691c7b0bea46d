#include "mpi/engine/request.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/core/errhandler.h"
#include "mpi/engine/p2p_request.h"
#include "mpi/engine/progress_thread.h"
#include "mpi/engine/status.h"

static const struct request_kind already_done = { 0 };

struct request request_already_done = { .done = true, .kind = &already_done };

void request_predefine(struct engine *engine)
{
    request_already_done.engine = engine;
    request_already_done.handle = handle_create(HANDLE_REQUEST, &request_already_done);
}

void *request_create(struct engine *engine, size_t size, const struct request_kind *kind,
                     void *owner)
{
    struct request *request = alloc_zeroed(1, size);
    request->engine = engine;
    request->kind = kind;
    request->owner = object_retain(owner);
    return request;
}

int request_deallocate(struct request *request)
{
    free(request);
    return MPI_SUCCESS;
}

/* Most requests are pooled sends and receives. Calling that kind's functions by name, and not
 * through `kind`, lets the compiler inline them. */
static bool is_pooled(const struct request *request)
{
    return request->kind == &p2p_request_pooled;
}

static int destroy(struct request *request)
{
    struct object *owner = request->owner;
    int rc = is_pooled(request) ? p2p_request_recycle(request) : request->kind->destroy(request);
    object_release(owner);
    return rc;
}

void request_complete(struct request *request)
{
    ASSERT(!request->done);
    request->done = true;
    if (UNLIKELY(request->parent)) {
        request_release_hold(request->parent);
    } else if (UNLIKELY(request->abandoned)) {
        request->engine->abandoned_sends -= request->must_finish;
        if (request->owner)
            request->owner->abandoned_requests--;
        (void)destroy(request); /* there is nobody to tell */
    }
}

void request_release_hold(struct request *parent)
{
    ASSERT(parent->children > 0);
    if (--parent->children == 0)
        list_append(&parent->engine->ready[parent->runs_callbacks], &parent->in_ready);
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

bool request_advance_ready(struct engine *engine, bool may_run_callbacks)
{
    bool moved = advance_first(&engine->ready[false]);
    return (may_run_callbacks && advance_first(&engine->ready[true])) || moved;
}

MPI_Request request_publish(struct request *request)
{
    if (request == &request_already_done)
        return request->handle;
    request->handle = handle_create(HANDLE_REQUEST, request);
    if (!request->done)
        progress_thread_notify(request->engine);
    return request->handle;
}

int request_outcome(struct request *request, MPI_Status *status)
{
    if (!request->kind->outcome) {
        status_set_empty(status);
        return MPI_SUCCESS;
    }
    int rc = is_pooled(request) ? p2p_request_outcome(request, status)
                                : request->kind->outcome(request, status);
    if (rc != MPI_SUCCESS)
        errhandler_use_owner(request->owner);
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
    request->engine->abandoned_sends += request->must_finish;
    if (request->owner)
        request->owner->abandoned_requests++;
    progress_thread_notify(request->engine);
    return MPI_SUCCESS;
}

void request_discard(void *any)
{
    struct request *request = any;
    handle_destroy(request->handle);
    /* Destroying a generalized request would run the program's free function. */
    bool may_call_back = request->runs_callbacks && !request->persistent;
    if (request->done && !may_call_back && request != &request_already_done)
        (void)destroy(request); /* fails only in a callback */
}

int request_cancel(struct request *request)
{
    return request->kind->cancel ? request->kind->cancel(request) : MPI_SUCCESS;
}
