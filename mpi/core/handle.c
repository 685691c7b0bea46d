#include "mpi/core/handle.h"

#include "mpi/core/abi_values.h"

/* The ABI reserves the values up to this one for its constants. */
enum { LAST_PREDEFINED = 0x3ff };

_Static_assert(HANDLE_HIDDEN <= INT32_MAX >> HANDLE_KIND_SHIFT, "too many kinds of handle");

struct idmap handle_table = { .has_unlocked_readers = true };

static struct idmap *table(void)
{
    if (UNLIKELY(handle_table.count == 0))
        idmap_place(&handle_table, LAST_PREDEFINED, 0, NULL);
    return &handle_table;
}

static uint32_t id_of(const void *handle)
{
    return (uint32_t)(uintptr_t)handle;
}

static uint32_t lap_of(const void *handle)
{
    return (uint32_t)((uint64_t)(uintptr_t)handle >> 32);
}

static void *handle_of(uint32_t id, uint32_t lap)
{
    return (void *)(uintptr_t)((uint64_t)lap << 32 | id);
}

static int kind_in_table(enum handle_kind kind, uint32_t lap)
{
    return (int)((uint32_t)kind << HANDLE_KIND_SHIFT | lap);
}

void handle_predefine(const void *handle, enum handle_kind kind, void *object)
{
    idmap_place(table(), id_of(handle), kind_in_table(kind, 0), object);
}

/* The lap is known only once the id has been chosen. */
void *handle_create(enum handle_kind kind, void *object)
{
    uint32_t id = idmap_add(table(), kind, object);
    void *handle =
        handle_of(id, abi_values.has_short_handles ? 0 : handle_table.laps & HANDLE_LAP_MASK);
    handle_set_kind(handle, kind);
    return handle;
}

void handle_set_kind(const void *handle, enum handle_kind kind)
{
    idmap_set_kind(&handle_table, id_of(handle), kind_in_table(kind, lap_of(handle)));
}

void handle_destroy(const void *handle)
{
    if (handle_is_predefined(handle))
        handle_set_kind(handle, 0);
    else
        idmap_remove(&handle_table, id_of(handle));
}

void handle_each(enum handle_kind kind, void (*visit)(void *object))
{
    for (uint32_t i = 0; i < handle_table.count; i++)
        if (handle_table.slots[i].kind >> HANDLE_KIND_SHIFT == (int)kind)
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

void *handle_restore(int number)
{
    const struct idmap *snapshot = number < IDMAP_FIRST_ID ? NULL : handle_table.snapshot;
    const struct idmap_slot *slot = snapshot ? idmap_slot_for(snapshot, (uint32_t)number) : NULL;
    if (!slot || slot->id != (uint32_t)number || !slot->kind)
        return handle_fromint(number);
    return handle_of(slot->id, (uint32_t)slot->kind & HANDLE_LAP_MASK);
}
