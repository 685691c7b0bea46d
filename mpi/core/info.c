#include "mpi/core/info.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"

static void destructor(void *object)
{
    struct info *info = object;
    strings_free(&info->keys);
    strings_free(&info->values);
}

struct info *info_new(void)
{
    return object_create(sizeof(struct info), HANDLE_INFO, destructor);
}

static int index_of(const struct info *info, const char *key)
{
    for (size_t i = 0; info && i < info->keys.count; i++)
        if (strcmp(info->keys.items[i], key) == 0)
            return (int)i;
    return -1;
}

const char *info_value(const struct info *info, const char *key)
{
    int index = index_of(info, key);
    return index < 0 ? NULL : info->values.items[index];
}

bool info_is_true(const struct info *info, const char *key)
{
    const char *value = info_value(info, key);
    return value && text_has_word(value, "true");
}

void info_put(struct info *info, const char *key, const char *format, ...)
{
    char value[MPI_MAX_INFO_VAL + 1];
    va_list args;
    va_start(args, format);
    vsnprintf(value, sizeof value, format, args);
    va_end(args);
    int index = index_of(info, key);
    if (index < 0) {
        strings_add(&info->keys, key);
        strings_add(&info->values, value);
    } else {
        free(info->values.items[index]);
        info->values.items[index] = alloc_format("%s", value);
    }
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
    strings_add_all(&(*out)->keys, &info->keys);
    strings_add_all(&(*out)->values, &info->values);
    return MPI_SUCCESS;
}

static int check_key(const char *key)
{
    if (*key && strlen(key) < MPI_MAX_INFO_KEY)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_INFO_KEY, "a key has 1 to %d characters", MPI_MAX_INFO_KEY - 1);
}

int info_set(struct info *info, const char *key, const char *value)
{
    if (strlen(value) > MPI_MAX_INFO_VAL)
        return error_set(MPI_ERR_INFO_VALUE, "a value has at most %d characters", MPI_MAX_INFO_VAL);
    int rc = check_key(key);
    if (rc == MPI_SUCCESS)
        info_put(info, key, "%s", value);
    return rc;
}

static void remove_string(struct strings *strings, size_t index)
{
    free(strings->items[index]);
    memmove(&strings->items[index], &strings->items[index + 1],
            (strings->count-- - index) * sizeof(char *));
}

int info_delete(struct info *info, const char *key)
{
    int rc = check_key(key), index = index_of(info, key);
    if (index < 0)
        return rc ? rc : error_set(MPI_ERR_INFO_NOKEY, "there is no key '%s'", key);
    remove_string(&info->keys, (size_t)index);
    remove_string(&info->values, (size_t)index);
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
    int room = (most < MPI_MAX_INFO_VAL ? most : MPI_MAX_INFO_VAL) + 1;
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
    *count = (int)info->keys.count;
    return MPI_SUCCESS;
}

int info_get_key(const struct info *info, int index, char *key)
{
    if (index < 0 || (size_t)index >= info->keys.count)
        return error_set(MPI_ERR_ARG, "n is %d, but there are %zu keys", index, info->keys.count);
    info_copy_text(info->keys.items[index], &(int){ MPI_MAX_INFO_KEY }, key);
    return MPI_SUCCESS;
}
