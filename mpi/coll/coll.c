#include "mpi/coll/coll.h"

#include <limits.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/coll/failure.h"
#include "mpi/coll/nccl_coll.h"
#include "mpi/coll/publish.h"
#include "mpi/engine/gpu_transfer.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/progress_thread.h"
#include "mpi/engine/protocol.h"
#include "mpi/engine/status.h"

/* A reference to release, or an allocation to free, when the collective ends. */
struct coll_resource {
    alignas(max_align_t) struct coll_resource *next;
    struct object *object; /* NULL for an allocation, whose bytes follow this struct */
};

int coll_active_count;

/* Planning */

void coll_begin(struct coll *c, struct comm *comm)
{
    c->comm = object_retain(comm);
    c->error = MPI_SUCCESS;
    c->detail = NULL;
    c->blocks = true;
    c->signature = 0;
    c->serial = 0;
    c->outbox_team = NULL;
    c->has_given_up = false;
    c->stage = c->round = c->pending = c->stage_count = c->watch_count = 0;
    c->slots = c->own_slots;
    c->gpu = NULL;
    c->nccl_coll = NULL;
    c->resources = NULL;
    c->small_used = 0;
}

struct stage *coll_add(struct coll *c, coll_algorithm *algorithm, const struct team *team,
                       struct data send, struct data receive)
{
    if (c->stage_count == COLL_STAGES)
        message_fatal("a collective has too many stages");
    struct stage *s = &c->stages[c->stage_count++];
    /* The fields are set one by one, because clearing the struct first slows a short collective. */
    s->algorithm = algorithm;
    s->senders = s->team = team;
    s->root = 0;
    s->send = (struct blocks){ .first = send };
    s->receive = (struct blocks){ .first = receive };
    s->scratch[0] = s->scratch[1] = NULL;
    s->order = NULL;
    return s;
}

struct stage *coll_add_blocks(struct coll *c, coll_algorithm *algorithm, const struct team *team,
                              struct blocks sent, struct blocks received)
{
    struct stage *s = coll_add(c, algorithm, team, sent.first, received.first);
    s->send = sent;
    s->receive = received;
    return s;
}

static void add_resource(struct coll *c, struct coll_resource *resource, struct object *object)
{
    *resource = (struct coll_resource){ c->resources, object };
    c->resources = resource;
}

void *coll_scratch(struct coll *c, size_t size)
{
    if (size <= sizeof c->small - c->small_used) {
        void *memory = c->small + c->small_used;
        c->small_used += round_up(size, alignof(max_align_t));
        return memory;
    }
    struct coll_resource *resource =
        size < PTRDIFF_MAX / 2 ? malloc(sizeof *resource + size) : NULL;
    if (!resource) {
        failure_record(c, error_no_memory(size));
        return NULL;
    }
    add_resource(c, resource, NULL);
    return resource + 1;
}

struct data coll_scratch_like(struct coll *c, struct data shape)
{
    MPI_Aint low;
    size_t size = data_footprint(&shape, &low);
    return data_of(data_address(coll_scratch(c, size), -low), shape.count, shape.type);
}

void *coll_array(struct coll *c, int count, size_t size)
{
    void *array = coll_scratch(c, (size_t)count * size);
    if (!array)
        message_fatal("out of memory");
    return array;
}

struct blocks coll_list_blocks(struct coll *c, int count)
{
    return (struct blocks){ .first = data_none(),
                            .each = coll_array(c, count, sizeof(struct data)) };
}

struct blocks coll_packed_blocks(struct coll *c, const struct blocks *blocks, int count)
{
    char *next = coll_scratch(c, blocks_size(blocks, count));
    struct blocks packed = coll_list_blocks(c, count);
    for (int i = 0; i < count; i++) {
        struct data block = blocks_at(blocks, i);
        packed.each[i] = data_of_bytes(next, data_size(&block));
        next = data_address(next, packed.each[i].count);
    }
    return packed;
}

void coll_reserve_slots(struct coll *c, int slots)
{
    ASSERT(c->slots == c->own_slots);
    if (slots <= COLL_SLOTS)
        return;
    c->slots = coll_array(c, slots, sizeof *c->slots);
    c->reserved_slots = slots;
}

void coll_retain(struct coll *c, void *object)
{
    add_resource(c, coll_array(c, 1, sizeof(struct coll_resource)), object_retain(object));
}

