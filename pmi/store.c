#include "pmi/store.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/message.h"

/* No value has a newline, so this one can mark a key that the whole job is known to lack. */
#define ABSENT "\n"

struct store_entry {
    struct list *group;
    struct list_node node;
    char text[]; /* "KEY\0VALUE\0", which compares as the key */
};

struct store {
    void *tree;                 /* of the entries' texts, for tsearch */
    struct list preset, shared; /* an agent's two groups */
    struct buffer journal;      /* a key and a value for each put */
    bool is_partial;
};

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void free_entry(void *text)
{
    struct store_entry *entry = CONTAINER_OF(text, struct store_entry, text);
    list_remove(entry->group, &entry->node);
    free(entry);
}

struct store *store_create(void)
{
    return alloc_zeroed(1, sizeof(struct store));
}

void store_destroy(struct store *store)
{
    tdestroy(store->tree, free_entry);
    buffer_free(&store->journal);
    free(store);
}

static void set(struct store *store, struct list *group, const char *key, const char *value)
{
    struct store_entry *entry =
        alloc_resize(NULL, 1, sizeof *entry + strlen(key) + strlen(value) + 2);
    stpcpy(stpcpy(entry->text, key) + 1, value);
    list_append(entry->group = group, &entry->node);
    char **place = tsearch(entry->text, &store->tree, compare_keys);
    if (!place)
        message_fatal("out of memory");
    if (*place != entry->text) {
        free_entry(*place);
        *place = entry->text;
    }
}

void store_preset(struct store *store, const char *key, const char *value)
{
    set(store, &store->preset, key, value);
}

void store_put(struct store *store, const char *key, const char *value)
{
    set(store, &store->shared, key, value);
    wire_put_text(&store->journal, key);
    wire_put_text(&store->journal, value);
}

const char *store_get(const struct store *store, const char *key)
{
    char **place = tfind(key, &store->tree, compare_keys);
    const char *value = place ? *place + strlen(key) + 1 : ABSENT;
    return strcmp(value, ABSENT) != 0 ? value : NULL;
}

void store_take_journal(struct store *store, struct buffer *out)
{
    buffer_append(out, buffer_bytes(&store->journal), buffer_length(&store->journal));
    buffer_clear(&store->journal);
}

int store_merge(struct store *store, struct wire_reader journals)
{
    return store_merge_into(store, &store->shared, journals);
}

void store_forget(struct store *store)
{
    LIST_EACH (node, &store->shared) {
        char *text = CONTAINER_OF(node, struct store_entry, node)->text;
        tdelete(text, &store->tree, compare_keys);
        free_entry(text);
    }
    store->is_partial = true;
}

bool store_lacks(const struct store *store, const char *key)
{
    return store->is_partial && !store_group_of(store, key);
}

void store_note_fetched(struct store *store, const char *key, bool had_all)
{
    store->is_partial &= !had_all;
    if (store_lacks(store, key))
        set(store, &store->shared, key, ABSENT);
}

int store_merge_into(struct store *store, struct list *group, struct wire_reader journals)
{
    while (journals.left) {
        const char *key = wire_get_text(&journals);
        const char *value = wire_get_text(&journals);
        if (journals.failed || strchr(value, '\n')) /* it would end a get's answer early */
            return -EPROTO;
        set(store, group, key, value);
    }
    return 0;
}

const struct list *store_group_of(const struct store *store, const char *key)
{
    char **place = tfind(key, &store->tree, compare_keys);
    return place ? CONTAINER_OF(*place, struct store_entry, text)->group : NULL;
}

void store_write_group(const struct list *group, struct buffer *out)
{
    LIST_EACH (node, group) {
        const char *key = CONTAINER_OF(node, struct store_entry, node)->text;
        wire_put_text(out, key);
        wire_put_text(out, key + strlen(key) + 1);
    }
}
