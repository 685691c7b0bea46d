#include "mpi/p2p/partitioned.h"

#include <limits.h>
#include <string.h>

#include "mpi/core/errhandler.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/progress_thread.h"
#include "mpi/engine/status.h"
#include "mpi/p2p/buffered.h"

/* Partitioned requests match in the order in which they were created, but may be started in any
 * other. So when a receive is created, it sends its sender a setup message under the program's tag.
 * That holds a negative tag which is unique to the pair, and the data always travels under it.
 *
 * A send's children are its partitions that are not ready yet, and the setup message. When none is
 * left, `advance` sends the data. */
struct partitioned {
    struct request request;
    struct p2p_request setup, req;
    struct data data;
    bool is_receive;
    enum { AWAITING_PARTITIONS, TRANSFERRING, FREED } phase;
    int rank, tag, data_tag;
    int partitions;
    bool is_ready[];
};

static struct comm *comm_of(const struct partitioned *p)
{
    return (struct comm *)p->request.owner;
}

static void advance(struct request *request)
{
    struct partitioned *p = (struct partitioned *)request;
    if (p->phase == FREED) {
        object_release(request->owner);
        request_deallocate(request);
        return;
    }
    if (p->phase == TRANSFERRING) {
        request_complete(request);
        return;
    }
    p->phase = TRANSFERRING;
    if (p->rank == MPI_PROC_NULL) {
        p2p_request_skip(p->request.engine, &p->req, p->data, p->is_receive);
    } else if (p->is_receive) {
        protocol_receive(p->request.engine, &p->req, p->data,
                         (struct envelope){ comm_of(p)->context | SUBCONTEXT_PARTITIONED, p->rank,
                                            p->data_tag });
    } else {
        struct send_args send =
            protocol_send_args(comm_of(p), p->rank, SUBCONTEXT_PARTITIONED, p->data_tag, p->data);
        protocol_send(&p->req, &send);
    }
    request_add_child(request, &p->req.request);
    if (p->req.request.done)
        request_complete(request);
}

static int start(struct request *request)
{
    struct partitioned *p = (struct partitioned *)request;
    request_begin(request);
    p->phase = AWAITING_PARTITIONS;
    memset(p->is_ready, 0, (size_t)p->partitions);
    if (!p->is_receive) {
        request->children += p->partitions;
        request_add_child(request, &p->setup.request);
    }
    if (request->children == 0)
        advance(request);
    return MPI_SUCCESS;
}

static int outcome(struct request *request, MPI_Status *status)
{
    struct partitioned *p = (struct partitioned *)request;
    int rc = p2p_request_outcome(&p->req.request, status);
    if (p->is_receive && p->rank != MPI_PROC_NULL && status != MPI_STATUS_IGNORE)
        status->MPI_TAG = p->tag;
    return rc;
}

static int destroy(struct request *request)
{
    struct partitioned *p = (struct partitioned *)request;
    object_release(p->data.type);
    if (p->is_receive || p->setup.request.done)
        return request_deallocate(request);
    /* The setup message must still be received, or the next request with this tag would get it. */
    p->phase = FREED;
    object_retain(request->owner);
    request_add_child(request, &p->setup.request);
    return MPI_SUCCESS;
}

static const struct request_kind kind = {
    .start = start,
    .advance = advance,
    .outcome = outcome,
    .cancel = partitioned_check_inactive,
    .destroy = destroy,
};

int partitioned_check_inactive(struct request *request)
{
    if (request->kind != &kind || request->inactive)
        return MPI_SUCCESS;
    errhandler_use_owner(request->owner);
    return error_set(MPI_ERR_REQUEST, "the request is partitioned, and is still active");
}

int partitioned_check_wait(struct request *request)
{
    const struct partitioned *p = (struct partitioned *)request;
    if (request->kind != &kind || p->is_receive)
        return MPI_SUCCESS;
    const bool *unready = memchr(p->is_ready, false, (size_t)p->partitions);
    if (!unready || wait_state_other_threads_may_call(request->engine))
        return MPI_SUCCESS;
    return error_set(MPI_ERR_REQUEST,
                     "partition %td of the send is not ready, and no other thread can call "
                     "MPI_Pready",
                     unready - p->is_ready);
}

