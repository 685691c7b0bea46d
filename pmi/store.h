/* store.h - a host's copy of the job's key-value store (PMI-1's KVS).
 * What the host's ranks put is also written to a journal. A fence carries each host's journal to
 * every host in one exchange, so a get never leaves the host. */
#pragma once

#include "common/wire.h"

struct store;

struct store *store_create(void);
void store_destroy(struct store *store);

/* Sets a value that every host knows already, so it is not journalled. */
void store_preset(struct store *store, const char *key, const char *value);
/* Sets a value that the next fence will publish. */
void store_put(struct store *store, const char *key, const char *value);
/* Returns NULL if the key is absent. The value lasts until the key is set again. */
const char *store_get(const struct store *store, const char *key);

/* Appends the puts since the last call to `out`, and empties the journal. */
void store_take_journal(struct store *store, struct buffer *out);
/* Applies any number of journals, laid end to end. Returns 0 or -EPROTO. */
int store_merge(struct store *store, struct wire_reader journals);
