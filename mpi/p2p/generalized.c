#include "mpi/p2p/generalized.h"

#include "mpi/core/lock.h"
#include "mpi/core/runtime.h"
#include "mpi/engine/engine.h"
#include "mpi/engine/status.h"

struct generalized {
    struct request request;
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *free_state;
    MPI_Grequest_cancel_function *cancel;
    void *state;
    struct list_node in_incomplete;
};

/* The program may call MPI_Request_free first, and then complete the request through a copy of its
 * handle, which the table of handles no longer knows. So we keep a list to search. */
static struct list incomplete;

static int outcome(struct request *request, MPI_Status *status)
{
    const struct generalized *g = (struct generalized *)request;
    MPI_Status ignored = { 0 };
    if (status == MPI_STATUS_IGNORE)
        status = &ignored;
    status_set_empty(status);
    lock_leave();
    int rc = g->query ? g->query(g->state, status) : MPI_SUCCESS;
    lock_enter();
    return error_from_callback(rc, "query");
}

static int cancel_generalized(struct request *request)
{
    const struct generalized *g = (struct generalized *)request;
    bool done = request->done;
    lock_leave();
    int rc = g->cancel ? g->cancel(g->state, done) : MPI_SUCCESS;
    lock_enter();
    return error_from_callback(rc, "cancel");
}

static int destroy(struct request *request)
{
    const struct generalized *g = (struct generalized *)request;
    lock_leave();
    int rc = g->free_state ? g->free_state(g->state) : MPI_SUCCESS;
    lock_enter();
    request_deallocate(request);
    return error_from_callback(rc, "free");
}

static const struct request_kind kind = { .outcome = outcome,
                                          .cancel = cancel_generalized,
                                          .destroy = destroy };

int generalized_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *free_state,
                      MPI_Grequest_cancel_function *cancel, void *state, struct request **out)
{
    struct generalized *g = request_create(runtime_engine, sizeof *g, &kind, NULL);
    *g = (struct generalized){ g->request, query, free_state, cancel, .state = state };
    g->request.runs_callbacks = true;
    list_append(&incomplete, &g->in_incomplete);
    runtime_engine->work_in_flight++;
    *out = &g->request;
    return MPI_SUCCESS;
}

int generalized_complete(MPI_Request handle)
{
    struct request *request = handle_find(handle, HANDLE_REQUEST);
    for (struct list_node *node = incomplete.first; node && !request; node = node->next)
        if (handle_is_same(CONTAINER_OF(node, struct generalized, in_incomplete)->request.handle,
                           handle))
            request = &CONTAINER_OF(node, struct generalized, in_incomplete)->request;
    if (!request || request->kind != &kind || request->done)
        return error_set(MPI_ERR_REQUEST, "it is not an incomplete generalized request");
    list_remove(&incomplete, &((struct generalized *)request)->in_incomplete);
    runtime_engine->work_in_flight--;
    request->done = true;
    return request->abandoned ? destroy(request) : MPI_SUCCESS;
}
