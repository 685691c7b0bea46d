#include "pmi/store.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/message.h"

struct store {
    void *tree;            /* of entries, for tsearch */
    struct buffer journal; /* a key and a value for each put */
};

/* An entry is one allocation, "KEY\0VALUE\0", so it compares as its key. */
static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

struct store *store_create(void)
{
    return alloc_zeroed(1, sizeof(struct store));
}

void store_destroy(struct store *store)
{
    tdestroy(store->tree, free);
    buffer_free(&store->journal);
    free(store);
}

void store_preset(struct store *store, const char *key, const char *value)
{
    char *entry = alloc_format("%s%c%s", key, '\0', value);
    char **place = tsearch(entry, &store->tree, compare_keys);
    if (!place)
        message_fatal("out of memory");
    if (*place != entry) {
        free(*place);
        *place = entry;
    }
}

void store_put(struct store *store, const char *key, const char *value)
{
    store_preset(store, key, value);
    wire_put_text(&store->journal, key);
    wire_put_text(&store->journal, value);
}

const char *store_get(const struct store *store, const char *key)
{
    char **place = tfind(key, &store->tree, compare_keys);
    return place ? *place + strlen(key) + 1 : NULL;
}

void store_take_journal(struct store *store, struct buffer *out)
{
    buffer_append(out, buffer_bytes(&store->journal), buffer_length(&store->journal));
    buffer_clear(&store->journal);
}

int store_merge(struct store *store, struct wire_reader journals)
{
    while (journals.left) {
        const char *key = wire_get_text(&journals);
        const char *value = wire_get_text(&journals);
        if (journals.failed || strchr(value, '\n')) /* it would end a get's answer early */
            return -EPROTO;
        store_preset(store, key, value);
    }
    return 0;
}
