/* distribute.c - the collectives that move a part for each rank: gather, scatter, allgather and
 * alltoall. */
#include "mpi/coll/coll.h"
#include "mpi/coll/collectives.h"

/* The ranks that a round deals with, as distances from this one. Returns false past the last. */
static bool window(const struct coll *c, int round, int width, int *first, int *end)
{
    *first = 1 + round * width;
    *end = c->size - *first < width ? c->size : *first + width;
    return *first < c->size;
}

/* Where a buffer was MPI_IN_PLACE, its data is by now that same part, and no copy is made. */
static bool gather_linear(struct coll *c, int round)
{
    if (c->rank != c->root) {
        if (round == 0)
            coll_send(c, c->send, c->root);
        return round == 0;
    }
    if (round == 0)
        coll_copy(c, coll_parts(&c->receive, c->rank, 1), c->send);
    int distance, end;
    bool more = window(c, round, COLL_SLOTS, &distance, &end);
    for (; distance < end; distance++)
        coll_receive(c, coll_parts(&c->receive, coll_rank_at(c, distance), 1),
                     coll_rank_at(c, distance));
    return more;
}

static bool scatter_linear(struct coll *c, int round)
{
    if (c->rank != c->root) {
        if (round == 0)
            coll_receive(c, c->receive, c->root);
        return round == 0;
    }
    int distance, end;
    bool more = window(c, round, COLL_SLOTS, &distance, &end);
    for (; distance < end; distance++)
        coll_send(c, coll_parts(&c->send, coll_rank_at(c, distance), 1), coll_rank_at(c, distance));
    if (round == 0)
        coll_copy(c, c->receive, coll_parts(&c->send, c->rank, 1));
    return more;
}

/* Moves a run of parts, as two messages if it wraps round the end of the buffer. */
static void move_run(struct coll *c, void (*move)(struct coll *, struct data, int), int first,
                     int parts, int peer)
{
    int before_end = parts < c->size - first ? parts : c->size - first;
    move(c, coll_parts(&c->receive, first, before_end), peer);
    if (parts > before_end)
        move(c, coll_parts(&c->receive, 0, parts - before_end), peer);
}

/* Bruck's algorithm, with each part put straight in its final place. */
static bool allgather_bruck(struct coll *c, int round)
{
    if (round == 0)
        coll_copy(c, coll_parts(&c->receive, c->rank, 1), c->send);
    int64_t held = INT64_C(1) << round;
    if (held >= c->size)
        return false;
    int parts = (int)(held < c->size - held ? held : c->size - held);
    move_run(c, coll_receive, coll_rank_at(c, held), parts, coll_rank_at(c, held));
    move_run(c, coll_send, c->rank, parts, coll_rank_at(c, -held));
    return true;
}

static bool alltoall_pairwise(struct coll *c, int round)
{
    int distance, end;
    bool more = window(c, round, COLL_SLOTS / 2, &distance, &end);
    for (; distance < end; distance++) {
        int from = coll_rank_at(c, -distance), to = coll_rank_at(c, distance);
        coll_receive(c, coll_parts(&c->receive, from, 1), from);
        coll_send(c, coll_parts(&c->send, to, 1), to);
    }
    if (round == 0)
        coll_copy(c, coll_parts(&c->receive, c->rank, 1), coll_parts(&c->send, c->rank, 1));
    return more;
}

static void begin(struct coll *c, struct data send, struct data receive, int root,
                  struct comm *comm)
{
    coll_begin(c, comm, root);
    c->send = send;
    c->receive = receive;
}

/* Checks a buffer with a part for each rank, and the one with this rank's part, or MPI_IN_PLACE. */
static int check_both(const struct coll *c, const struct data *all, const char *all_name,
                      struct data *own, const char *own_name)
{
    int rc = data_check(all, all_name);
    if (rc != MPI_SUCCESS)
        return rc;
    if (own->base == MPI_IN_PLACE)
        *own = coll_parts(all, c->rank, 1);
    return data_check(own, own_name);
}

int coll_gather(const void *send_buffer, MPI_Count send_count, struct datatype *send_type,
                void *buffer, MPI_Count count, struct datatype *type, int root, struct comm *comm)
{
    struct coll c;
    begin(&c, data_of(send_buffer, send_count, send_type), data_of(buffer, count, type), root,
          comm);
    c.error = c.rank == root ? check_both(&c, &c.receive, "receive", &c.send, "send")
                             : data_check(&c.send, "send");
    return coll_run(&c, gather_linear);
}

int coll_scatter(const void *send_buffer, MPI_Count send_count, struct datatype *send_type,
                 void *buffer, MPI_Count count, struct datatype *type, int root, struct comm *comm)
{
    struct coll c;
    begin(&c, data_of(send_buffer, send_count, send_type), data_of(buffer, count, type), root,
          comm);
    c.error = c.rank == root ? check_both(&c, &c.send, "send", &c.receive, "receive")
                             : data_check(&c.receive, "receive");
    return coll_run(&c, scatter_linear);
}

int coll_allgather(const void *send_buffer, MPI_Count send_count, struct datatype *send_type,
                   void *buffer, MPI_Count count, struct datatype *type, struct comm *comm)
{
    struct coll c;
    begin(&c, data_of(send_buffer, send_count, send_type), data_of(buffer, count, type), 0, comm);
    c.error = check_both(&c, &c.receive, "receive", &c.send, "send");
    return coll_run(&c, allgather_bruck);
}

int coll_alltoall(const void *send_buffer, MPI_Count send_count, struct datatype *send_type,
                  void *buffer, MPI_Count count, struct datatype *type, struct comm *comm)
{
    struct coll c;
    begin(&c, data_of(send_buffer, send_count, send_type), data_of(buffer, count, type), 0, comm);
    c.error = check_both(&c, &c.receive, "receive", &c.send, "send");
    if (c.error == MPI_SUCCESS && send_buffer == MPI_IN_PLACE) {
        struct data all = coll_parts(&c.receive, 0, c.size);
        c.send = data_of(coll_scratch(&c, data_size(&all)), (MPI_Count)data_size(&c.receive),
                         datatype_byte);
        if (c.send.base)
            data_pack(&all, 0, c.send.base, data_size(&all));
    }
    return coll_run(&c, alltoall_pairwise);
}
