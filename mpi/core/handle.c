#include "mpi/core/handle.h"

/* The ABI reserves the values up to this one for its constants. */
enum { LAST_PREDEFINED = 0x3ff };

struct idmap handle_table;

static struct idmap *table(void)
{
    if (UNLIKELY(handle_table.count == 0))
        idmap_place(&handle_table, LAST_PREDEFINED, 0, NULL);
    return &handle_table;
}

void handle_predefine(const void *handle, enum handle_kind kind, void *object)
{
    idmap_place(table(), (uint32_t)handle_toint(handle), kind, object);
}

void *handle_create(enum handle_kind kind, void *object)
{
    return handle_fromint((int)idmap_add(table(), kind, object));
}

void handle_set_kind(const void *handle, enum handle_kind kind)
{
    idmap_set_kind(&handle_table, (uint32_t)handle_toint(handle), kind);
}

void handle_destroy(const void *handle)
{
    if (handle_is_predefined(handle))
        handle_set_kind(handle, 0);
    else
        idmap_remove(&handle_table, (uint32_t)handle_toint(handle));
}

void handle_each(enum handle_kind kind, void (*visit)(void *object))
{
    for (uint32_t i = 0; i < handle_table.count; i++)
        if (handle_table.slots[i].kind == (int)kind)
            visit(handle_table.slots[i].object);
}

bool handle_is_predefined(const void *handle)
{
    return handle && (uintptr_t)handle <= LAST_PREDEFINED;
}

int handle_toint(const void *handle)
{
    return (int)(intptr_t)handle;
}

void *handle_fromint(int number)
{
    return (void *)(intptr_t)number;
}
