#include "launcher/head/service/rpc_server.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/head/service/launch_builder.h"

struct rpc_server {
    struct rpc_universe *universe;
    struct list_node node;
    const struct job *job;
    const struct placement *placement;
    struct agent_link *links;
    struct rpc *rpc; /* for each host */
    bool *is_done;   /* for each host */
    int working;     /* hosts that have ranks and are not done */
    struct job_store *store;
    struct rpc_body *description; /* NULL until a host asks for it */
    struct fence_job *fences;
    struct list fetches; /* the struct forwarded of its own hosts */
};

/* A fetch that has been passed on to the host of the rank in question. */
struct forwarded {
    struct rpc *caller; /* NULL once its job has ended */
    uint32_t call_id;
    struct list_node node;
};

static void on_fetched(void *context, int error, struct wire_reader *body)
{
    struct forwarded *call = context;
    if (call->caller) {
        list_remove(&((struct rpc_server *)call->caller->owner)->fetches, &call->node);
        struct buffer answer = { 0 };
        buffer_append(&answer, body->next, body->left);
        rpc_answer(call->caller, call->call_id, error ? ENOENT : 0, &answer);
        buffer_free(&answer);
    }
    free(call);
}

static void forward_fetch(struct rpc_server *server, struct rpc *caller, uint32_t call_id,
                          struct wire_reader *body)
{
    uint32_t rank = wire_get_u32(body);
    const struct rpc_server *owner = rpc_server_find(server->universe, wire_get_text(body));
    struct rpc *holder = owner && rank < (uint32_t)owner->placement->size
                             ? &owner->rpc[owner->placement->ranks[rank].host]
                             : NULL;
    if (!holder || !holder->channel->is_open) {
        rpc_answer(caller, call_id, ENOENT, NULL);
        return;
    }
    struct forwarded *call = alloc_zeroed(1, sizeof *call);
    *call = (struct forwarded){ caller, .call_id = call_id };
    list_append(&server->fetches, &call->node);
    struct buffer request = { 0 };
    wire_put_u32(&request, rank);
    rpc_call(holder, REQUEST_FETCH, &request, on_fetched, call);
    buffer_free(&request);
}

static void describe(struct rpc_server *server, struct rpc *caller, uint32_t call_id)
{
    if (!server->description) {
        server->description = rpc_body_create();
        launch_builder_describe(server->job, server->placement, &server->description->bytes);
    }
    rpc_answer_shared(caller, call_id, server->description);
}

static void on_call(struct rpc *caller, uint32_t call_id, enum request_kind kind,
                    struct wire_reader *body)
{
    struct rpc_server *server = caller->owner;
    switch (kind) {
    case REQUEST_FENCE:
        fence_enter(server->fences, (int)(caller - server->rpc), call_id, body);
        break;
    case REQUEST_KEY:
        job_store_fetch(server->store, (int)(caller - server->rpc), caller, call_id,
                        wire_get_text(body));
        break;
    case REQUEST_FETCH:
        forward_fetch(server, caller, call_id, body);
        break;
    case REQUEST_PUBLISH:
        names_publish(&server->universe->names, caller, call_id, body);
        break;
    case REQUEST_LOOK_UP:
        names_look_up(&server->universe->names, caller, call_id, body);
        break;
    case REQUEST_UNPUBLISH:
        names_unpublish(&server->universe->names, caller, call_id, body);
        break;
    case REQUEST_DESCRIBE:
        describe(server, caller, call_id);
        break;
    case REQUEST_SPAWN:
        server->universe->on_spawn(server->universe, server->job, (int)(caller - server->rpc),
                                   caller, call_id, body);
        break;
    default:
        body->failed = true;
    }
}

struct rpc_server *rpc_server_create(struct rpc_universe *universe, const struct job *job,
                                     const struct placement *placement, struct agent_link *links)
{
    struct rpc_server *server = alloc_zeroed(1, sizeof *server);
    *server = (struct rpc_server){
        .universe = universe,
        .job = job,
        .placement = placement,
        .links = links,
        .rpc = alloc_zeroed((size_t)job->hosts.count, sizeof *server->rpc),
        .is_done = alloc_zeroed((size_t)job->hosts.count, sizeof(bool)),
    };
    for (int h = 0; h < job->hosts.count; h++) {
        server->rpc[h] =
            (struct rpc){ .channel = &links[h].channel, .on_call = on_call, .owner = server };
        server->is_done[h] = !placement->ranks_on[h];
        server->working += !server->is_done[h];
    }
    char *mapping = launch_builder_mapping(job, placement);
    server->store = job_store_create(job->hosts.count, mapping);
    free(mapping);
    server->fences = fence_job_create(&universe->fences, job->name, placement, server->rpc,
                                      job->hosts.count, server->store);
    list_append(&universe->servers, &server->node);
    return server;
}

struct rpc_server *rpc_server_find(const struct rpc_universe *universe, const char *job_name)
{
    LIST_EACH (node, &universe->servers)
        if (strcmp(CONTAINER_OF(node, struct rpc_server, node)->job->name, job_name) == 0)
            return CONTAINER_OF(node, struct rpc_server, node);
    return NULL;
}

void rpc_server_destroy(struct rpc_server *server)
{
    if (!server)
        return;
    fence_job_destroy(server->fences);
    LIST_EACH (node, &server->fetches) /* Another job's host may still answer these. */
        CONTAINER_OF(node, struct forwarded, node)->caller = NULL;
    names_forget_job(&server->universe->names, server);
    list_remove(&server->universe->servers, &server->node);
    job_store_destroy(server->store);
    rpc_body_release(server->description);
    for (int h = 0; h < server->job->hosts.count; h++)
        rpc_close(&server->rpc[h]);
    free(server->rpc);
    free(server->is_done);
    free(server);
}

void rpc_server_receive(struct rpc_server *server, int host, enum control_type type,
                        struct wire_reader *body)
{
    rpc_receive(&server->rpc[host], type, body);
}

void rpc_server_host_done(struct rpc_server *server, int host, bool holds_data)
{
    if (!holds_data) {
        agent_link_release(&server->links[host]);
        rpc_close(&server->rpc[host]);
    }
    if (server->is_done[host])
        return;
    server->is_done[host] = true;
    fence_forget_host(server->fences, host);
    ASSERT(server->working > 0);
    if (--server->working == 0)
        for (int h = 0; h < server->job->hosts.count; h++)
            agent_link_release(&server->links[h]);
}