static void exchange_setup(struct partitioned *p)
{
    static unsigned pairs;
    struct data data_tag = data_of_bytes(&p->data_tag, sizeof p->data_tag);
    if (p->rank == MPI_PROC_NULL) {
        p2p_request_skip(p->request.engine, &p->setup, data_tag, true);
    } else if (p->is_receive) {
        p->data_tag = -1 - (int)(pairs++ & INT_MAX);
        struct send_args send =
            protocol_send_args(comm_of(p), p->rank, SUBCONTEXT_PARTITIONED, p->tag, data_tag);
        buffered_send_own(&send);
    } else {
        protocol_receive(
            p->request.engine, &p->setup, data_tag,
            (struct envelope){ comm_of(p)->context | SUBCONTEXT_PARTITIONED, p->rank, p->tag });
    }
}

int partitioned_create(struct data data, int partitions, int rank, int tag, struct comm *comm,
                       bool is_receive, struct request **out)
{
    if (partitions < 0)
        return error_set(MPI_ERR_ARG, "partitions is negative (%d)", partitions);
    if (data.count >= 0 && !data.type->is_section &&
        __builtin_mul_overflow(data.count, partitions, &data.count))
        return error_set(MPI_ERR_COUNT, "the buffer is larger than the address space");
    int rc = data_check(&data, is_receive ? "receive" : "send");
    if (rc != MPI_SUCCESS)
        return rc;
    struct partitioned *p =
        request_create(comm->engine, sizeof *p + (size_t)partitions, &kind, comm);
    object_retain(data.type);
    p->data = data;
    p->is_receive = is_receive;
    p->rank = rank;
    p->tag = tag;
    p->partitions = partitions;
    exchange_setup(p);
    *out = request_make_persistent(&p->request);
    return MPI_SUCCESS;
}

static int check(struct request *request, bool is_receive, int partition)
{
    const struct partitioned *p = (struct partitioned *)request;
    if (request->kind != &kind || p->is_receive != is_receive)
        return error_set(MPI_ERR_REQUEST, "the request is not a partitioned %s",
                         is_receive ? "receive" : "send");
    if (partition < 0 || partition >= p->partitions)
        return error_set(MPI_ERR_ARG, "there is no partition %d of %d", partition, p->partitions);
    if (!is_receive && (request->inactive || p->is_ready[partition]))
        return error_set(MPI_ERR_REQUEST, "partition %d is not active", partition);
    return MPI_SUCCESS;
}

static int mark_ready(int partition, struct request *request)
{
    int rc = check(request, false, partition);
    if (rc != MPI_SUCCESS)
        return rc;
    ((struct partitioned *)request)->is_ready[partition] = true;
    if (request->children == 2 && !((struct partitioned *)request)->setup.request.done)
        progress_test(request->engine); /* for the setup message, so the data can go now */
    progress_thread_notify(request->engine);
    if (--request->children == 0)
        advance(request);
    return MPI_SUCCESS;
}

int partitioned_ready_range(int first, int last, struct request *request)
{
    int rc = first > last ? error_set(MPI_ERR_ARG, "the range %d to %d is empty", first, last)
                          : check(request, false, last);
    for (int partition = first; partition <= last && rc == MPI_SUCCESS; partition++)
        rc = mark_ready(partition, request);
    return rc;
}

int partitioned_ready_list(int count, const int partitions[], struct request *request)
{
    int rc = count && !partitions ? error_set(MPI_ERR_ARG, "the list is a null pointer") : 0;
    for (int i = 0; i < count && rc == MPI_SUCCESS; i++)
        rc = mark_ready(partitions[i], request);
    return rc;
}

int partitioned_arrived(struct request *request, int partition, int *flag)
{
    int rc = request ? check(request, true, partition) : MPI_SUCCESS;
    if (rc == MPI_SUCCESS && request && !request->done)
        progress_test(request->engine);
    *flag = !request || request->done;
    return rc;
}
