#include "mpi/coll/coll.h"

#include <limits.h>
#include <stdlib.h>

#include "mpi/p2p/progress.h"
#include "mpi/p2p/protocol.h"

void coll_begin(struct coll *c, struct comm *comm, int root)
{
    c->comm = comm;
    c->rank = comm->rank;
    c->size = comm->size;
    c->root = root;
    c->error = MPI_SUCCESS;
    c->incoming_from = -1;
    c->pending = 0;
    c->heap = NULL;
}

void *coll_scratch(struct coll *c, size_t size)
{
    if (size <= sizeof c->small_scratch)
        return c->small_scratch;
    if (!(c->heap = malloc(size)))
        c->error = error_set(MPI_ERR_NO_MEM, "no memory for %zu bytes of working space", size);
    return c->heap;
}

void coll_send(struct coll *c, struct data data, int to)
{
    struct send send = send_to(c->comm, to, CONTEXT_COLLECTIVE, c->tag, data);
    if (!protocol_try_send(&send))
        protocol_send(&c->slots[c->pending++], &send);
}

void coll_receive(struct coll *c, struct data data, int from)
{
    struct envelope wanted = { c->comm->context | CONTEXT_COLLECTIVE, from, c->tag };
    protocol_receive(&c->slots[c->pending++], data, wanted);
}

void coll_copy(struct coll *c, struct data into, struct data from)
{
    data_copy(&into, &from);
    if (data_size(&from) > data_size(&into))
        c->error = error_set(MPI_ERR_TRUNCATE, "this rank sends %zu bytes, but has room for %zu",
                             data_size(&from), data_size(&into));
}

static void finish_round(struct coll *c)
{
    for (int i = 0; i < c->pending; i++) {
        progress_until(&c->slots[i].done);
        if (c->error == MPI_SUCCESS)
            c->error = request_outcome(&c->slots[i], MPI_STATUS_IGNORE);
    }
    c->pending = 0;
}

int coll_run(struct coll *c, coll_algorithm *algorithm)
{
    if (c->error == MPI_SUCCESS) {
        c->tag = (int)(c->comm->collectives++ & INT_MAX);
        /* An error on the way does not stop it, since other ranks depend on this one. */
        for (int round = 0; algorithm(c, round); round++)
            finish_round(c);
    }
    free(c->heap);
    return c->error;
}
