#include "launcher/head/service/fence.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"

struct fence_job {
    struct fence_table *table;
    const char *name;
    const struct placement *placement;
    struct rpc *rpc;
    int host_count;
    struct job_store *store;
    bool *is_gone; /* for each host */
    struct list_node node;
};

/* One host's part in a fence, for one job. */
struct part {
    enum { NO_MEMBER, AWAITED, ENTERED } state;
    struct rpc *caller; /* to answer, once it has entered */
    uint32_t call_id;
    struct buffer bytes;
};

struct fence {
    struct fence_table *table;
    struct list_node node;
    enum fence_purpose purpose;
    struct buffer signature; /* its members and its name, as they were sent */
    struct fence_job **jobs; /* that have members */
    int job_count;
    struct part *parts; /* for each host of each of those jobs */
    int part_count;
    int awaited;       /* parts */
    bool lacks_member; /* One does not exist, or its host was gone before the fence began. */
    ev_timer limit;
};

struct fence_job *fence_job_create(struct fence_table *table, const char *name,
                                   const struct placement *placement, struct rpc *rpc,
                                   int host_count, struct job_store *store)
{
    struct fence_job *job = alloc_zeroed(1, sizeof *job);
    *job = (struct fence_job){ table,
                               name,
                               placement,
                               rpc,
                               host_count,
                               store,
                               .is_gone = alloc_zeroed((size_t)host_count, sizeof(bool)) };
    list_append(&table->jobs, &job->node);
    return job;
}

/* Returns the parts of that job's hosts, or NULL if it has no members. */
static struct part *parts_of(const struct fence *fence, const struct fence_job *job)
{
    for (int j = 0, first = 0; j < fence->job_count; first += fence->jobs[j++]->host_count)
        if (fence->jobs[j] == job)
            return &fence->parts[first];
    return NULL;
}

static bool awaits(const struct fence *fence, const struct fence_job *job, int host)
{
    const struct part *parts = parts_of(fence, job);
    return parts && parts[host].state == AWAITED;
}

/* Whether the hosts are to get each other's keys unasked, which spares a small job the fetches. */
static bool is_small(const struct fence *fence)
{
    size_t bytes = 0, hosts = 0;
    for (int p = 0; p < fence->part_count; p++) {
        bytes += buffer_length(&fence->parts[p].bytes);
        hosts += fence->parts[p].state == ENTERED;
    }
    return bytes * hosts <= (size_t)setting_number(SETTING_FENCE_DATA_LIMIT);
}

/* Answers every host that has entered, and frees the fence. */
static void finish(struct fence *fence, int error)
{
    struct rpc_body *all = rpc_body_create();
    bool has_keys = fence->purpose == FENCE_PMI1 && !error; /* and so has only one job */
    bool sends_data = has_keys ? is_small(fence) : !error;
    if (has_keys)
        wire_put_u32(&all->bytes, sends_data);
    if (fence->purpose == FENCE_CONSTRUCT)
        wire_put_u32(&all->bytes, ++fence->table->last_context_id);
    for (int p = 0; p < fence->part_count; p++) {
        struct buffer *bytes = &fence->parts[p].bytes;
        if (has_keys && job_store_merge(fence->jobs[0]->store, p, wire_reader_of(bytes)) < 0)
            error = EPROTO;
        buffer_append(&all->bytes, buffer_bytes(bytes), sends_data ? buffer_length(bytes) : 0);
        buffer_free(bytes);
    }
    for (int p = 0; p < fence->part_count; p++)
        if (fence->parts[p].state == ENTERED && error)
            rpc_answer(fence->parts[p].caller, fence->parts[p].call_id, error, NULL);
        else if (fence->parts[p].state == ENTERED)
            rpc_answer_shared(fence->parts[p].caller, fence->parts[p].call_id, all);
    rpc_body_release(all);
    ev_timer_stop(EV_DEFAULT, &fence->limit);
    list_remove(&fence->table->open, &fence->node);
    buffer_free(&fence->signature);
    free(fence->jobs);
    free(fence->parts);
    free(fence);
}

static void on_limit(struct ev_loop *loop, ev_timer *timer, int events)
{
    finish(CONTAINER_OF(timer, struct fence, limit), ETIMEDOUT);
}

static void await(struct fence *fence, const struct fence_job *job, int host)
{
    struct part *part = &parts_of(fence, job)[host];
    fence->awaited += part->state == NO_MEMBER;
    part->state = AWAITED;
    fence->lacks_member |= job->is_gone[host];
}

/* Adds the next `count` ranks of `in`, or for 0 the whole job. `job` is NULL if it does not exist.
 */
