#include "mpi/p2p/request.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/p2p/status.h"

struct request request_already_sent = { .done = true };

static struct request *pool;
static size_t abandoned_sends;

void requests_open(void)
{
    request_already_sent.handle = handle_create(HANDLE_REQUEST, &request_already_sent);
}

static void recycle(struct request *request)
{
    comm_release(request->comm);
    datatype_release(request->data.type);
    request->next_free = pool;
    pool = request;
}

static void recycle_object(void *request)
{
    recycle(request);
}

void requests_close(void)
{
    handle_destroy(request_already_sent.handle);
    handles_release_all(HANDLE_REQUEST, recycle_object);
    while (pool) {
        struct request *next = pool->next_free;
        free(pool);
        pool = next;
    }
}

struct request *request_create(struct comm *comm, struct datatype *type)
{
    struct request *request = pool;
    if (request)
        pool = request->next_free;
    else
        request = alloc_zeroed(1, sizeof *request);
    comm->references++;
    request->comm = comm;
    request->data.type = datatype_retain(type);
    request->handle = handle_create(HANDLE_REQUEST, request);
    return request;
}

void request_complete(struct request *request)
{
    request->done = true;
    if (UNLIKELY(request->abandoned)) {
        abandoned_sends -= !request->is_receive;
        recycle(request);
    }
}

int request_outcome(const struct request *request, MPI_Status *status)
{
    if (!request->is_receive) {
        status_set_empty(status);
        return MPI_SUCCESS;
    }
    const struct envelope *got = &request->match.envelope;
    size_t room = data_size(&request->data);
    status_set(status, got->source, got->tag, min_size(request->length, room));
    if (request->length <= room)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_TRUNCATE, "rank %d sent %zu bytes, but the receive has room for %zu",
                     got->source, request->length, room);
}

int request_free(struct request *request)
{
    if (request == &request_already_sent)
        return MPI_SUCCESS;
    handle_destroy(request->handle);
    if (request->done) {
        recycle(request);
    } else {
        request->abandoned = true;
        abandoned_sends += !request->is_receive;
    }
    return MPI_SUCCESS;
}

bool requests_have_abandoned_sends(void)
{
    return abandoned_sends > 0;
}
