#include "mpi/core/info.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/message.h"
#include "mpi/core/abi_values.h"

struct info_entry {
    struct treap node; /* its key is the number of entries that were added before this one */
    char *key, *value;
};

static void free_entry(void *any)
{
    struct info_entry *entry = any;
    free(entry->key);
    free(entry->value);
    free(entry);
}

static void destructor(void *object)
{
    tdestroy(((struct info *)object)->by_key, free_entry);
}

struct info *info_new(void)
{
    return object_create(sizeof(struct info), HANDLE_INFO, destructor);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct info_entry *)a)->key, ((const struct info_entry *)b)->key);
}

static struct info_entry *find_entry(const struct info *info, const char *key)
{
    struct info_entry **found =
        info ? tfind(&(struct info_entry){ .key = (char *)key }, &info->by_key, compare_keys)
             : NULL;
    return found ? *found : NULL;
}

/* Returns NULL past the last. */
static const struct info_entry *entry_at(const struct info *info, size_t index)
{
    return (const struct info_entry *)treap_at(info->in_order, index);
}

static struct info_entry *add_entry(struct info *info, const char *key)
{
    struct info_entry *entry = alloc_zeroed(1, sizeof *entry);
    entry->key = alloc_format("%s", key);
    entry->node.key = info->added++;
    treap_insert(&info->in_order, &entry->node);
    if (!tsearch(entry, &info->by_key, compare_keys))
        message_fatal("out of memory");
    return entry;
}

const char *info_value(const struct info *info, const char *key)
{
    const struct info_entry *entry = find_entry(info, key);
    return entry ? entry->value : NULL;
}

bool info_is_true(const struct info *info, const char *key)
{
    const char *value = info_value(info, key);
    return value && text_has_word(value, "true");
}

void info_put(struct info *info, const char *key, const char *format, ...)
{
    if (strlen(key) >= (size_t)abi_values.max_info_key) /* a hint that the program could not read */
        return;
    char value[MPI_MAX_INFO_VAL + 1];
    va_list args;
    va_start(args, format);
    vsnprintf(value, min_size(sizeof value, (size_t)abi_values.max_info_val + 1), format, args);
    va_end(args);
    struct info_entry *entry = find_entry(info, key);
    if (!entry)
        entry = add_entry(info, key);
    free(entry->value);
    entry->value = alloc_format("%s", value);
}

void info_copy_text(const char *text, int *length, char *out)
{
    if (*length > 0 && out)
        snprintf(out, (size_t)*length, "%s", text);
    *length = (int)strlen(text) + 1;
}

int info_create(struct info **out)
{
    *out = info_new();
    return MPI_SUCCESS;
}

int info_dup(const struct info *info, struct info **out)
{
    *out = info_new();
    const struct info_entry *entry;
    for (size_t i = 0; (entry = entry_at(info, i)); i++)
        add_entry(*out, entry->key)->value = alloc_format("%s", entry->value);
    return MPI_SUCCESS;
}

static int check_key(const char *key)
{
    if (*key && strlen(key) < (size_t)abi_values.max_info_key)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_INFO_KEY, "a key has 1 to %d characters", abi_values.max_info_key - 1);
}

int info_set(struct info *info, const char *key, const char *value)
{
    if (strlen(value) > (size_t)abi_values.max_info_val)
        return error_set(MPI_ERR_INFO_VALUE, "a value has at most %d characters",
                         abi_values.max_info_val);
    int rc = check_key(key);
    if (rc == MPI_SUCCESS)
        info_put(info, key, "%s", value);
    return rc;
}

int info_delete(struct info *info, const char *key)
{
    int rc = check_key(key);
    struct info_entry *entry = find_entry(info, key);
    if (!entry)
        return rc ? rc : error_set(MPI_ERR_INFO_NOKEY, "there is no key '%s'", key);
    treap_remove(&info->in_order, entry->node.key);
    tdelete(entry, &info->by_key, compare_keys);
    free_entry(entry);
    return MPI_SUCCESS;
}

int info_get_string(const struct info *info, const char *key, int *length, char *value, int *found)
{
    const char *text = info_value(info, key);
    if ((*found = text != NULL))
        info_copy_text(text, length, value);
    return check_key(key);
}

int info_get(const struct info *info, const char *key, int most, char *value, int *found)
{
    int room = (most < abi_values.max_info_val ? most : abi_values.max_info_val) + 1;
    return info_get_string(info, key, &room, value, found);
}

int info_get_length(const struct info *info, const char *key, int *length, int *found)
{
    int room = 0, rc = info_get_string(info, key, &room, NULL, found);
    if (*found)
        *length = room - 1;
    return rc;
}

int info_count_keys(const struct info *info, int *count)
{
    *count = (int)treap_count(info->in_order);
    return MPI_SUCCESS;
}

int info_get_key(const struct info *info, int index, char *key)
{
    const struct info_entry *entry = index < 0 ? NULL : entry_at(info, (size_t)index);
    if (!entry)
        return error_set(MPI_ERR_ARG, "n is %d, but there are %zu keys", index,
                         treap_count(info->in_order));
    info_copy_text(entry->key, &(int){ abi_values.max_info_key }, key);
    return MPI_SUCCESS;
}
