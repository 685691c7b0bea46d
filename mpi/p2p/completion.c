#include "mpi/p2p/completion.h"

#include "mpi/core/abi_values.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/runtime.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/protocol.h"
#include "mpi/engine/status.h"
#include "mpi/p2p/partitioned.h"

enum { NONE_DONE = -1, NEVER_DONE = -2 };

/* That many requests take about 12 MiB. */
enum { MOST_ABANDONED_SENDS = 32768, STALL_MS = 1000 };

/* Returns NULL if it is null or inactive. */
static struct request *active(MPI_Request handle)
{
    struct request *request = handle_find(handle, HANDLE_REQUEST);
    return request && !request->inactive ? request : NULL;
}

static bool is_already_done(MPI_Request handle)
{
    return handle_is_same(request_already_done.handle, handle);
}

/* Checks the handles, and gives the index of the last request that may not be done, or -1. It also
 * ends any burst: the requests may all be done, so that this call never polls, while the transport
 * still holds their frames back. */
static int begin_call(int count, const MPI_Request handles[], int *last_pending)
{
    protocol_end_burst(runtime_engine);
    if (count && !handles)
        return error_set(MPI_ERR_ARG, "requests is a null pointer");
    *last_pending = -1;
    for (int i = 0; i < count; i++) {
        if (is_already_done(handles[i]) || handles[i] == MPI_REQUEST_NULL)
            continue;
        if (!handle_find(handles[i], HANDLE_REQUEST))
            return object_invalid_handle(handles[i], HANDLE_REQUEST, "a request");
        *last_pending = i;
    }
    return MPI_SUCCESS;
}

/* With `is_direct`, statuses are in a front's ABI, as abi_values describes. The two most common are
 * written here, and the front converts any other. A count of 32 bits is the same in each ABI. */
static void set_direct(MPI_Status *status, int source, int tag, uint32_t bytes)
{
    memset((char *)status + abi_values.status_cancelled, 0, sizeof(int));
    memcpy((char *)status + abi_values.status_bytes, &(uint64_t){ bytes }, sizeof(uint64_t));
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
}

static void report_empty(MPI_Status *status, bool is_direct)
{
    if (is_direct && status != MPI_STATUS_IGNORE)
        set_direct(status, abi_values.any_source, abi_values.any_tag, 0);
    else
        status_set_empty(status);
}

static int report_outcome(struct request *request, MPI_Status *status, bool is_direct)
{
    if (!is_direct || status == MPI_STATUS_IGNORE)
        return request_outcome(request, status);
    const struct p2p_request *req = (struct p2p_request *)request;
    if (UNLIKELY(request->kind != &p2p_request_pooled || !req->is_receive || request->cancelled ||
                 req->match.envelope.source < 0 || req->length > data_size(&req->data) ||
                 req->length > UINT32_MAX)) {
        MPI_Status own = { .MPI_SOURCE = ABI_UNSET, .MPI_ERROR = ABI_UNSET };
        int rc = request_outcome(request, &own);
        abi_values.store_status(status, &own);
        return rc;
    }
    set_direct(status, req->match.envelope.source, req->match.envelope.tag, (uint32_t)req->length);
    return MPI_SUCCESS;
}

/* Reports a request that is done, and frees it or makes it inactive. A handle that is absent, null
 * or inactive gives an empty status. */
static int complete_one(enum completion how, const MPI_Request *handle, MPI_Status *status,
                        bool is_direct)
{
    if (handle && is_already_done(*handle)) { /* as most short sends are */
        report_empty(status, is_direct);
        if (how != COMPLETION_PEEK)
            *(MPI_Request *)handle = MPI_REQUEST_NULL;
        return MPI_SUCCESS;
    }
    struct request *request = handle ? active(*handle) : NULL;
    if (!request) {
        report_empty(status, is_direct);
        if (status != MPI_STATUS_IGNORE)
            status->MPI_ERROR = MPI_SUCCESS;
        return MPI_SUCCESS;
    }
    int rc = report_outcome(request, status, is_direct);
    if (how == COMPLETION_PEEK)
        return rc;
    if (request->persistent) {
        request->inactive = true;
        return rc;
    }
    *(MPI_Request *)handle = MPI_REQUEST_NULL; /* it is constant only for COMPLETION_PEEK */
    int freed = request_free(request);
    return rc ? rc : freed;
}

static MPI_Status *status_at(MPI_Status statuses[], int index, bool is_direct)
{
    return is_direct ? (MPI_Status *)((char *)statuses + index * abi_values.next_status)
                     : &statuses[index];
}

/* Takes the first `count` handles, or those at `indices`. */
static int complete_many(enum completion how, int count, const MPI_Request handles[],
                         const int indices[], MPI_Status statuses[], bool is_direct)
{
    int result = MPI_SUCCESS;
    for (int i = 0; i < count; i++) {
        MPI_Status *status =
            statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : status_at(statuses, i, is_direct);
        int rc = complete_one(how, &handles[indices ? indices[i] : i], status, is_direct);
        /* The error fields are written only if the call fails, and then all of them are. */
        if (rc != MPI_SUCCESS && result == MPI_SUCCESS) {
            result = MPI_ERR_IN_STATUS;
            for (int earlier = 0; status != MPI_STATUS_IGNORE && earlier < i; earlier++)
                status_at(statuses, earlier, is_direct)->MPI_ERROR = MPI_SUCCESS;
        }
        if (result != MPI_SUCCESS && status != MPI_STATUS_IGNORE)
            status->MPI_ERROR = is_direct ? abi_values.code_for_callback(rc) : rc;
    }
    return result;
}