/* Returns the request for one more of this round's sends and receives. */
static struct p2p_request *take_slot(struct coll *c)
{
    ASSERT(c->pending < (c->slots == c->own_slots ? COLL_SLOTS : c->reserved_slots));
    return &c->slots[c->pending++];
}

/* Waits for the work that the program has queued on the GPU, which may be writing the buffers. It
 * is done once, as a stage, so that work queued after a nonblocking call does not delay later
 * rounds. */
static bool await_default_stream(struct coll *c, const struct stage *s, int round)
{
    gpu_synchronized = NULL;
    gpu_transfer_await_default_stream(c->comm->engine, take_slot(c), c->gpu);
    return false;
}

void coll_use_data(struct coll *c, const struct data *data)
{
    /* The blocks of a v form all have one type, which need not be retained for each. */
    bool is_retained = c->resources && c->resources->object == (struct object *)data->type;
    if (data->type != data->type->basic && !is_retained)
        coll_retain(c, data->type);
    if (UNLIKELY(gpu_has_driver) && !c->gpu && (c->gpu = data_gpu(data)))
        coll_add(c, await_default_stream, &c->comm->local, data_none(), data_none());
}

/* Rounds */

void coll_send(struct coll *c, struct data data, int to)
{
    ASSERT(to >= 0 && to < c->size);
    const struct member *member = &c->stages[c->stage].team->members[to];
    struct send_args send = {
        c->comm->engine, data,  coll_envelope_to(c, member, c->sent_signature),
        member->peer,    false, c->blocks
    };
    if (UNLIKELY(c->has_given_up))
        failure_send_notice(c, send.peer, send.envelope);
    else if (!protocol_try_send(&send))
        protocol_send(take_slot(c), &send);
}

void coll_receive_from(struct coll *c, struct data data, const struct member *from)
{
    if (UNLIKELY(c->has_given_up))
        failure_discard_message(c, coll_envelope_from(c, from->peer));
    else
        protocol_receive(c->comm->engine, take_slot(c), data, coll_envelope_from(c, from->peer));
}

void coll_receive(struct coll *c, struct data data, int from)
{
    ASSERT(from >= 0 && from < c->size);
    coll_receive_from(c, data, &c->stages[c->stage].team->members[from]);
}

void coll_copy(struct coll *c, struct data into, struct data from)
{
    data_copy(&into, &from);
    if (data_size(&from) > data_size(&into))
        failure_record(c, error_set(MPI_ERR_TRUNCATE,
                                    "this rank sends %zu bytes, but has room for %zu",
                                    data_size(&from), data_size(&into)));
}

/* Whether a complete send or receive needs a closer look. */
static bool is_unusual(const struct coll *c, struct p2p_request *slot)
{
    ASSERT(slot->request.done);
    return p2p_request_outcome(&slot->request, MPI_STATUS_IGNORE) || slot->request.cancelled ||
           (slot->is_receive &&
            (slot->signature != c->signature || slot->length != data_size(&slot->data)));
}

/* Collects the errors of the last round, which must be complete, and posts the next. Returns false
 * if there is none. */
static bool post_next_round(struct coll *c)
{
    if (c->watch_count)
        publish_end_watches(c);
    for (int i = 0; i < c->pending; i++) {
        if (UNLIKELY(is_unusual(c, &c->slots[i]))) {
            failure_check_round(c);
            break;
        }
    }
    c->pending = 0;
    if (c->stage == c->stage_count)
        return false;
    const struct stage *s = &c->stages[c->stage];
    if (c->round == 0) {
        c->rank = s->team->rank;
        c->size = s->team->size;
        c->partial = s->send.first.base;
        c->unreduced.from = -1;
    }
    /* The copies in this round need not wait for the default stream again. */
    if (UNLIKELY(c->gpu))
        gpu_synchronized = c->gpu;
    if (!s->algorithm(c, s, c->round++)) {
        c->stage++;
        c->round = 0;
    }
    if (UNLIKELY(c->gpu))
        gpu_synchronized = NULL;
    return true;
}

/* The blocking, nonblocking and persistent forms */

static int result(const struct coll *c)
{
    return c->error ? error_set(c->error, "%s", c->detail) : MPI_SUCCESS;
}

/* Returns the error of a plan that failed. Otherwise it gives the collective its tag. A bootstrap
 * communicator keeps one tag, the program's, for all its collectives. */
static int take_tag(struct coll *c, int planned)
{
    if (planned || (planned = result(c)))
        return planned;
    c->tag = (int)(c->comm->next_tag & INT_MAX);
    c->comm->next_tag += c->comm->subcontext == SUBCONTEXT_COLLECTIVE;
    c->serial = c->comm->next_tag;
    return MPI_SUCCESS;
}

