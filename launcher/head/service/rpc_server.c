#include "launcher/head/service/rpc_server.h"

#include <errno.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "launcher/head/service/fence.h"
#include "launcher/head/service/launch_builder.h"
#include "launcher/head/service/names.h"

static struct {
    const struct job *job;
    const struct placement *placement;
    struct agent_link *links;
    struct rpc *rpc; /* for each host */
    bool *is_done;
    int working; /* hosts that have ranks and are not done */
} server;

struct forwarded {
    struct rpc *caller;
    uint32_t call_id;
};

static void on_fetched(void *context, int error, struct wire_reader *body)
{
    struct forwarded *call = context;
    struct buffer answer = { 0 };
    buffer_append(&answer, body->next, body->left);
    rpc_answer(call->caller, call->call_id, error ? ENOENT : 0, &answer);
    buffer_free(&answer);
    free(call);
}

static void forward_fetch(struct rpc *caller, uint32_t call_id, struct wire_reader *body)
{
    int rank = wire_get_below(body, server.placement->size);
    struct rpc *owner = &server.rpc[server.placement->ranks[rank].host];
    if (!owner->channel->is_open) {
        rpc_answer(caller, call_id, ENOENT, NULL);
        return;
    }
    struct forwarded *call = alloc_zeroed(1, sizeof *call);
    *call = (struct forwarded){ caller, call_id };
    struct buffer request = { 0 };
    wire_put_u32(&request, (uint32_t)rank);
    rpc_call(owner, REQUEST_FETCH, &request, on_fetched, call);
    buffer_free(&request);
}

static void describe(struct rpc *caller, uint32_t call_id, struct wire_reader *body)
{
    struct buffer answer = { 0 };
    launch_builder_describe(server.job, server.placement, &answer);
    rpc_answer(caller, call_id, 0, &answer);
    buffer_free(&answer);
}

static void enter_fence(struct rpc *caller, uint32_t call_id, struct wire_reader *body)
{
    fence_enter((int)(caller - server.rpc), call_id, body);
}

static void on_call(struct rpc *caller, uint32_t call_id, enum request_kind kind,
                    struct wire_reader *body)
{
    static void (*const servers[REQUEST_KINDS])(struct rpc *, uint32_t, struct wire_reader *) = {
        [REQUEST_FENCE] = enter_fence,         [REQUEST_FETCH] = forward_fetch,
        [REQUEST_PUBLISH] = names_publish,     [REQUEST_LOOK_UP] = names_look_up,
        [REQUEST_UNPUBLISH] = names_unpublish, [REQUEST_DESCRIBE] = describe,
    };
    servers[kind](caller, call_id, body);
}

void rpc_server_open(const struct job *job, const struct placement *placement,
                     struct agent_link *links)
{
    server.job = job;
    server.placement = placement;
    server.links = links;
    server.rpc = alloc_zeroed((size_t)job->hosts.count, sizeof *server.rpc);
    server.is_done = alloc_zeroed((size_t)job->hosts.count, sizeof(bool));
    for (int h = 0; h < job->hosts.count; h++) {
        server.rpc[h] = (struct rpc){ .channel = &links[h].channel, .on_call = on_call };
        server.is_done[h] = !placement->ranks_on[h];
        server.working += !server.is_done[h];
    }
    fence_open(placement, server.rpc, job->hosts.count);
}

void rpc_server_receive(int host, enum control_type type, struct wire_reader *body)
{
    rpc_receive(&server.rpc[host], type, body);
}

void rpc_server_host_done(int host, bool holds_data)
{
    if (!server.job)
        return;
    if (!holds_data) {
        agent_link_release(&server.links[host]);
        rpc_close(&server.rpc[host]);
    }
    if (server.is_done[host])
        return;
    server.is_done[host] = true;
    fence_forget_host(host);
    if (--server.working == 0)
        for (int h = 0; h < server.job->hosts.count; h++)
            agent_link_release(&server.links[h]);
}

void rpc_server_close(void)
{
    if (!server.job)
        return;
    fence_close();
    names_close();
    for (int h = 0; h < server.job->hosts.count; h++)
        rpc_close(&server.rpc[h]);
    free(server.rpc);
    free(server.is_done);
}
