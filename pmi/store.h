/* store.h - a copy of the job's key-value store (PMI-1's KVS), of which each agent has one.
 * What the host's ranks put is also written to a journal, which a fence carries to the head. In a
 * small job the fence brings every host's journal back, so a get never leaves the host. In a large
 * one the copy is partial, and the agent fetches the keys that it lacks from the head's. */
#pragma once

#include "common/list.h"
#include "common/wire.h"

struct store;

struct store *store_create(void);
void store_destroy(struct store *store);

/* Sets a value that no other host needs from this one, so it is not journalled. */
void store_preset(struct store *store, const char *key, const char *value);
/* Sets a value that the next fence will publish. */
void store_put(struct store *store, const char *key, const char *value);
/* Returns NULL if the key is absent. The value lasts until the key is set again, or forgotten. */
const char *store_get(const struct store *store, const char *key);

/* Appends the puts since the last call to `out`, and empties the journal. */
void store_take_journal(struct store *store, struct buffer *out);
/* Applies any number of journals, laid end to end. Returns 0 or -EPROTO. */
int store_merge(struct store *store, struct wire_reader journals);

/* Makes the copy partial. It forgets all but the preset values, since the rest may have changed. */
void store_forget(struct store *store);
/* Whether the job may have this key although this copy does not. */
bool store_lacks(const struct store *store, const char *key);
/* Call it after merging the answer to a fetch of `key`. If that is still absent, so it is in the
 * job. If the answer `had_all` keys, the copy is no longer partial. */
void store_note_fetched(struct store *store, const char *key, bool had_all);

/* The head groups keys by the host that set them last. A group is a list that starts empty, and
 * stays in place for as long as the store. */
int store_merge_into(struct store *store, struct list *group, struct wire_reader journals);
/* Returns NULL if the key is absent. */
const struct list *store_group_of(const struct store *store, const char *key);
/* Appends a group's keys and values as a journal. */
void store_write_group(const struct list *group, struct buffer *out);
