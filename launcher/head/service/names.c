#include "launcher/head/service/names.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/list.h"

struct published_name {
    struct list_node node;
    char *name, *value;
    const void *job;   /* the `owner` of the rpc through which it came */
    uint32_t owner;    /* that job's rank that may unpublish it */
    bool is_read_once; /* The first look-up removes it. */
};

/* A REQUEST_LOOK_UP that has not been answered. */
struct lookup {
    struct names *service;
    struct list_node node;
    struct rpc *caller;
    uint32_t call_id;
    struct strings wanted;
    uint32_t awaited; /* how many of those must be published */
    ev_timer limit;
};

static struct published_name *find(const struct names *names, const char *name)
{
    LIST_EACH (node, &names->entries)
        if (strcmp(CONTAINER_OF(node, struct published_name, node)->name, name) == 0)
            return CONTAINER_OF(node, struct published_name, node);
    return NULL;
}

static void remove_entry(struct names *names, struct published_name *entry)
{
    list_remove(&names->entries, &entry->node);
    free(entry->name);
    free(entry->value);
    free(entry);
}

static void finish(struct lookup *lookup, int error, const struct buffer *answer)
{
    rpc_answer(lookup->caller, lookup->call_id, error, answer);
    ev_timer_stop(EV_DEFAULT, &lookup->limit);
    list_remove(&lookup->service->lookups, &lookup->node);
    strings_free(&lookup->wanted);
    free(lookup);
}

static void answer_if_ready(struct lookup *lookup)
{
    uint32_t found = 0;
    for (size_t i = 0; i < lookup->wanted.count; i++)
        found += find(lookup->service, lookup->wanted.items[i]) != NULL;
    if (found < lookup->awaited)
        return;
    struct buffer answer = { 0 };
    for (size_t i = 0; i < lookup->wanted.count; i++) {
        struct published_name *entry = find(lookup->service, lookup->wanted.items[i]);
        if (!entry)
            continue;
        wire_put_text(&answer, entry->name);
        wire_put_u32(&answer, entry->owner);
        wire_put_text(&answer, entry->value);
        if (entry->is_read_once)
            remove_entry(lookup->service, entry);
    }
    finish(lookup, found ? 0 : ENOENT, &answer);
    buffer_free(&answer);
}

void names_publish(struct names *names, struct rpc *caller, uint32_t call_id,
                   struct wire_reader *body)
{
    struct published_name model = { .job = caller->owner, .owner = wire_get_u32(body) };
    model.is_read_once = wire_get_u32(body);
    /* The names are published all or none, so a first pass checks them. */
    struct wire_reader pairs = *body;
    bool is_taken = false;
    for (; body->left && !body->failed; wire_get_text(body))
        is_taken |= find(names, wire_get_text(body)) != NULL;
    while (pairs.left && !body->failed && !is_taken) {
        struct published_name *entry = alloc_zeroed(1, sizeof *entry);
        *entry = model;
        entry->name = wire_get_copy(&pairs);
        entry->value = wire_get_copy(&pairs);
        list_append(&names->entries, &entry->node);
    }
    rpc_answer(caller, call_id, is_taken ? EEXIST : 0, NULL);
    LIST_EACH (node, &names->lookups)
        answer_if_ready(CONTAINER_OF(node, struct lookup, node));
}

static void on_limit(struct ev_loop *loop, ev_timer *timer, int events)
{
    finish(CONTAINER_OF(timer, struct lookup, limit), ETIMEDOUT, NULL);
}

void names_look_up(struct names *names, struct rpc *caller, uint32_t call_id,
                   struct wire_reader *body)
{
    struct lookup *lookup = alloc_zeroed(1, sizeof *lookup);
    *lookup = (struct lookup){
        .service = names, .caller = caller, .call_id = call_id, .awaited = wire_get_u32(body)
    };
    int seconds = wire_get_below(body, INT_MAX);
    wire_get_strings(body, &lookup->wanted);
    list_append(&names->lookups, &lookup->node);
    ev_timer_init(&lookup->limit, on_limit, seconds, 0);
    if (seconds)
        ev_timer_start(EV_DEFAULT, &lookup->limit);
    answer_if_ready(lookup);
}

void names_unpublish(struct names *names, struct rpc *caller, uint32_t call_id,
                     struct wire_reader *body)
{
    uint32_t owner = wire_get_u32(body);
    struct strings given = { 0 };
    wire_get_strings(body, &given);
    size_t removed = 0;
    LIST_EACH (node, &names->entries) {
        struct published_name *entry = CONTAINER_OF(node, struct published_name, node);
        bool is_named = given.count == 0;
        for (size_t i = 0; i < given.count; i++)
            is_named |= strcmp(given.items[i], entry->name) == 0;
        if (is_named && entry->job == caller->owner && entry->owner == owner && !body->failed) {
            remove_entry(names, entry);
            removed++;
        }
    }
    rpc_answer(caller, call_id, removed < given.count ? ENOENT : 0, NULL);
    strings_free(&given);
}

void names_forget_job(struct names *names, const void *job)
{
    LIST_EACH (node, &names->lookups)
        if (CONTAINER_OF(node, struct lookup, node)->caller->owner == job)
            finish(CONTAINER_OF(node, struct lookup, node), ESRCH, NULL);
    LIST_EACH (node, &names->entries)
        if (CONTAINER_OF(node, struct published_name, node)->job == job)
            remove_entry(names, CONTAINER_OF(node, struct published_name, node));
}
