#include "launcher/head/service/fence.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/list.h"

struct part {
    enum { NO_MEMBER, AWAITED, ENTERED } state;
    uint32_t call_id;
    struct buffer bytes;
};

struct fence {
    struct list_node node;
    enum fence_purpose purpose;
    struct buffer group; /* its ranks, as they were sent */
    struct part *parts;  /* for each host */
    int awaited;
    bool lacks_host;
    ev_timer limit;
};

static struct {
    const struct placement *placement;
    struct rpc *rpc;
    int host_count;
    bool *is_gone;
    struct list open; /* oldest first */
} fences;

void fence_open(const struct placement *placement, struct rpc *rpc, int host_count)
{
    fences.placement = placement;
    fences.rpc = rpc;
    fences.host_count = host_count;
    fences.is_gone = alloc_zeroed((size_t)host_count, sizeof(bool));
}

static void finish(struct fence *fence, int error)
{
    struct buffer all = { 0 };
    for (int h = 0; h < fences.host_count; h++) {
        struct buffer *bytes = &fence->parts[h].bytes;
        buffer_append(&all, buffer_bytes(bytes), error ? 0 : buffer_length(bytes));
        buffer_free(bytes);
    }
    for (int h = 0; h < fences.host_count; h++)
        if (fence->parts[h].state == ENTERED)
            rpc_answer(&fences.rpc[h], fence->parts[h].call_id, error, &all);
    buffer_free(&all);
    ev_timer_stop(EV_DEFAULT, &fence->limit);
    list_remove(&fences.open, &fence->node);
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
    fence->lacks_host |= fences.is_gone[host];
}

static struct fence *find_or_add(enum fence_purpose purpose, struct wire_reader group, int host)
{
    LIST_EACH (node, &fences.open) {
        struct fence *fence = CONTAINER_OF(node, struct fence, node);
        if (fence->purpose == purpose && fence->parts[host].state == AWAITED &&
            buffer_length(&fence->group) == group.left &&
            memcmp(buffer_bytes(&fence->group), group.next, group.left) == 0)
            return fence;
    }
    struct fence *fence = alloc_zeroed(1, sizeof *fence);
    fence->purpose = purpose;
    fence->parts = alloc_zeroed((size_t)fences.host_count, sizeof *fence->parts);
    buffer_append(&fence->group, group.next, group.left);
    ev_init(&fence->limit, on_limit);
    list_append(&fences.open, &fence->node);
    for (int h = 0; !group.left && h < fences.host_count; h++)
        if (fences.placement->ranks_on[h])
            await(fence, h);
    while (group.left)
        await(fence, fences.placement->ranks[wire_get_u32(&group)].host);
    return fence;
}

void fence_enter(int host, uint32_t call_id, struct wire_reader *body)
{
    const struct placement *placement = fences.placement;
    enum fence_purpose purpose = (enum fence_purpose)wire_get_below(body, FENCE_PURPOSES);
    int seconds = wire_get_below(body, INT_MAX), count = wire_get_count(body, placement->size + 1);
    struct wire_reader group = *body;
    bool is_member = count == 0;
    for (int i = 0; i < count; i++)
        is_member |= placement->ranks[wire_get_below(body, placement->size)].host == host;
    if ((body->failed |= !is_member))
        return;
    group.left -= body->left;

    struct fence *fence = find_or_add(purpose, group, host);
    fence->parts[host] = (struct part){ .state = ENTERED, .call_id = call_id };
    buffer_append(&fence->parts[host].bytes, body->next, body->left);
    if (--fence->awaited == 0 || fence->lacks_host) {
        finish(fence, fence->lacks_host ? ESRCH : 0);
    } else if (seconds && !ev_is_active(&fence->limit)) {
        ev_timer_set(&fence->limit, seconds, 0);
        ev_timer_start(EV_DEFAULT, &fence->limit);
    }
}

void fence_forget_host(int host)
{
    fences.is_gone[host] = true;
    LIST_EACH (node, &fences.open) {
        struct fence *fence = CONTAINER_OF(node, struct fence, node);
        if (fence->parts[host].state == AWAITED)
            finish(fence, ESRCH);
    }
}

void fence_close(void)
{
    LIST_EACH (node, &fences.open)
        finish(CONTAINER_OF(node, struct fence, node), ESRCH);
    free(fences.is_gone);
}
