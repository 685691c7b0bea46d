#include "mpi/p2p/wait.h"

#include "mpi/core/runtime.h"
#include "mpi/p2p/progress.h"
#include "mpi/p2p/request.h"
#include "mpi/p2p/status.h"

enum { NONE_DONE = -1 };

/* Returns NULL for MPI_REQUEST_NULL. */
static struct request *request_of(MPI_Request handle)
{
    return handle_find(handle, HANDLE_REQUEST);
}

static int check_handles(int count, const MPI_Request handles[])
{
    if (count && !handles)
        return error_set(MPI_ERR_ARG, "requests is a null pointer");
    for (int i = 0; i < count; i++) {
        if (handles[i] == MPI_REQUEST_NULL || request_of(handles[i]))
            continue;
        int rc = runtime_check();
        return rc ? rc
                  : error_set(MPI_ERR_REQUEST, "request %d is not valid, or has been freed", i);
    }
    return MPI_SUCCESS;
}

/* Ends a request that is done or null. */
static int retire(MPI_Request *handle, MPI_Status *status)
{
    struct request *request = handle ? request_of(*handle) : NULL;
    if (!request) {
        status_set_empty(status);
        if (status != MPI_STATUS_IGNORE)
            status->MPI_ERROR = MPI_SUCCESS;
        return MPI_SUCCESS;
    }
    int rc = request_outcome(request, status);
    if (rc != MPI_SUCCESS)
        error_blame(request->comm->errhandler);
    request_free(request);
    *handle = MPI_REQUEST_NULL;
    return rc;
}

static int retire_all(int count, MPI_Request handles[], MPI_Status statuses[])
{
    int result = MPI_SUCCESS;
    for (int i = 0; i < count; i++) {
        MPI_Status *status = statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[i];
        int rc = retire(&handles[i], status);
        /* The error fields are written only if the call fails, and then all of them are. */
        if (rc != MPI_SUCCESS && result == MPI_SUCCESS) {
            result = MPI_ERR_IN_STATUS;
            for (int earlier = 0; status != MPI_STATUS_IGNORE && earlier < i; earlier++)
                statuses[earlier].MPI_ERROR = MPI_SUCCESS;
        }
        if (result != MPI_SUCCESS && status != MPI_STATUS_IGNORE)
            status->MPI_ERROR = rc;
    }
    return result;
}

/* Returns an index, NONE_DONE, or MPI_UNDEFINED if every handle is null. */
static int first_done(int count, const MPI_Request handles[])
{
    int result = MPI_UNDEFINED;
    for (int i = 0; i < count; i++) {
        const struct request *request = request_of(handles[i]);
        if (request && request->done)
            return i;
        if (request)
            result = NONE_DONE;
    }
    return result;
}

static bool all_done(int count, const MPI_Request handles[])
{
    for (int i = 0; i < count; i++) {
        const struct request *request = request_of(handles[i]);
        if (request && !request->done)
            return false;
    }
    return true;
}

int wait_any(int count, MPI_Request handles[], int *index, MPI_Status *status)
{
    int rc = check_handles(count, handles);
    if (rc != MPI_SUCCESS)
        return rc;
    for (struct idling idling = { 0 }; (*index = first_done(count, handles)) == NONE_DONE;)
        progress_wait(&idling);
    return retire(*index == MPI_UNDEFINED ? NULL : &handles[*index], status);
}

int test_any(int count, MPI_Request handles[], int *index, int *flag, MPI_Status *status)
{
    int rc = check_handles(count, handles);
    if (rc != MPI_SUCCESS)
        return rc;
    if (first_done(count, handles) == NONE_DONE)
        progress_test();
    int found = first_done(count, handles);
    *flag = found != NONE_DONE;
    *index = *flag ? found : MPI_UNDEFINED;
    return *flag ? retire(found == MPI_UNDEFINED ? NULL : &handles[found], status) : MPI_SUCCESS;
}

int wait_one(MPI_Request *handle, MPI_Status *status)
{
    int index;
    return wait_any(1, handle, &index, status);
}

int test_one(MPI_Request *handle, int *flag, MPI_Status *status)
{
    int index;
    return test_any(1, handle, &index, flag, status);
}

int wait_all(int count, MPI_Request handles[], MPI_Status statuses[])
{
    int rc = check_handles(count, handles);
    if (rc != MPI_SUCCESS)
        return rc;
    for (int i = 0; i < count; i++) {
        const struct request *request = request_of(handles[i]);
        if (request)
            progress_until(&request->done);
    }
    return retire_all(count, handles, statuses);
}

int test_all(int count, MPI_Request handles[], int *flag, MPI_Status statuses[])
{
    int rc = check_handles(count, handles);
    if (rc != MPI_SUCCESS)
        return rc;
    if (!all_done(count, handles))
        progress_test();
    *flag = all_done(count, handles);
    return *flag ? retire_all(count, handles, statuses) : MPI_SUCCESS;
}
