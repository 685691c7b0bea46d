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
    uint32_t owner;
    bool is_read_once;
};

struct question {
    struct list_node node;
    struct rpc *asker;
    uint32_t call_id, awaited;
    struct strings names;
    ev_timer limit;
};

static struct list entries, questions;

static struct published_name *find(const char *name)
{
    LIST_EACH (node, &entries)
        if (strcmp(CONTAINER_OF(node, struct published_name, node)->name, name) == 0)
            return CONTAINER_OF(node, struct published_name, node);
    return NULL;
}

static void remove_entry(struct published_name *entry)
{
    list_remove(&entries, &entry->node);
    free(entry->name);
    free(entry->value);
    free(entry);
}

static void finish(struct question *question, int error, const struct buffer *answer)
{
    rpc_answer(question->asker, question->call_id, error, answer);
    ev_timer_stop(EV_DEFAULT, &question->limit);
    list_remove(&questions, &question->node);
    strings_free(&question->names);
    free(question);
}

static void answer_if_ready(struct question *question)
{
    uint32_t found = 0;
    for (size_t i = 0; i < question->names.count; i++)
        found += find(question->names.items[i]) != NULL;
    if (found < question->awaited)
        return;
    struct buffer answer = { 0 };
    for (size_t i = 0; i < question->names.count; i++) {
        struct published_name *entry = find(question->names.items[i]);
        if (!entry)
            continue;
        wire_put_text(&answer, entry->name);
        wire_put_u32(&answer, entry->owner);
        wire_put_text(&answer, entry->value);
        if (entry->is_read_once)
            remove_entry(entry);
    }
    finish(question, found ? 0 : ENOENT, &answer);
    buffer_free(&answer);
}

void names_publish(struct rpc *asker, uint32_t call_id, struct wire_reader *body)
{
    struct published_name model = { .owner = wire_get_u32(body) };
    model.is_read_once = wire_get_u32(body);
    struct wire_reader pairs = *body;
    bool is_taken = false;
    for (; body->left && !body->failed; wire_get_text(body))
        is_taken |= find(wire_get_text(body)) != NULL;
    while (pairs.left && !body->failed && !is_taken) {
        struct published_name *entry = alloc_zeroed(1, sizeof *entry);
        *entry = model;
        entry->name = wire_get_copy(&pairs);
        entry->value = wire_get_copy(&pairs);
        list_append(&entries, &entry->node);
    }
    rpc_answer(asker, call_id, is_taken ? EEXIST : 0, NULL);
    LIST_EACH (node, &questions)
        answer_if_ready(CONTAINER_OF(node, struct question, node));
}

static void on_limit(struct ev_loop *loop, ev_timer *timer, int events)
{
    finish(CONTAINER_OF(timer, struct question, limit), ETIMEDOUT, NULL);
}

void names_look_up(struct rpc *asker, uint32_t call_id, struct wire_reader *body)
{
    struct question *question = alloc_zeroed(1, sizeof *question);
    *question =
        (struct question){ .asker = asker, .call_id = call_id, .awaited = wire_get_u32(body) };
    int seconds = wire_get_below(body, INT_MAX);
    wire_get_strings(body, &question->names);
    list_append(&questions, &question->node);
    ev_timer_init(&question->limit, on_limit, seconds, 0);
    if (seconds)
        ev_timer_start(EV_DEFAULT, &question->limit);
    answer_if_ready(question);
}

void names_unpublish(struct rpc *asker, uint32_t call_id, struct wire_reader *body)
{
    uint32_t owner = wire_get_u32(body);
    struct strings names = { 0 };
    wire_get_strings(body, &names);
    size_t removed = 0;
    LIST_EACH (node, &entries) {
        struct published_name *entry = CONTAINER_OF(node, struct published_name, node);
        bool is_named = names.count == 0;
        for (size_t i = 0; i < names.count; i++)
            is_named |= strcmp(names.items[i], entry->name) == 0;
        if (is_named && entry->owner == owner && !body->failed) {
            remove_entry(entry);
            removed++;
        }
    }
    rpc_answer(asker, call_id, removed < names.count ? ENOENT : 0, NULL);
    strings_free(&names);
}

void names_close(void)
{
    LIST_EACH (node, &questions)
        finish(CONTAINER_OF(node, struct question, node), ESRCH, NULL);
    LIST_EACH (node, &entries)
        remove_entry(CONTAINER_OF(node, struct published_name, node));
}
