#include "launcher/head/service/fence.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/list.h"
#include "common/settings.h"

/* One host's part in a fence. */
struct part {
    enum { NO_MEMBER, AWAITED, ENTERED } state;
    uint32_t call_id; /* to answer, once it has entered */
    struct buffer bytes;
};

struct fence {
    struct fence_set *set;
    struct list_node node;
    enum fence_purpose purpose;
    struct buffer group; /* its ranks, as they were sent; empty for the whole job */
    struct part *parts;  /* for each host */
    int awaited;         /* hosts */
    bool lacks_host;     /* One of them was gone before the fence began. */
    ev_timer limit;
};

struct fence_set {
    const struct placement *placement;
    struct rpc *rpc;
    int host_count;
    struct job_store *store;
    bool *is_gone;    /* for each host */
    struct list open; /* the oldest first */
};

struct fence_set *fence_set_create(const struct placement *placement, struct rpc *rpc,
                                   int host_count, struct job_store *store)
{
    struct fence_set *set = alloc_zeroed(1, sizeof *set);
    *set = (struct fence_set){ placement, rpc, host_count, store,
                               .is_gone = alloc_zeroed((size_t)host_count, sizeof(bool)) };
    return set;
}

/* Whether the hosts are to get each other's keys unasked, which spares a small job the fetches. */
static bool is_small(const struct fence *fence)
{
    size_t bytes = 0, hosts = 0;
    for (int h = 0; h < fence->set->host_count; h++) {
        bytes += buffer_length(&fence->parts[h].bytes);
        hosts += fence->parts[h].state == ENTERED;
    }
    return bytes * hosts <= (size_t)setting_number(SETTING_FENCE_DATA_LIMIT);
}

/* Answers every host that has entered, and frees the fence. */
static void finish(struct fence *fence, int error)
{
    struct fence_set *set = fence->set;
    struct rpc_body *all = rpc_body_create();
    bool has_keys = fence->purpose == FENCE_PMI1 && !error;
    bool sends_data = has_keys ? is_small(fence) : !error;
    if (has_keys)
        wire_put_u32(&all->bytes, sends_data);
    for (int h = 0; h < set->host_count; h++) {
        struct buffer *bytes = &fence->parts[h].bytes;
        if (has_keys && job_store_merge(set->store, h, wire_reader_of(bytes)) < 0)
            error = EPROTO;
        buffer_append(&all->bytes, buffer_bytes(bytes), sends_data ? buffer_length(bytes) : 0);
        buffer_free(bytes);
    }
    for (int h = 0; h < set->host_count; h++)
        if (fence->parts[h].state == ENTERED && error)
            rpc_answer(&set->rpc[h], fence->parts[h].call_id, error, NULL);
        else if (fence->parts[h].state == ENTERED)
            rpc_answer_shared(&set->rpc[h], fence->parts[h].call_id, all);
    rpc_body_release(all);
    ev_timer_stop(EV_DEFAULT, &fence->limit);
    list_remove(&set->open, &fence->node);
    buffer_free(&fence->group);
    free(fence->parts);
    free(fence);
}

static void on_limit(struct ev_loop *loop, ev_timer *timer, int events)
{
    finish(CONTAINER_OF(timer, struct fence, limit), ETIMEDOUT);
}

static void await(struct fence *fence, int host)
{
    fence->awaited += fence->parts[host].state == NO_MEMBER;
    fence->parts[host].state = AWAITED;
    fence->lacks_host |= fence->set->is_gone[host];
}

/* Returns the oldest fence of that kind which the host has yet to enter, or a new one. The ranks in
 * `group` have been checked. */
static struct fence *find_or_add(struct fence_set *set, enum fence_purpose purpose,
                                 struct wire_reader group, int host)
{
    LIST_EACH (node, &set->open) {
        struct fence *fence = CONTAINER_OF(node, struct fence, node);
        if (fence->purpose == purpose && fence->parts[host].state == AWAITED &&
            buffer_length(&fence->group) == group.left &&
            memcmp(buffer_bytes(&fence->group), group.next, group.left) == 0)
            return fence;
    }
    struct fence *fence = alloc_zeroed(1, sizeof *fence);
    fence->set = set;
    fence->purpose = purpose;
    fence->parts = alloc_zeroed((size_t)set->host_count, sizeof *fence->parts);
    buffer_append(&fence->group, group.next, group.left);
    ev_init(&fence->limit, on_limit);
    list_append(&set->open, &fence->node);
    for (int h = 0; !group.left && h < set->host_count; h++)
        if (set->placement->ranks_on[h])
            await(fence, h);
    while (group.left)
        await(fence, set->placement->ranks[wire_get_u32(&group)].host);
    return fence;
}

void fence_enter(struct fence_set *set, int host, uint32_t call_id, struct wire_reader *body)
{
    const struct placement *placement = set->placement;
    enum fence_purpose purpose = (enum fence_purpose)wire_get_below(body, FENCE_PURPOSES);
    int seconds = wire_get_below(body, INT_MAX), count = wire_get_count(body, placement->size + 1);
    struct wire_reader group = *body;
    bool is_member = count == 0;
    for (int i = 0; i < count; i++)
        is_member |= placement->ranks[wire_get_below(body, placement->size)].host == host;
    if ((body->failed |= !is_member))
        return;
    group.left -= body->left; /* What follows the ranks is the host's bytes. */

    struct fence *fence = find_or_add(set, purpose, group, host);
    ASSERT(fence->parts[host].state == AWAITED && fence->awaited > 0);
    fence->parts[host] = (struct part){ .state = ENTERED, .call_id = call_id };
    buffer_append(&fence->parts[host].bytes, body->next, body->left);
    if (--fence->awaited == 0 || fence->lacks_host) {
        finish(fence, fence->lacks_host ? ESRCH : 0);
    } else if (seconds && !ev_is_active(&fence->limit)) {
        ev_timer_set(&fence->limit, seconds, 0);
        ev_timer_start(EV_DEFAULT, &fence->limit);
    }
}

void fence_forget_host(struct fence_set *set, int host)
{
    set->is_gone[host] = true;
    LIST_EACH (node, &set->open) {
        struct fence *fence = CONTAINER_OF(node, struct fence, node);
        if (fence->parts[host].state == AWAITED)
            finish(fence, ESRCH);
    }
}

void fence_set_destroy(struct fence_set *set)
{
    LIST_EACH (node, &set->open)
        finish(CONTAINER_OF(node, struct fence, node), ESRCH);
    free(set->is_gone);
    free(set);
}
