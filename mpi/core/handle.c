#include "mpi/core/handle.h"

#include "mpi/core/lock.h"

/* The ABI reserves the values up to this one for its constants. */
enum { LAST_PREDEFINED = 0x3ff };

_Static_assert(HANDLE_HIDDEN < HANDLE_KIND_LIMIT, "the kinds must leave room for the lap");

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

static void *with_lap(uint32_t id, uint32_t lap)
{
    return (void *)(uintptr_t)((uint64_t)lap << 32 | id);
}

/* The lap is known only once the id has been chosen. */
void *handle_create(enum handle_kind kind, void *object)
{
    uint32_t id = idmap_add(table(), kind, object), lap = handle_table.laps;
    idmap_set_kind(&handle_table, id, (int)(lap * HANDLE_KIND_LIMIT + kind));
    return with_lap(id, lap);
}

void handle_set_kind(const void *handle, enum handle_kind kind)
{
    idmap_set_kind(&handle_table, (uint32_t)handle_toint(handle),
                   (int)(handle_lap(handle) * HANDLE_KIND_LIMIT + kind));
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
        if (handle_table.slots[i].kind % HANDLE_KIND_LIMIT == (int)kind)
            visit(handle_table.slots[i].object);
}

bool handle_is_same(const void *own, const void *given)
{
    return given == own || given == handle_fromint(handle_toint(own));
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
    void *handle = handle_fromint(number);
    if (number < IDMAP_FIRST_ID)
        return handle;
    lock_enter();
    const struct idmap_slot *slot = idmap_slot_for(&handle_table, (uint32_t)number);
    if (slot && slot->id == (uint32_t)number)
        handle = with_lap(slot->id, (uint32_t)slot->kind / HANDLE_KIND_LIMIT);
    lock_leave();
    return handle;
}
