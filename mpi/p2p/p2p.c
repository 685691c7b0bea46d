#include "mpi/p2p/p2p.h"

#include <stdlib.h>

#include "mpi/engine/progress.h"
#include "mpi/p2p/buffered.h"

/* A send and a receive as one request. */
struct sendrecv {
    struct request request;
    struct p2p_request out, in;
    void *copy; /* of what is sent, if the receive replaces it */
};

static void start_send(struct p2p_request *req, struct data data, int dest, int tag,
                       const struct comm *comm, bool synchronous, bool blocks)
{
    if (dest == MPI_PROC_NULL) {
        p2p_request_skip(comm->engine, req, data, false);
        return;
    }
    struct send_args send = protocol_send_args(comm, dest, SUBCONTEXT_P2P, tag, data);
    send.synchronous = synchronous;
    send.blocks = blocks;
    protocol_send(req, &send);
}

void p2p_start_send(struct p2p_request *req, struct data data, int dest, int tag,
                    const struct comm *comm, bool synchronous)
{
    start_send(req, data, dest, tag, comm, synchronous, false);
}

void p2p_start_receive(struct p2p_request *req, struct data data, int source, int tag,
                       const struct comm *comm)
{
    if (source == MPI_PROC_NULL)
        p2p_request_skip(comm->engine, req, data, true);
    else
        protocol_receive(comm->engine, req, data, (struct envelope){ comm->context, source, tag });
}

NOINLINE static int send_buffered(struct data data, int dest, int tag, struct comm *comm)
{
    struct send_args send = protocol_send_args(comm, dest, SUBCONTEXT_P2P, tag, data);
    return buffered_send(comm, &send);
}

/* Returns true if the send has succeeded or failed already, and so needs no request. */
static inline bool sent_at_once(struct data data, int dest, int tag, struct comm *comm,
                                enum send_mode mode, bool blocks, int *rc)
{
    if ((*rc = data_check(&data, "send")) || dest == MPI_PROC_NULL)
        return true;
    if (mode == SEND_BUFFERED) {
        *rc = send_buffered(data, dest, tag, comm);
        return true;
    }
    struct send_args send = protocol_send_args(comm, dest, SUBCONTEXT_P2P, tag, data);
    return mode == SEND_STANDARD &&
           (blocks ? protocol_try_send(&send) : protocol_try_send_in_burst(&send));
}

/* Another thread may free the datatype or the communicator while this one waits, so it holds a
 * reference to each until release_objects. */
static void retain_and_wait(struct p2p_request *req, struct comm *comm)
{
    object_retain(comm);
    object_retain(req->data.type);
    progress_until(&req->request, comm);
}

static void release_objects(struct p2p_request *req, struct comm *comm)
{
    object_release(req->data.type);
    object_release(comm);
}

int p2p_send(struct data data, int dest, int tag, struct comm *comm, enum send_mode mode)
{
    int rc;
    protocol_end_burst(comm->engine);
    if (!sent_at_once(data, dest, tag, comm, mode, true, &rc)) {
        struct p2p_request req;
        start_send(&req, data, dest, tag, comm, mode == SEND_SYNCHRONOUS, true);
        retain_and_wait(&req, comm);
        release_objects(&req, comm);
    }
    return rc;
}

int p2p_isend(struct data data, int dest, int tag, struct comm *comm, enum send_mode mode,
              struct request **out)
{
    int rc;
    *out = &request_already_done;
    if (!sent_at_once(data, dest, tag, comm, mode, false, &rc)) {
        struct p2p_request *req = p2p_request_create(comm->engine, comm, data.type);
        p2p_start_send(req, data, dest, tag, comm, mode == SEND_SYNCHRONOUS);
        *out = &req->request;
    }
    return rc;
}

static int await_receive(struct p2p_request *req, struct comm *comm, MPI_Status *status)
{
    retain_and_wait(req, comm);
    int rc = p2p_request_outcome(&req->request, status);
    release_objects(req, comm);
    return rc;
}

int p2p_recv(struct data data, int source, int tag, struct comm *comm, MPI_Status *status)
{
    int rc = data_check(&data, "receive");
    if (rc != MPI_SUCCESS)
        return rc;
    struct p2p_request req;
    p2p_start_receive(&req, data, source, tag, comm);
    return await_receive(&req, comm, status);
}

