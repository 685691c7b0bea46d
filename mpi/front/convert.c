#include "mpi/front/convert.h"

#include "common/alloc.h"

struct abi_status *front_load_status(struct abi_status *into, const MPI_Status *status)
{
    if (front_is_ignored(status))
        return NULL;
    uint64_t bytes = front_status_bytes(status);
    *into = (struct abi_status){ rank_to_core(status->MPI_SOURCE), tag_to_core(status->MPI_TAG),
                                 error_to_core(status->MPI_ERROR),
                                 .is_cancelled = front_status_is_cancelled(status) };
    memcpy(into->bytes, &bytes, sizeof bytes);
    return into;
}

/* Arrays */

/* Returns room for the core's copy of the array at `given`. */
static void *reserve(struct front_array *array, const void *given, MPI_Count count, size_t size)
{
    array->count = given && count > 0 ? (size_t)count : 0;
    if (UNLIKELY(array->count > sizeof array->few / size))
        return array->items = alloc_resize(NULL, array->count, size);
    return array->items = given ? array->few : NULL;
}

#define DEFINE_LOAD(name, Given, Item, converted)                                                  \
    void front_load_##name(struct front_array *array, const Given given[], MPI_Count count)        \
    {                                                                                              \
        Item *items = reserve(array, given, count, sizeof *items); /* NOLINT(*-parentheses) */     \
        for (size_t i = 0, end = array->count; i < end; i++)                                       \
            items[i] = converted;                                                                  \
    }

DEFINE_LOAD(ranks, int, int, rank_to_core(given[i]))
DEFINE_LOAD(distributions, int, int, distribution_to_core(given[i]))
DEFINE_LOAD(infos, MPI_Info, core_handle, FRONT_TO_CORE(Info, given[i]))
DEFINE_LOAD(types, MPI_Datatype, core_handle, FRONT_TO_CORE(Datatype, given[i]))

/* The first loop is vectorised, and is all that is needed unless a request is null or invalid. */
void front_load_requests(struct front_array *array, const MPI_Request given[], MPI_Count count)
{
    core_handle *items = reserve(array, given, count, sizeof *items);
    size_t end = array->count;
    uint32_t common = UINT32_MAX;
#pragma omp simd reduction(& : common)
    for (size_t i = 0; i < end; i++) {
        common &= (uint32_t)FRONT_BITS(given[i]);
        items[i] = FRONT_DECODE(FRONT_BITS(given[i]));
    }
    for (size_t i = 0; !FRONT_IS_ENCODED(common) && i < end; i++)
        items[i] = FRONT_TO_CORE(Request, given[i]);
}

void front_prepare_types(struct front_array *array, const MPI_Datatype types[], MPI_Count count)
{
    core_handle *items = reserve(array, types, count, sizeof *items);
    for (size_t i = 0; i < array->count; i++)
        items[i] = 0;
}

void front_prepare_statuses(struct front_array *array, const MPI_Status *statuses, MPI_Count count)
{
    struct abi_status *items =
        reserve(array, front_is_ignored(statuses) ? NULL : statuses, count, sizeof *items);
    for (size_t i = 0, end = array->count; i < end; i++)
        front_prepare_status(&items[i], statuses);
}

/* A call can only make a request null. */
void front_store_requests(MPI_Request requests[], const struct front_array *array)
{
    const core_handle *items = array->items;
#pragma GCC unroll 8
    for (size_t i = 0, end = array->count; i < end; i++)
        if (items[i] == CORE_REQUEST_NULL)
            requests[i] = MPI_REQUEST_NULL;
}

void front_store_types(MPI_Datatype types[], const struct front_array *array)
{
    const core_handle *items = array->items;
    for (size_t i = 0; i < array->count && items[i]; i++)
        types[i] = (MPI_Datatype)front_from_core(items[i]);
}

void front_store_statuses(MPI_Status *statuses, const struct front_array *array)
{
    const struct abi_status *items = array->items;
    for (size_t i = 0, end = array->count; i < end; i++)
        front_store_status(&statuses[i], &items[i]);
}

/* Outputs */

void front_convert_ranks(int ranks[], int count)
{
    for (int i = 0; i < count; i++)
        ranks[i] = rank_from_core(ranks[i]);
}

/* The order is the last integer of both kinds of array. A distributed one has three arrays before
 * that, of which the first is the distributions. */
void front_convert_contents(MPI_Datatype type, int integers[])
{
    MPI_Count count = 0, other;
    int combiner = 0;
    (void)core.Type_get_envelope_c(FRONT_TO_CORE(Datatype, type), &count, &other, &other, &other,
                                   &combiner); /* the type has just been found valid */
    if (combiner != CORE_COMBINER_SUBARRAY && combiner != CORE_COMBINER_DARRAY)
        return;
    int *order = &integers[count - 1];
    *order = order_from_core(*order);
    ptrdiff_t dimensions = combiner == CORE_COMBINER_DARRAY ? integers[2] : 0;
    for (int *next = order - 3 * dimensions; next < order - 2 * dimensions; next++)
        *next = distribution_from_core(*next);
}

/* The program keeps a pointer to the value, so it gets one into this table. */
static const int *lasting(int value)
{
    static const int values[] = { -4, -3, -2, -1, 0, 1, 2, 3, 4 };
    ASSERT(value >= -4 && value <= 4);
    return &values[value + 4];
}

void front_convert_attribute(int key, void *value)
{
    const int **number = value;
    if (key == MPI_HOST || key == MPI_IO)
        *number = lasting(rank_from_core(**number));
    else if (key == MPI_WIN_CREATE_FLAVOR)
        *number = lasting(flavor_from_core(**number));
    else if (key == MPI_WIN_MODEL)
        *number = lasting(model_from_core(**number));
}

void front_convert_detached(void *buffer)
{
    if (*(void **)buffer == (void *)CORE_BUFFER_AUTOMATIC)
        *(void **)buffer = MPI_BUFFER_AUTOMATIC;
}
