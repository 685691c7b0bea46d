#include "mpi/io/two_phase.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/core/lock.h"
#include "mpi/datatype/data_gpu.h"
#include "mpi/engine/protocol.h"
#include "mpi/io/disk.h"

/* Each message is also its tag. */
enum message { HEADER, RUNS, DATA, MESSAGES };
/* Each round, the ranks agree on the least of these, and then of each domain's next offset. */
enum { STOP, ERROR_COMPLEMENT, ARE_APART, CHUNKS };

/* What a rank and an aggregator exchange in a round. */
struct share {
    struct {
        size_t runs_size, length, reach; /* `reach` is where in the chunk the last run ends */
    } header;
    struct buffer runs;    /* an array of struct view_runs */
    struct buffer staging; /* room for the data */
    struct p2p_request messages[MESSAGES];
    size_t next, end; /* the rank's remaining bytes in the domain, among those of its transfer */
};

struct two_phase {
    struct transfer *t;
    struct comm *comm;
    bool writes, is_staged;
    size_t length;       /* of the transfer if this rank takes part, or else 0 */
    uint64_t low, high;  /* the offsets between which those bytes lie */
    uint64_t start, end; /* the same for all the domains */
    uint64_t domain_size;
    int domains;
    uint64_t *least;
    struct share *shares;        /* this rank's in each domain, and then the one that it serves */
    struct buffer chunk, filled; /* room for a chunk, and for a flag for each of its bytes */
};

static bool reduce(struct two_phase *p, uint64_t *values, int count, MPI_Op handle, bool is_exscan)
{
    struct data data = data_of(values, count, datatype_of(MPI_UINT64_T));
    struct op *op = handle_find(handle, HANDLE_OP);
    struct request *request;
    int rc = is_exscan ? COLL_START(p->comm, &request, coll_plan_scan, MPI_IN_PLACE, data, op, true)
                       : COLL_START(p->comm, &request, coll_plan_allreduce, MPI_IN_PLACE, data, op);
    if (rc == MPI_SUCCESS) {
        transfer_await(p->t, request);
        rc = request->kind->outcome(request, MPI_STATUS_IGNORE);
        (void)request_free(request); /* freeing this kind cannot fail */
    }
    return transfer_fail(p->t, rc) == MPI_SUCCESS;
}

static struct request *post(const struct two_phase *p, struct share *s, enum message message,
                            bool sends, int rank, struct data data)
{
    struct envelope wanted = { p->comm->context | SUBCONTEXT_P2P, rank, message };
    if (sends) {
        struct send_args send = protocol_send_args(p->comm, rank, SUBCONTEXT_P2P, message, data);
        protocol_send(&s->messages[message], &send);
    } else {
        protocol_receive(p->comm->engine, &s->messages[message], data, wanted);
    }
    return &s->messages[message].request;
}

/* The aggregators lie evenly among the ranks, taken host by host. */
static int aggregator(const struct two_phase *p, int domain)
{
    const struct hierarchy *hierarchy = hierarchy_of(p->comm, &p->comm->local);
    int place = (int)((int64_t)domain * p->comm->local.size / p->domains);
    return hierarchy ? hierarchy->order[place] : place;
}

static uint64_t domain_end(const struct two_phase *p, int domain)
{
    return min_size(p->start + (uint64_t)(domain + 1) * p->domain_size, p->end);
}

static uint64_t chunk_end(const struct two_phase *p, int domain)
{
    uint64_t size = p->t->file->hints[HINT_BUFFER_SIZE];
    return min_size((p->least[CHUNKS + domain] / size + 1) * size, domain_end(p, domain));
}

static uint64_t offset_of(const struct two_phase *p, size_t byte)
{
    return (uint64_t)view_offset_of_byte(&p->t->file->view, p->t->start + byte);
}

