#include "launcher/head/service/job_store.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "pmi/mapping.h"
#include "pmi/store.h"

/* An agent gets everything after this many fetches, and one more for every so many hosts. A halo
 * exchange and a few collectives stay below that. */
enum { FEW_FETCHES = 32, HOSTS_PER_FETCH = 16 };

struct fetch {
    struct list_node node;
    struct rpc *caller;
    uint32_t call_id;
    const struct list *group; /* or NULL */
};

struct job_store {
    /* A channel keeps each answer until it is acknowledged, so they must not all go at once. */
    struct list fetches;
    ev_prepare answer_fetches;
    struct store *keys;
    struct rpc_body *mapping;    /* the answer that has only the mapping, which may be long */
    struct rpc_body *everything; /* NULL until an agent needs it */
    int host_count;
    struct {
        struct list keys;
        int fetches; /* by its agent, since the last fence */
    } hosts[];
};

static void answer_fetches(struct ev_loop *loop, ev_prepare *watcher, int events)
{
    struct job_store *store = CONTAINER_OF(watcher, struct job_store, answer_fetches);
    while (store->fetches.first && !channel_budget_is_spent()) {
        struct fetch *fetch = CONTAINER_OF(store->fetches.first, struct fetch, node);
        struct buffer answer = { 0 };
        wire_put_u32(&answer, false);
        store_write_group(fetch->group ? fetch->group : &(struct list){ 0 }, &answer);
        rpc_answer(fetch->caller, fetch->call_id, 0, &answer);
        buffer_free(&answer);
        list_remove(&store->fetches, &fetch->node);
        free(fetch);
    }
    if (!store->fetches.first)
        ev_prepare_stop(loop, watcher);
}

struct job_store *job_store_create(int host_count, const char *mapping)
{
    struct job_store *store =
        alloc_zeroed(1, sizeof *store + (size_t)host_count * sizeof *store->hosts);
    *store = (struct job_store){ .keys = store_create(),
                                 .mapping = rpc_body_create(),
                                 .host_count = host_count };
    ev_prepare_init(&store->answer_fetches, answer_fetches);
    store_preset(store->keys, MAPPING_LONG_KEY, mapping);
    wire_put_u32(&store->mapping->bytes, false);
    store_write_group(store_group_of(store->keys, MAPPING_LONG_KEY), &store->mapping->bytes);
    return store;
}

void job_store_destroy(struct job_store *store)
{
    ev_prepare_stop(EV_DEFAULT, &store->answer_fetches);
    LIST_EACH (node, &store->fetches)
        free(CONTAINER_OF(node, struct fetch, node));
    store_destroy(store->keys);
    rpc_body_release(store->mapping);
    rpc_body_release(store->everything);
    free(store);
}

int job_store_merge(struct job_store *store, int host, struct wire_reader journal)
{
    store->hosts[host].fetches = 0;
    rpc_body_release(store->everything);
    store->everything = NULL;
    return store_merge_into(store->keys, &store->hosts[host].keys, journal);
}

static struct rpc_body *pack_everything(const struct job_store *store)
{
    struct rpc_body *body = rpc_body_create();
    wire_put_u32(&body->bytes, true);
    store_write_group(store_group_of(store->keys, MAPPING_LONG_KEY), &body->bytes);
    for (int host = 0; host < store->host_count; host++)
        store_write_group(&store->hosts[host].keys, &body->bytes);
    return body;
}

void job_store_fetch(struct job_store *store, int host, struct rpc *caller, uint32_t call_id,
                     const char *key)
{
    if (strcmp(key, MAPPING_LONG_KEY) == 0) {
        rpc_answer_shared(caller, call_id, store->mapping);
    } else if (++store->hosts[host].fetches > FEW_FETCHES + store->host_count / HOSTS_PER_FETCH) {
        store->everything = store->everything ? store->everything : pack_everything(store);
        rpc_answer_shared(caller, call_id, store->everything);
    } else {
        struct fetch *fetch = alloc_zeroed(1, sizeof *fetch);
        *fetch = (struct fetch){ .caller = caller,
                                 .call_id = call_id,
                                 .group = store_group_of(store->keys, key) };
        list_append(&store->fetches, &fetch->node);
        ev_prepare_start(EV_DEFAULT, &store->answer_fetches);
    }
}