static void add_members(struct fence *fence, struct fence_job *job, int count,
                        struct wire_reader *in)
{
    if ((fence->lacks_member |= !job || parts_of(fence, job)))
        return;
    size_t old = (size_t)fence->part_count, added = (size_t)job->host_count;
    fence->parts = alloc_resize(fence->parts, old + added, sizeof *fence->parts);
    memset(&fence->parts[old], 0, added * sizeof *fence->parts);
    fence->part_count += job->host_count;
    fence->jobs[fence->job_count++] = job;
    for (int h = 0; !count && h < job->host_count; h++)
        if (job->placement->ranks_on[h])
            await(fence, job, h);
    while (count--) {
        uint32_t rank = wire_get_u32(in);
        if (!(fence->lacks_member |= rank >= (uint32_t)job->placement->size))
            await(fence, job, job->placement->ranks[rank].host);
    }
}

static struct fence_job *find_job(const struct fence_table *table, const char *name)
{
    LIST_EACH (node, &table->jobs)
        if (strcmp(CONTAINER_OF(node, struct fence_job, node)->name, name) == 0)
            return CONTAINER_OF(node, struct fence_job, node);
    return NULL;
}

/* Returns the oldest fence of that kind which the host has yet to enter, or a new one. The lengths
 * in `signature` have been checked. */
static struct fence *find_or_add(struct fence_job *job, int host, enum fence_purpose purpose,
                                 struct wire_reader signature)
{
    LIST_EACH (node, &job->table->open) {
        struct fence *fence = CONTAINER_OF(node, struct fence, node);
        if (fence->purpose == purpose && awaits(fence, job, host) &&
            buffer_length(&fence->signature) == signature.left &&
            memcmp(buffer_bytes(&fence->signature), signature.next, signature.left) == 0)
            return fence;
    }
    struct fence *fence = alloc_zeroed(1, sizeof *fence);
    *fence = (struct fence){ job->table, .purpose = purpose };
    buffer_append(&fence->signature, signature.next, signature.left);
    ev_init(&fence->limit, on_limit);
    list_append(&job->table->open, &fence->node);
    size_t job_count = wire_get_u32(&signature);
    fence->jobs = alloc_zeroed(job_count + 1, sizeof(struct fence_job *));
    if (!job_count)
        add_members(fence, job, 0, NULL);
    while (job_count-- && !fence->lacks_member) {
        struct fence_job *named = find_job(job->table, wire_get_text(&signature));
        add_members(fence, named, (int)wire_get_u32(&signature), &signature);
    }
    return fence;
}

void fence_enter(struct fence_job *job, int host, uint32_t call_id, struct wire_reader *body)
{
    enum fence_purpose purpose = (enum fence_purpose)wire_get_below(body, FENCE_PURPOSES);
    int seconds = wire_get_below(body, INT_MAX);
    struct wire_reader signature = *body;
    for (int jobs = wire_get_count(body, purpose == FENCE_PMI1 ? 1 : INT_MAX); jobs > 0; jobs--) {
        wire_get_text(body);
        for (int ranks = wire_get_count(body, INT_MAX); ranks > 0; ranks--)
            wire_get_u32(body);
    }
    if (purpose == FENCE_CONSTRUCT || purpose == FENCE_DESTRUCT)
        wire_get_text(body);
    if (body->failed)
        return;
    signature.left -= body->left; /* What follows it is the host's bytes. */

    struct fence *fence = find_or_add(job, host, purpose, signature);
    if (fence->lacks_member || !awaits(fence, job, host)) { /* so it is a new one */
        rpc_answer(&job->rpc[host], call_id, ESRCH, NULL);
        finish(fence, ESRCH);
        return;
    }
    struct part *part = &parts_of(fence, job)[host];
    *part = (struct part){ ENTERED, &job->rpc[host], .call_id = call_id };
    buffer_append(&part->bytes, body->next, body->left);
    if (--fence->awaited == 0) {
        finish(fence, 0);
    } else if (seconds && !ev_is_active(&fence->limit)) {
        ev_timer_set(&fence->limit, seconds, 0);
        ev_timer_start(EV_DEFAULT, &fence->limit);
    }
}

void fence_forget_host(struct fence_job *job, int host)
{
    job->is_gone[host] = true;
    LIST_EACH (node, &job->table->open)
        if (awaits(CONTAINER_OF(node, struct fence, node), job, host))
            finish(CONTAINER_OF(node, struct fence, node), ESRCH);
}

void fence_job_destroy(struct fence_job *job)
{
    LIST_EACH (node, &job->table->open)
        if (parts_of(CONTAINER_OF(node, struct fence, node), job))
            finish(CONTAINER_OF(node, struct fence, node), ESRCH);
    list_remove(&job->table->jobs, &job->node);
    free(job->is_gone);
    free(job);
}
