#include "launcher/head/service/rpc_server.h"

#include <errno.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "launcher/head/launch_builder.h"
#include "launcher/head/service/fence.h"
#include "launcher/head/service/names.h"

static struct {
    const struct job *job;
    const struct placement *placement;
    struct link *links;
    struct calls *calls; /* for each host */
    bool *is_done;
    int working; /* hosts that have ranks and are not done */
} exchange;

struct forwarded {
    struct calls *asker;
    uint32_t ticket;
};

static void on_fetched(void *context, int error, struct wire_reader *body)
{
    struct forwarded *call = context;
    struct buffer answer = { 0 };
    buffer_append(&answer, body->next, body->left);
    calls_answer(call->asker, call->ticket, error ? ENOENT : 0, &answer);
    buffer_free(&answer);
    free(call);
}

static void forward_fetch(struct calls *asker, uint32_t ticket, struct wire_reader *body)
{
    int rank = wire_get_below(body, exchange.placement->size);
    struct calls *owner = &exchange.calls[exchange.placement->ranks[rank].host];
    if (!owner->channel->is_open) {
        calls_answer(asker, ticket, ENOENT, NULL);
        return;
    }
    struct forwarded *call = alloc_zeroed(1, sizeof *call);
    *call = (struct forwarded){ asker, ticket };
    struct buffer request = { 0 };
    wire_put_u32(&request, (uint32_t)rank);
    calls_make(owner, REQUEST_FETCH, &request, on_fetched, call);
    buffer_free(&request);
}

static void describe(struct calls *asker, uint32_t ticket, struct wire_reader *body)
{
    struct buffer answer = { 0 };
    dispatch_describe(exchange.job, exchange.placement, &answer);
    calls_answer(asker, ticket, 0, &answer);
    buffer_free(&answer);
}

static void enter_fence(struct calls *asker, uint32_t ticket, struct wire_reader *body)
{
    fence_enter((int)(asker - exchange.calls), ticket, body);
}

static void on_call(struct calls *asker, uint32_t ticket, enum request_kind kind,
                    struct wire_reader *body)
{
    static void (*const servers[REQUEST_KINDS])(struct calls *, uint32_t, struct wire_reader *) = {
        [REQUEST_FENCE] = enter_fence,         [REQUEST_FETCH] = forward_fetch,
        [REQUEST_PUBLISH] = names_publish,     [REQUEST_LOOK_UP] = names_look_up,
        [REQUEST_UNPUBLISH] = names_unpublish, [REQUEST_DESCRIBE] = describe,
    };
    servers[kind](asker, ticket, body);
}

void exchange_open(const struct job *job, const struct placement *placement, struct link *links)
{
    exchange.job = job;
    exchange.placement = placement;
    exchange.links = links;
    exchange.calls = alloc_zeroed((size_t)job->hosts.count, sizeof *exchange.calls);
    exchange.is_done = alloc_zeroed((size_t)job->hosts.count, sizeof(bool));
    for (int h = 0; h < job->hosts.count; h++) {
        exchange.calls[h] = (struct calls){ .channel = &links[h].channel, .on_call = on_call };
        exchange.is_done[h] = !placement->ranks_on[h];
        exchange.working += !exchange.is_done[h];
    }
    fence_open(placement, exchange.calls, job->hosts.count);
}

void exchange_receive(int host, enum frame_type type, struct wire_reader *body)
{
    calls_receive(&exchange.calls[host], type, body);
}

void exchange_host_done(int host, bool holds_data)
{
    if (!exchange.job)
        return;
    if (!holds_data) {
        link_release(&exchange.links[host]);
        calls_close(&exchange.calls[host]);
    }
    if (exchange.is_done[host])
        return;
    exchange.is_done[host] = true;
    fence_forget_host(host);
    if (--exchange.working == 0)
        for (int h = 0; h < exchange.job->hosts.count; h++)
            link_release(&exchange.links[h]);
}

void exchange_close(void)
{
    if (!exchange.job)
        return;
    fence_close();
    names_close();
    for (int h = 0; h < exchange.job->hosts.count; h++)
        calls_close(&exchange.calls[h]);
    free(exchange.calls);
    free(exchange.is_done);
}