int p2p_irecv(struct data data, int source, int tag, struct comm *comm, struct request **out)
{
    int rc = data_check(&data, "receive");
    if (rc != MPI_SUCCESS)
        return rc;
    struct p2p_request *req = p2p_request_create(comm->engine, comm, data.type);
    p2p_start_receive(req, data, source, tag, comm);
    *out = &req->request;
    return MPI_SUCCESS;
}

static int check_both(const struct data *sent, const struct data *received)
{
    int rc = data_check(sent, "send");
    return rc ? rc : data_check(received, "receive");
}

int p2p_sendrecv(struct data sent, int dest, int send_tag, struct data data, int source, int tag,
                 struct comm *comm, MPI_Status *status)
{
    int rc = check_both(&sent, &data);
    if (rc != MPI_SUCCESS)
        return rc;
    struct p2p_request req;
    p2p_start_receive(&req, data, source, tag, comm);
    object_retain(comm); /* the send may wait too */
    object_retain(data.type);
    (void)p2p_send(sent, dest, send_tag, comm, SEND_STANDARD); /* only its check can fail */
    rc = await_receive(&req, comm, status);
    release_objects(&req, comm);
    return rc;
}

static int sendrecv_outcome(struct request *request, MPI_Status *status)
{
    return p2p_request_outcome(&((struct sendrecv *)request)->in.request, status);
}

static int sendrecv_destroy(struct request *request)
{
    struct sendrecv *sendrecv = (struct sendrecv *)request;
    object_release(sendrecv->out.data.type);
    object_release(sendrecv->in.data.type);
    free(sendrecv->copy);
    return request_deallocate(request);
}

static struct request *start_sendrecv(struct data sent, int dest, int send_tag, struct data data,
                                      int source, int tag, struct comm *comm, void *copy)
{
    static const struct request_kind kind = { .outcome = sendrecv_outcome,
                                              .destroy = sendrecv_destroy };
    struct sendrecv *sendrecv = request_create(comm->engine, sizeof *sendrecv, &kind, comm);
    struct request *parent = &sendrecv->request;
    parent->must_finish = true;
    sendrecv->copy = copy;
    object_retain(sent.type);
    object_retain(data.type);
    request_hold(parent);
    p2p_start_receive(&sendrecv->in, data, source, tag, comm);
    request_add_child(parent, &sendrecv->in.request);
    p2p_start_send(&sendrecv->out, sent, dest, send_tag, comm, false);
    request_add_child(parent, &sendrecv->out.request);
    request_release_hold(parent);
    return parent;
}

int p2p_isendrecv(struct data sent, int dest, int send_tag, struct data data, int source, int tag,
                  struct comm *comm, struct request **out)
{
    int rc = check_both(&sent, &data);
    if (rc == MPI_SUCCESS)
        *out = start_sendrecv(sent, dest, send_tag, data, source, tag, comm, NULL);
    return rc;
}

static int copy_for_sending(const struct data *data, void **copy)
{
    int rc = data_check(data, "send");
    if (rc != MPI_SUCCESS)
        return rc;
    if (!(*copy = malloc(data_size(data) + 1)))
        return error_no_memory(data_size(data));
    data_pack(data, 0, *copy, data_size(data));
    return MPI_SUCCESS;
}

int p2p_isendrecv_replace(struct data data, int dest, int send_tag, int source, int tag,
                          struct comm *comm, struct request **out)
{
    void *copy = NULL;
    int rc = copy_for_sending(&data, &copy);
    if (copy)
        *out = start_sendrecv(data_of_bytes(copy, data_size(&data)), dest, send_tag, data, source,
                              tag, comm, copy);
    return rc;
}

int p2p_sendrecv_replace(struct data data, int dest, int send_tag, int source, int tag,
                         struct comm *comm, MPI_Status *status)
{
    struct request *request = NULL;
    int rc = p2p_isendrecv_replace(data, dest, send_tag, source, tag, comm, &request);
    return request ? p2p_finish(request, status) : rc;
}

int p2p_finish(struct request *request, MPI_Status *status)
{
    progress_until(request, request->owner);
    int rc = request_outcome(request, status);
    (void)request_free(request); /* it has no callback to fail */
    return rc;
}
