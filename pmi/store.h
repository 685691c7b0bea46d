/* store.h - a host's copy of the job's key-value store.
 * What its ranks put is also journalled. A fence carries each host's journal to every host in one
 * exchange, so a get never leaves the host. All zeros is an empty store. */
#pragma once

#include "common/wire.h"

struct store {
    void *tree;
    struct buffer journal; /* the puts since the last fence, encoded for store_merge */
};

/* Sets a value that every host knows already. */
void store_preset(struct store *store, const char *key, const char *value);
/* Sets a value that the next fence will publish. */
void store_put(struct store *store, const char *key, const char *value);
/* Returns NULL if the key is absent. */
const char *store_get(const struct store *store, const char *key);
/* Takes in any number of journals, end to end. Returns 0 or -EPROTO. */
int store_merge(struct store *store, struct wire_reader journals);
void store_free(struct store *store);