static void end(struct coll *c)
{
    for (struct coll_resource *resource = c->resources, *next; resource; resource = next) {
        next = resource->next;
        if (resource->object)
            object_release(resource->object);
        else
            free(resource);
    }
    free(c->detail);
    object_release(c->comm);
}

static void activate(struct coll *c)
{
    struct engine *engine = c->comm->engine;
    engine->check_collectives = failure_check_active;
    list_append(&engine->collectives, &c->in_active);
}

static void deactivate(struct coll *c)
{
    list_remove(&c->comm->engine->collectives, &c->in_active);
}

static inline int run_stages(struct coll *c)
{
    c->sent_signature = c->signature;
    activate(c);
    while (post_next_round(c))
        for (int i = 0; i < c->pending; i++)
            progress_until(&c->slots[i].request, c->comm);
    deactivate(c);
    return result(c);
}

int coll_run(struct coll *c, int planned)
{
    int rc = take_tag(c, planned);
    protocol_end_burst(c->comm->engine);
    coll_active_count++;
    if (rc == MPI_SUCCESS && !(UNLIKELY(c->nccl_coll) && nccl_coll_run(c, &rc)))
        rc = run_stages(c);
    if (UNLIKELY(match_has_unexpected(&c->comm->engine->matcher)) && rc == MPI_SUCCESS)
        rc = failure_check_leftover(c->comm);
    coll_active_count--;
    end(c);
    return rc;
}

int coll_run_as(struct coll *c, int planned, enum coll_call call)
{
    c->signature = (c->signature & ~(uint32_t)SIGNATURE_CALL) | signature_of_call(call, 0);
    return coll_run(c, planned);
}

int coll_run_within(struct coll *c, int planned, const struct coll *whole)
{
    c->tag = whole->tag;
    c->signature = whole->signature;
    int rc = planned ? planned : c->error ? result(c) : run_stages(c);
    end(c);
    return rc;
}

/* Posts rounds until one has to wait. The engine calls it again when that one is complete. */
static void advance(struct request *request)
{
    struct coll *c = (struct coll *)request;
    while (post_next_round(c)) {
        for (int i = 0; i < c->pending; i++)
            request_add_child(request, &c->slots[i].request);
        if (request->children)
            return;
    }
    deactivate(c);
    coll_active_count--;
    c->serial += UINT64_C(0xbf58476d1ce4e5b9); /* any large odd number, for a persistent one */
    section_copy_out(c->copies);
    request_complete(request);
}

static int start(struct request *request)
{
    struct coll *c = (struct coll *)request;
    ASSERT(c->pending == 0 && c->round == 0);
    request_begin(request);
    /* A persistent collective that did not match the other ranks' never will. */
    if (!c->has_given_up) {
        free(c->detail);
        c->detail = NULL;
        c->error = MPI_SUCCESS;
        c->sent_signature = c->signature;
    }
    c->stage = 0;
    section_copy_in(c->copies);
    progress_thread_note_fp_mode(request->engine);
    activate(c);
    coll_active_count++;
    advance(request);
    return MPI_SUCCESS;
}

static int outcome(struct request *request, MPI_Status *status)
{
    status_set_empty(status);
    return result((struct coll *)request);
}

static int destroy(struct request *request)
{
    section_copy_destroy(((struct coll *)request)->copies);
    end((struct coll *)request);
    return request_deallocate(request);
}

struct coll *coll_create(struct comm *comm)
{
    static const struct request_kind kind = {
        .start = start, .advance = advance, .outcome = outcome, .destroy = destroy
    };
    struct coll *c = alloc_resize(NULL, 1, sizeof *c);
    c->request = (struct request){
        .engine = comm->engine, .kind = &kind, .owner = object_retain(comm), .done = true
    };
    c->op = NULL;
    c->copies = NULL;
    coll_begin(c, comm);
    c->blocks = false;
    return c;
}

int coll_submit(struct coll *c, int planned, bool persistent, struct request **out)
{
    int rc = take_tag(c, planned);
    if (rc != MPI_SUCCESS) {
        (void)request_free(&c->request); /* freeing this kind cannot fail */
        return rc;
    }
    c->comm->may_have_leftovers |= persistent;
    c->request.runs_callbacks = c->op && !c->op->kernels;
    *out = persistent ? request_make_persistent(&c->request) : &c->request;
    return persistent ? MPI_SUCCESS : start(&c->request);
}
