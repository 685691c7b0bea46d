#include "mpi/p2p/persistent.h"

#include "mpi/core/errhandler.h"
#include "mpi/engine/progress_thread.h"
#include "mpi/p2p/buffered.h"

struct persistent {
    struct p2p_request req;
    int rank, tag;
    enum send_mode mode;
};

static int start(struct request *request)
{
    struct persistent *p = (struct persistent *)request;
    struct comm *comm = (struct comm *)request->owner;
    struct data data = p->req.data;
    if (p->req.is_receive)
        p2p_start_receive(&p->req, data, p->rank, p->tag, comm);
    else if (p->mode == SEND_BUFFERED)
        return p2p_send(data, p->rank, p->tag, comm, SEND_BUFFERED);
    else
        p2p_start_send(&p->req, data, p->rank, p->tag, comm, p->mode == SEND_SYNCHRONOUS);
    return MPI_SUCCESS;
}

static int destroy(struct request *request)
{
    object_release(((struct p2p_request *)request)->data.type);
    return request_deallocate(request);
}

static int create(struct persistent wanted, struct comm *comm, struct request **out)
{
    static const struct request_kind kind = { .start = start,
                                              .outcome = p2p_request_outcome,
                                              .cancel = p2p_request_cancel,
                                              .destroy = destroy };
    int rc = data_check(&wanted.req.data, wanted.req.is_receive ? "receive" : "send");
    if (rc != MPI_SUCCESS)
        return rc;
    struct persistent *p = request_create(comm->engine, sizeof *p, &kind, comm);
    wanted.req.request = p->req.request;
    *p = wanted;
    object_retain(p->req.data.type);
    *out = request_make_persistent(&p->req.request);
    return MPI_SUCCESS;
}

int persistent_send(struct data data, int dest, int tag, struct comm *comm, enum send_mode mode,
                    struct request **out)
{
    return create((struct persistent){ { .data = data }, dest, tag, mode }, comm, out);
}

int persistent_receive(struct data data, int source, int tag, struct comm *comm,
                       struct request **out)
{
    return create((struct persistent){ { .data = data, .is_receive = true }, source, .tag = tag },
                  comm, out);
}

int persistent_start(struct request *request)
{
    int rc = request->inactive ? request->kind->start(request)
                               : error_set(MPI_ERR_REQUEST, "the request is %s",
                                           request->persistent ? "active" : "not persistent");
    if (rc == MPI_SUCCESS)
        request->inactive = false;
    else
        errhandler_use_owner(request->owner);
    progress_thread_notify(request->engine);
    return rc;
}

int persistent_start_all(int count, const MPI_Request handles[])
{
    if (count && !handles)
        return error_set(MPI_ERR_ARG, "requests is a null pointer");
    int rc = MPI_SUCCESS;
    for (int i = 0; i < count && rc == MPI_SUCCESS; i++) {
        struct request *request = handle_find(handles[i], HANDLE_REQUEST);
        rc = request ? persistent_start(request)
                     : object_invalid_handle(handles[i], HANDLE_REQUEST, "a request");
    }
    return rc;
}