/* Returns how many of this rank's bytes lie before an offset. */
static size_t bytes_before(const struct two_phase *p, uint64_t offset)
{
    size_t high = offset <= p->low ? 0 : p->length, low = offset >= p->high ? high : 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (offset_of(p, middle) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* An aggregator's part in a round */

/* Moves a part of the chunk at `start` to or from the file, and returns how far that got. */
static size_t move(struct two_phase *p, uint64_t start, size_t from, size_t end, uint64_t stop[2])
{
    int error = 0;
    from +=
        disk_move(p->t, buffer_bytes(&p->chunk) + from, end - from, (off_t)(start + from), &error);
    if (from < end && start + from < stop[STOP]) {
        stop[STOP] = start + from;
        stop[ERROR_COMPLEMENT] = ~(uint64_t)error;
    }
    return from;
}

/* Copies between a share and the chunk's first `limit` bytes, and returns how many it copied. */
static size_t copy_runs(struct two_phase *p, struct share *s, uint64_t start, size_t limit)
{
    char *chunk = buffer_bytes(&p->chunk), *filled = buffer_bytes(&p->filled);
    char *packed = buffer_bytes(&s->staging);
    size_t copied = 0, total = s->header.length;
    for (size_t i = 0; i < s->header.runs_size / sizeof(struct view_runs); i++) {
        struct view_runs r = ((const struct view_runs *)buffer_bytes(&s->runs))[i];
        for (size_t at = (size_t)r.offset - start; r.count-- && at < limit;
             at += (size_t)r.stride) {
            size_t length = min_size(r.length, min_size(limit - at, total - copied));
            view_copy_run(p->writes ? chunk + at : packed + copied,
                          p->writes ? packed + copied : chunk + at, length);
            if (p->writes)
                memset(filled + at, true, length);
            copied += length;
        }
    }
    return copied;
}

static void serve(struct two_phase *p, int domain, uint64_t ranks, uint64_t stop[2])
{
    struct share *s = &p->shares[p->domains];
    uint64_t start = p->least[CHUNKS + domain];
    size_t length = chunk_end(p, domain) - start, held = 0; /* what is loaded, or has flags */
    buffer_reserve(&p->chunk, length);
    char *filled = buffer_reserve(&p->filled, p->writes ? length : 0);
    while (ranks--) {
        transfer_await(p->t, post(p, s, HEADER, false, MPI_ANY_SOURCE,
                                  data_of_bytes(&s->header, sizeof s->header)));
        int rank = s->messages[HEADER].match.envelope.source;
        size_t size = s->header.runs_size, reach = s->header.reach;
        if (reach > length || s->header.length > reach || size / sizeof(struct view_runs) > reach)
            message_fatal("a rank has sent a malformed part of a collective file access");
        struct data data =
            data_of_bytes(buffer_reserve(&s->staging, s->header.length), s->header.length);
        transfer_await(p->t, post(p, s, RUNS, false, rank,
                                  data_of_bytes(buffer_reserve(&s->runs, size), size)));
        if (p->writes)
            transfer_await(p->t, post(p, s, DATA, false, rank, data));
        lock_leave();
        /* This leaves room for the other ranks' runs, but spares the rest of a sparse chunk. */
        size_t ahead = reach > held ? min_size(2 * reach, length) : held;
        if (p->writes)
            memset(filled + held, false, ahead - held);
        held = p->writes ? ahead : move(p, start, held, ahead, stop);
        data.count = (MPI_Count)copy_runs(p, s, start, held);
        lock_enter();
        if (!p->writes)
            transfer_await(p->t, post(p, s, DATA, true, rank, data));
    }
    if (!p->writes)
        return;
    lock_leave();
    for (char *at = filled, *end = filled + held, *hole;
         stop[STOP] == UINT64_MAX && (at = memchr(at, true, (size_t)(end - at))); at = hole) {
        hole = memchr(at, false, (size_t)(end - at));
        hole = hole ? hole : end;
        move(p, start, (size_t)(at - filled), (size_t)(hole - filled), stop);
    }
    lock_enter();
    p->t->file->needs_sync = true;
}

/* Every rank's part in a round */

static void append_runs(void *buffer, const struct view_runs *runs)
{
    buffer_append(buffer, runs, sizeof *runs);
}

static void send_share(struct two_phase *p, int domain)
{
    struct share *s = &p->shares[domain];
    size_t length = s->header.length;
    char *data =
        p->is_staged ? buffer_reserve(&s->staging, length) : data_bytes(&p->t->stored) + s->next;
    lock_leave();
    buffer_clear(&s->runs);
    view_each_runs(&p->t->file->view, p->t->start + s->next, length, append_runs, &s->runs);
    if (p->is_staged && p->writes)
        data_pack(&p->t->stored, s->next, data, length);
    lock_enter();
    s->header.runs_size = buffer_length(&s->runs);
    s->header.reach = offset_of(p, s->next + length - 1) + 1 - p->least[CHUNKS + domain];
    int to = aggregator(p, domain);
    post(p, s, HEADER, true, to, data_of_bytes(&s->header, sizeof s->header));
    post(p, s, RUNS, true, to, data_of_bytes(buffer_bytes(&s->runs), s->header.runs_size));
    post(p, s, DATA, p->writes, to, data_of_bytes(data, length));
}

/* Returns false if there was nothing left to do, or if the transfer has failed. */
static bool run_round(struct two_phase *p, uint64_t own[CHUNKS])
{
    uint64_t *starts = p->least + CHUNKS, *senders = starts + p->domains;
    memcpy(p->least, own, CHUNKS * sizeof *own);
    for (int i = 0; i < p->domains; i++)
        starts[i] =
            p->shares[i].next < p->shares[i].end ? offset_of(p, p->shares[i].next) : UINT64_MAX;
    if (!reduce(p, p->least, CHUNKS + p->domains, MPI_MIN, false) || p->least[ARE_APART])
        return false;
    bool goes_on = false;
    for (int i = 0; i < p->domains; i++) {
        struct share *s = &p->shares[i];
        goes_on |= starts[i] < p->least[STOP];
        s->header.length = starts[i] < p->least[STOP] && s->next < s->end
                               ? bytes_before(p, chunk_end(p, i)) - s->next
                               : 0;
        senders[i] = s->header.length > 0;
    }
    if (!goes_on || !reduce(p, senders, p->domains, MPI_SUM, false))
        return false;
    for (int i = 0; i < p->domains; i++)
        if (p->shares[i].header.length)
            send_share(p, i);
    for (int i = 0; i < p->domains; i++)
        if (senders[i] && aggregator(p, i) == p->comm->local.rank)
            serve(p, i, senders[i], own);
    for (struct share *s = p->shares; s < p->shares + p->domains; s++) {
        for (enum message m = 0; m < MESSAGES && s->header.length; m++)
            transfer_await(p->t, &s->messages[m].request);
        if (s->header.length && p->is_staged && !p->writes)
            data_unpack(&p->t->stored, s->next, buffer_bytes(&s->staging),
                        s->messages[DATA].length);
        s->next += s->header.length;
    }
    return true;
}

static void exchange(struct two_phase *p, bool is_apart)
{
    uint64_t block = p->t->file->hints[HINT_BLOCK_SIZE],
             own[] = { UINT64_MAX, UINT64_MAX, is_apart };
    p->start -= p->start % block;
    p->domain_size = ((p->end - p->start - 1) / p->t->file->hints[HINT_NODES] / block + 1) * block;
    p->domains = (int)((p->end - p->start - 1) / p->domain_size + 1);
    p->shares = alloc_zeroed((size_t)p->domains + 1, sizeof *p->shares);
    p->least = alloc_zeroed(CHUNKS + 2 * (size_t)p->domains, sizeof *p->least);
    for (int i = 0; i < p->domains; i++)
        p->shares[i].end = p->shares[i + 1].next = bytes_before(p, domain_end(p, i));
    while (run_round(p, own))
        continue;
    p->length = p->least[ARE_APART] || p->t->error ? 0 : p->length;
    if ((p->t->moved = bytes_before(p, p->least[STOP])) < p->length)
        p->t->error_number = (int)~p->least[ERROR_COMPLEMENT];
    for (int i = 0; i <= p->domains; i++) {
        buffer_free(&p->shares[i].runs);
        buffer_free(&p->shares[i].staging);
    }
    buffer_free(&p->chunk);
    buffer_free(&p->filled);
    free(p->shares);
    free(p->least);
}

/* Deciding whether to exchange */

struct survey {
    size_t ranks, runs, near; /* a run is near the last if the ranks could fill much of the gap */
    MPI_Offset last;
};

static void survey_runs(void *context, const struct view_runs *runs)
{
    struct survey *s = context;
    size_t reach = 4 * runs->length + TWO_PHASE_LONG_READ / 2;
    s->runs += runs->count;
    s->near += (size_t)(runs->offset - s->last) / s->ranks <= reach;
    s->near += (size_t)runs->stride / s->ranks <= reach ? runs->count - 1 : 0;
    s->last = runs->offset + (MPI_Offset)(runs->count - 1) * runs->stride;
}

/* It looks at no more of the access than it takes to show that the runs are short on average. */
static bool takes_part(const struct two_phase *p, const struct view *view, size_t length)
{
    size_t enough =
        TWO_PHASE_FEW_RUNS + length / (p->writes ? TWO_PHASE_LONG_WRITE : TWO_PHASE_LONG_READ);
    struct survey s = { .ranks = (size_t)p->comm->local.size };
    for (size_t seen = 0, more; seen < length && s.runs < enough; seen += more) {
        more = min_size(length - seen, seen + TWO_PHASE_LONG_READ);
        s.runs -= seen > 0; /* the last one may go on */
        view_each_runs(view, p->t->start + seen, more, survey_runs, &s);
    }
    return s.runs >= enough && 2 * s.near >= s.runs && view_is_ascending(view, p->t->start, length);
}

/* Accesses that are apart but not in rank order count as interleaved, which only costs time. */
bool two_phase_transfer(struct transfer *t)
{
    struct two_phase p = { t, t->file->comm, t->direction == IO_WRITE, .low = UINT64_MAX };
    if (!t->file->is_atomic && takes_part(&p, &t->file->view, data_size(&t->stored))) {
        p.length = data_size(&t->stored);
        p.is_staged = !data_is_contiguous(&t->stored) || data_gpu(&t->stored);
        p.low = offset_of(&p, 0);
        p.high = offset_of(&p, p.length - 1) + 1;
    }
    uint64_t span[] = { p.low, ~p.high }, below = p.high;
    if (reduce(&p, span, 2, MPI_MIN, false) && (p.start = span[0]) < (p.end = ~span[1]) &&
        reduce(&p, &below, 1, MPI_MAX, true))
        exchange(&p, p.comm->local.rank == 0 || p.low >= below);
    return p.length || t->error;
}
