#include "mpi/p2p/p2p.h"

#include "mpi/p2p/progress.h"
#include "mpi/p2p/protocol.h"
#include "mpi/p2p/status.h"

static inline int send_and_wait(struct data data, int dest, int tag, struct comm *comm,
                                bool synchronous)
{
    int rc = data_check(&data, "send");
    if (rc != MPI_SUCCESS || dest == MPI_PROC_NULL)
        return rc;
    struct send send = send_to(comm, dest, 0, tag, data);
    send.synchronous = synchronous;
    if (!protocol_try_send(&send)) {
        struct request request;
        protocol_send(&request, &send);
        progress_until(&request.done);
    }
    return MPI_SUCCESS;
}

static inline int start_send(struct data data, int dest, int tag, struct comm *comm,
                             bool synchronous, struct request **out)
{
    int rc = data_check(&data, "send");
    *out = &request_already_sent;
    if (rc != MPI_SUCCESS || dest == MPI_PROC_NULL)
        return rc;
    struct send send = send_to(comm, dest, 0, tag, data);
    send.synchronous = synchronous;
    if (!protocol_try_send(&send)) {
        *out = request_create(comm, data.type);
        protocol_send(*out, &send);
    }
    return MPI_SUCCESS;
}

int p2p_send(const void *buffer, MPI_Count count, struct datatype *type, int dest, int tag,
             struct comm *comm)
{
    return send_and_wait(data_of(buffer, count, type), dest, tag, comm, false);
}

int p2p_ssend(const void *buffer, MPI_Count count, struct datatype *type, int dest, int tag,
              struct comm *comm)
{
    return send_and_wait(data_of(buffer, count, type), dest, tag, comm, true);
}

int p2p_isend(const void *buffer, MPI_Count count, struct datatype *type, int dest, int tag,
              struct comm *comm, struct request **out)
{
    return start_send(data_of(buffer, count, type), dest, tag, comm, false, out);
}

int p2p_issend(const void *buffer, MPI_Count count, struct datatype *type, int dest, int tag,
               struct comm *comm, struct request **out)
{
    return start_send(data_of(buffer, count, type), dest, tag, comm, true, out);
}

static void start_receive(struct request *request, struct data data, int source, int tag,
                          const struct comm *comm)
{
    if (source != MPI_PROC_NULL) {
        protocol_receive(request, data, (struct envelope){ comm->context, source, tag });
        return;
    }
    request_begin(request, data, (struct envelope){ .source = source, .tag = MPI_ANY_TAG }, true);
    request->length = 0;
    request_complete(request);
}

int p2p_recv(void *buffer, MPI_Count count, struct datatype *type, int source, int tag,
             struct comm *comm, MPI_Status *status)
{
    struct data data = data_of(buffer, count, type);
    int rc = data_check(&data, "receive");
    if (rc != MPI_SUCCESS)
        return rc;
    struct request request;
    start_receive(&request, data, source, tag, comm);
    progress_until(&request.done);
    return request_outcome(&request, status);
}

int p2p_irecv(void *buffer, MPI_Count count, struct datatype *type, int source, int tag,
              struct comm *comm, struct request **out)
{
    struct data data = data_of(buffer, count, type);
    int rc = data_check(&data, "receive");
    if (rc != MPI_SUCCESS)
        return rc;
    *out = request_create(comm, type);
    start_receive(*out, data, source, tag, comm);
    return MPI_SUCCESS;
}

int p2p_sendrecv(const void *send_buffer, MPI_Count send_count, struct datatype *send_type,
                 int dest, int send_tag, void *buffer, MPI_Count count, struct datatype *type,
                 int source, int tag, struct comm *comm, MPI_Status *status)
{
    struct data sent = data_of(send_buffer, send_count, send_type);
    struct data data = data_of(buffer, count, type);
    int rc;
    if ((rc = data_check(&sent, "send")) || (rc = data_check(&data, "receive")))
        return rc;
    struct request request;
    start_receive(&request, data, source, tag, comm);
    (void)send_and_wait(sent, dest, send_tag, comm, false); /* only its check can fail */
    progress_until(&request.done);
    return request_outcome(&request, status);
}

static bool look(int source, int tag, const struct comm *comm, struct list_node **seen,
                 MPI_Status *status)
{
    if (source == MPI_PROC_NULL) {
        status_set(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
        return true;
    }
    const struct arrival *arrival =
        match_find_arrival(&(struct envelope){ comm->context, source, tag }, seen);
    if (arrival)
        status_set(status, arrival->envelope.source, arrival->envelope.tag, arrival->length);
    return arrival;
}

int p2p_probe(int source, int tag, struct comm *comm, MPI_Status *status)
{
    struct list_node *seen = NULL;
    for (struct idling idling = { 0 }; !look(source, tag, comm, &seen, status);)
        progress_wait(&idling);
    return MPI_SUCCESS;
}

int p2p_iprobe(int source, int tag, struct comm *comm, int *found, MPI_Status *status)
{
    struct list_node *seen = NULL;
    if (!look(source, tag, comm, &seen, MPI_STATUS_IGNORE))
        progress_test();
    *found = look(source, tag, comm, &seen, status);
    return MPI_SUCCESS;
}
