#include "mpi/front/handles.h"

#include "common/idmap.h"

enum { FORTRAN_PREDEFINED_LIMIT = 128, FORTRAN_INVALID = -1 };

struct front_index front_index;

/* These are only for an ABI whose Fortran handles are not C's. Its predefined ones count from 0 for
 * each kind, and any other is the core's id. The first is indexed by the core's handle. */
static signed char fortran_numbers[FRONT_PREDEFINED_LIMIT];
static short fortran_in_core[FRONT_KIND_COUNT][FORTRAN_PREDEFINED_LIMIT];

static uint64_t *slot_of(const struct front_predefined *handle)
{
    return front_slot(handle->kind, FRONT_BITS(handle->value));
}

/* About one multiplier in twenty gives no collision. Any other leaves the table empty again. */
static bool fill_slots(uint64_t multiplier)
{
    front_index.multiplier = multiplier;
    const struct front_predefined *next = front_predefined, *end = next + front_predefined_count;
    for (; next < end && !*slot_of(next); next++)
        *slot_of(next) = FRONT_BITS(next->value) * FRONT_PREDEFINED_LIMIT + (unsigned)next->in_core;
    if (next == end)
        return true;
    while (next > front_predefined)
        *slot_of(--next) = 0;
    return false;
}

void front_index_handles(void)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    for (uint64_t multiplier = golden_ratio; !fill_slots(multiplier);)
        multiplier *= golden_ratio;
    /* The core may output a datatype that the ABI has no name for, and the program may use it. */
    for (core_handle handle = 1; handle < FRONT_PREDEFINED_LIMIT; handle++)
        front_index.values[handle] = FRONT_ENCODE(handle);
    for (size_t i = 0; i < COUNT_OF(fortran_numbers); i++)
        fortran_numbers[i] = FORTRAN_INVALID;
    for (size_t i = 0; i < front_predefined_count; i++) {
        const struct front_predefined *handle = &front_predefined[i];
        front_index.values[handle->in_core] = FRONT_BITS(handle->value);
        if (!FRONT_FORTRAN_HANDLES_ARE_THE_SAME) {
            fortran_numbers[handle->in_core] = (signed char)handle->in_fortran;
            fortran_in_core[handle->kind][handle->in_fortran] = (short)handle->in_core;
        }
    }
}

int front_core_to_fortran(core_handle handle)
{
    if (FRONT_FORTRAN_HANDLES_ARE_THE_SAME)
        return (int)front_from_core(handle);
    bool is_named =
        handle < FRONT_PREDEFINED_LIMIT && (!handle || fortran_numbers[handle] != FORTRAN_INVALID);
    return is_named ? fortran_numbers[handle] : (int)handle;
}

uintptr_t front_from_fortran(enum front_kind kind, int number)
{
    if (FRONT_FORTRAN_HANDLES_ARE_THE_SAME)
        return FRONT_BITS(number);
    if (number < 0)
        return 0;
    return front_from_core(
        (core_handle)(number < FORTRAN_PREDEFINED_LIMIT ? fortran_in_core[kind][number] : number));
}

/* The program may compare what it gets with its own handle, so the core restores the lap. */
static uintptr_t restore(enum front_kind kind, int number, core_handle (*from_int)(int))
{
    if (FRONT_FORTRAN_HANDLES_ARE_THE_SAME || number < IDMAP_FIRST_ID)
        return front_from_fortran(kind, number);
    return front_from_core(from_int(number));
}

#define CONVERSIONS(Kind, Call)                                                                    \
    EXPORTED int PMPI_##Call##_toint(MPI_##Kind handle)                                            \
    {                                                                                              \
        return front_to_fortran(FRONT_##Kind, FRONT_BITS(handle));                                 \
    }                                                                                              \
    EXPORTED MPI_##Kind PMPI_##Call##_fromint(int number)                                          \
    {                                                                                              \
        return (MPI_##Kind)restore(FRONT_##Kind, number, core.Call##_fromint);                     \
    }                                                                                              \
    PROFILING_ALIAS(MPI_##Call##_toint);                                                           \
    PROFILING_ALIAS(MPI_##Call##_fromint);

FRONT_KINDS(CONVERSIONS)
