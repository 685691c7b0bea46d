#include "mpi/tool/tool.h"

#include <stdlib.h>
#include <string.h>

#include "common/idmap.h"
#include "common/settings.h"
#include "mpi/tool/pvar.h"

static const struct {
    const char *name, *description;
    struct {
        int first, end;
    } members[TOOL_NOTHING + 1];
} categories[TOOL_CATEGORY_COUNT] = {
    { "transports", "How ranks reach each other", { { 0, SETTING_SPIN_US } } },
    { "messages", "Messages", { { SETTING_SPIN_US, SETTING_GPU }, { 0, PVAR_GPUS } } },
    { "gpus", "GPU buffers", { { SETTING_GPU, SETTING_PMIX_LIBRARY }, { PVAR_GPUS, PVAR_COUNT } } },
    { "launching", "How a job is started", { { SETTING_PMIX_LIBRARY, SETTING_COUNT } } },
};

/* A process has one tool interface. */
static int users;
static struct idmap handles;

void *tool_add_handle(enum tool_kind kind, void *object)
{
    return (void *)(uintptr_t)idmap_add(&handles, kind, object);
}

void *tool_find(const void *handle, enum tool_kind kind)
{
    return (uintptr_t)handle >> 32 ? NULL : idmap_find(&handles, (uint32_t)(uintptr_t)handle, kind);
}

void *tool_next_handle(enum tool_kind kind, unsigned *place)
{
    while (*place < handles.count)
        if (handles.slots[(*place)++].kind == (int)kind)
            return (void *)(uintptr_t)handles.slots[*place - 1].id;
    return NULL;
}

void *tool_free_handle(const void *handle)
{
    free(idmap_slot_for(&handles, (uint32_t)(uintptr_t)handle)->object);
    idmap_remove(&handles, (uint32_t)(uintptr_t)handle);
    return NULL;
}

int tool_init(int required, int *provided)
{
    users++;
    *provided = required;
    return MPI_SUCCESS;
}

int tool_finalize(void)
{
    users--;
    for (uint32_t i = 0; i < handles.count && !users; i++)
        if (handles.slots[i].kind)
            tool_free_handle((void *)(uintptr_t)handles.slots[i].id);
    return MPI_SUCCESS;
}

int tool_check(void)
{
    return users ? MPI_SUCCESS : MPI_T_ERR_NOT_INITIALIZED;
}

int tool_count(int count, int *out)
{
    *out = count;
    return MPI_SUCCESS;
}

static int count_members(int index, enum tool_member member)
{
    return categories[index].members[member].end - categories[index].members[member].first;
}

int tool_category_describe(int index, char *name, int *name_length, char *description,
                           int *description_length, int *cvars, int *pvars, int *inner)
{
    if ((size_t)index >= COUNT_OF(categories))
        return MPI_T_ERR_INVALID_INDEX;
    TOOL_PUT_TEXT(categories[index].name, name, name_length);
    TOOL_PUT_TEXT(categories[index].description, description, description_length);
    TOOL_PUT(cvars, count_members(index, TOOL_CVARS));
    TOOL_PUT(pvars, count_members(index, TOOL_PVARS));
    TOOL_PUT(inner, 0);
    return MPI_SUCCESS;
}

int tool_category_find(const char *name, int *index)
{
    for (int i = 0; i < (int)COUNT_OF(categories); i++)
        if (strcmp(name, categories[i].name) == 0)
            return tool_count(i, index);
    return MPI_T_ERR_INVALID_NAME;
}

int tool_category_list(int index, int length, int indices[], enum tool_member member)
{
    if ((size_t)index >= COUNT_OF(categories))
        return MPI_T_ERR_INVALID_INDEX;
    if (length < 0 || (length && !indices))
        return MPI_T_ERR_INVALID;
    for (int i = 0; i < length && i < count_members(index, member); i++)
        indices[i] = categories[index].members[member].first + i;
    return MPI_SUCCESS;
}

int tool_category_count_events(int index, int *count)
{
    return (size_t)index < COUNT_OF(categories) ? tool_count(0, count) : MPI_T_ERR_INVALID_INDEX;
}
