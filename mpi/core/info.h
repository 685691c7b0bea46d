/* info.h - info objects: lists of keys and values. MPI_INFO_NULL arrives as NULL. */
#pragma once

#include "common/text.h"
#include "mpi/core/object.h"
#include "mpi/core/treap.h"

struct info {
    struct object object;
    struct treap *in_order; /* the entries, oldest first */
    void *by_key;           /* the same entries, for tsearch */
    uint64_t added;         /* how many there have ever been */
};

struct info *info_new(void);
/* Returns NULL if the key is not there, or if `info` is NULL. */
const char *info_value(const struct info *info, const char *key);
bool info_is_true(const struct info *info, const char *key);
void info_put(struct info *info, const char *key, const char *format, ...) PRINTF_LIKE(3);
/* Returns text as MPI_Info_get_string does. On entry `*length` is the size of `out`, and on return
 * it is the size that the whole text needs. */
void info_copy_text(const char *text, int *length, char *out);

int info_create(struct info **out);
int info_dup(const struct info *info, struct info **out);
int info_set(struct info *info, const char *key, const char *value);
int info_delete(struct info *info, const char *key);
int info_get(const struct info *info, const char *key, int most, char *value, int *found);
int info_get_string(const struct info *info, const char *key, int *length, char *value, int *found);
int info_get_length(const struct info *info, const char *key, int *length, int *found);
int info_count_keys(const struct info *info, int *count);
int info_get_key(const struct info *info, int index, char *key);
