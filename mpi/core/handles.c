#include "mpi/core/handles.h"

struct idmap handle_table;

void handle_predefine(const void *handle, enum handle_kind kind, void *object)
{
    idmap_place(&handle_table, (uint32_t)handle_toint(handle), kind, object);
}

void *handle_create(enum handle_kind kind, void *object)
{
    return handle_fromint((int)idmap_add(&handle_table, kind, object));
}

void handle_destroy(const void *handle)
{
    idmap_remove(&handle_table, (uint32_t)handle_toint(handle));
}

void handles_release_all(enum handle_kind kind, void (*release)(void *object))
{
    for (uint32_t i = 0; i < handle_table.count; i++) {
        struct idmap_slot slot = handle_table.slots[i];
        if (slot.kind == (int)kind && !handle_is_predefined(handle_fromint((int)slot.id)))
            release(slot.object);
    }
}

void handles_close(void)
{
    idmap_free(&handle_table);
}

bool handle_is_predefined(const void *handle)
{
    return (uintptr_t)handle <= IDMAP_SLOT_MASK;
}

int handle_toint(const void *handle)
{
    return (int)(intptr_t)handle;
}

void *handle_fromint(int number)
{
    return (void *)(intptr_t)number;
}