/* Returns an index, NONE_DONE, or MPI_UNDEFINED if none is active. */
static int first_done(int count, const MPI_Request handles[])
{
    int result = MPI_UNDEFINED;
    for (int i = 0; i < count; i++) {
        const struct request *request = active(handles[i]);
        if (request && request->done)
            return i;
        if (request)
            result = NONE_DONE;
    }
    return result;
}

/* For a wait that has lasted. If it can never end, this records why. */
COLD static bool is_stuck(const struct wait_state *wait)
{
    struct request *stuck = NULL, *request;
    for (int i = 0; i < wait->count; i++)
        if ((request = active(wait->handles[i])) && partitioned_check_wait(request) != MPI_SUCCESS)
            stuck = request;
        else if (request && !wait->needs_all)
            return false;
    errhandler_use_owner(stuck ? stuck->owner : NULL);
    return stuck;
}

/* Returns what first_done does, or NEVER_DONE. */
static int await_first(enum completion how, int count, const MPI_Request handles[])
{
    int found;
    for (struct progress_waiter waiter = { .state = { .handles = handles, .count = count } };
         (found = first_done(count, handles)) == NONE_DONE && how == COMPLETION_WAIT;
         progress_wait(runtime_engine, &waiter))
        if (wait_state_take_check(&waiter.state) && is_stuck(&waiter.state))
            return NEVER_DONE;
    if (found != NONE_DONE)
        return found;
    progress_test(runtime_engine);
    return first_done(count, handles);
}

int completion_any(enum completion how, int count, const MPI_Request handles[], int *index,
                   int *flag, MPI_Status *status)
{
    int rc = begin_call(count, handles, &(int){ 0 });
    if (rc != MPI_SUCCESS)
        return rc;
    int found = await_first(how, count, handles);
    if (found == NEVER_DONE)
        return MPI_ERR_REQUEST;
    if (flag)
        *flag = found != NONE_DONE;
    if (index)
        *index = found == NONE_DONE ? MPI_UNDEFINED : found;
    if (found == NONE_DONE)
        return MPI_SUCCESS;
    return complete_one(how, found == MPI_UNDEFINED ? NULL : &handles[found], status, false);
}

int completion_some(enum completion how, int count, const MPI_Request handles[], int *done,
                    int indices[], MPI_Status statuses[])
{
    int rc = begin_call(count, handles, &(int){ 0 });
    if (rc != MPI_SUCCESS)
        return rc;
    if (count && !indices)
        return error_set(MPI_ERR_ARG, "indices is a null pointer");
    progress_catch_up(
        runtime_engine); /* so that one busy peer's requests are not the only ones ever done */
    int found = await_first(how, count, handles);
    if (found == NEVER_DONE)
        return MPI_ERR_REQUEST;
    *done = found == MPI_UNDEFINED ? MPI_UNDEFINED : 0;
    for (int i = 0; i < count; i++) {
        const struct request *request = active(handles[i]);
        if (request && request->done)
            indices[(*done)++] = i;
    }
    return complete_many(how, *done, handles, indices, statuses, false);
}

int completion_all(enum completion how, int count, const MPI_Request handles[], int *flag,
                   MPI_Status statuses[], bool is_direct)
{
    int last_pending, rc = begin_call(count, handles, &last_pending);
    if (rc != MPI_SUCCESS)
        return rc;
    bool all_done = true, has_tested = false;
    for (int i = 0; i <= last_pending && all_done; i++) {
        const struct request *request = active(handles[i]);
        if (!request || request->done)
            continue;
        for (struct progress_waiter waiter = { .state = { .handles = &handles[i],
                                                          count - i,
                                                          true } };
             how == COMPLETION_WAIT && !request->done; progress_wait(runtime_engine, &waiter))
            if (wait_state_take_check(&waiter.state) && is_stuck(&waiter.state))
                return MPI_ERR_REQUEST;
        if (!request->done && !has_tested)
            progress_test(runtime_engine);
        has_tested = true;
        all_done = request->done;
    }
    if (flag)
        *flag = all_done;
    return all_done ? complete_many(how, count, handles, NULL, statuses, is_direct) : MPI_SUCCESS;
}

/* The receivers may be waiting for something that this process has yet to do. So if no send
 * completes for a while, the limit is raised. */
COLD static void await_abandoned_sends(struct engine *engine)
{
    int64_t stalls_at = now_ns() + STALL_MS * NS_PER_MS;
    while (engine->abandoned_sends > MOST_ABANDONED_SENDS + engine->extra_abandoned_sends) {
        int64_t left = stalls_at - now_ns();
        if (left <= 0)
            engine->extra_abandoned_sends = engine->abandoned_sends;
        else if (!progress_poll(engine))
            progress_sleep(engine, -1, (int)(left / NS_PER_MS + 1));
    }
}

int completion_free(struct request *request)
{
    struct engine *engine = request->engine;
    int rc = partitioned_check_inactive(request);
    rc = rc ? rc : request_free(request);
    if (engine->abandoned_sends > MOST_ABANDONED_SENDS)
        await_abandoned_sends(engine);
    else
        engine->extra_abandoned_sends = 0;
    return rc;
}
