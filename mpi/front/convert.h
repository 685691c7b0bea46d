/* convert.h - converts the arguments that are not a single handle or constant. The generated entry
 * points use these as mpi/api/front_kinds.py directs. */
#pragma once

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "mpi/front/handles.h"

/* Special addresses. Any other is returned unchanged. */

static inline void *front_buffer(const void *buffer)
{
    const uintptr_t near = 16; /* each special address is this near to 0, so one branch will do */
    if (!UNLIKELY((uintptr_t)buffer + near < 2 * near))
        return (void *)buffer;
    return buffer == MPI_IN_PLACE           ? (void *)CORE_IN_PLACE
           : buffer == MPI_BUFFER_AUTOMATIC ? (void *)CORE_BUFFER_AUTOMATIC
                                            : (void *)buffer;
}

static inline int *front_weights(const int *weights)
{
    return weights == MPI_UNWEIGHTED      ? (int *)CORE_UNWEIGHTED
           : weights == MPI_WEIGHTS_EMPTY ? (int *)CORE_WEIGHTS_EMPTY
                                          : (int *)weights;
}

static inline MPI_T_pvar_handle front_pvar_handle(MPI_T_pvar_handle handle)
{
    return handle == MPI_T_PVAR_ALL_HANDLES ? (MPI_T_pvar_handle)CORE_T_PVAR_ALL_HANDLES : handle;
}

/* Statuses. The first two return what to pass to the core. */

static inline bool front_is_ignored(const MPI_Status *status)
{
    return !status || status == MPI_STATUS_IGNORE;
}

/* For a status that the core reads. */
struct abi_status *front_load_status(struct abi_status *into, const MPI_Status *status);

/* For one that it may write. It writes the error alone, or all the rest, or both. */
static inline struct abi_status *front_prepare_status(struct abi_status *into,
                                                      const MPI_Status *status)
{
    into->source = into->tag = into->error = ABI_UNSET;
    return front_is_ignored(status) ? NULL : into;
}

static inline void front_store_status(MPI_Status *status, const struct abi_status *from)
{
    int source = from->source, tag = from->tag;
    if (source == CORE_ANY_SOURCE && tag == CORE_ANY_TAG) { /* as for every send */
        source = MPI_ANY_SOURCE;
        tag = MPI_ANY_TAG;
    } else if (UNLIKELY((source | tag) < 0)) {
        source = rank_from_core(source);
        tag = tag_from_core(tag);
    }
    if (source != ABI_UNSET) {
        uint64_t bytes;
        memcpy(&bytes, from->bytes, sizeof bytes);
        status->MPI_SOURCE = source;
        status->MPI_TAG = tag;
        front_status_set(status, bytes, from->is_cancelled);
    }
    if (UNLIKELY(from->error != ABI_UNSET))
        status->MPI_ERROR = error_from_core(from->error);
}

/* Arrays */

/* The core's copy of an array. It may point into itself, so it must not be copied. */
struct front_array {
    void *items; /* `few`, an allocation, or NULL if the program's pointer is */
    size_t count;
    max_align_t few[2048 / sizeof(max_align_t)];
};

/* One of these comes before the call. A negative count is taken for 0, and the core refuses it. */
void front_load_ranks(struct front_array *array, const int given[], MPI_Count count);
void front_load_distributions(struct front_array *array, const int given[], MPI_Count count);
void front_load_infos(struct front_array *array, const MPI_Info given[], MPI_Count count);
void front_load_requests(struct front_array *array, const MPI_Request given[], MPI_Count count);
void front_load_types(struct front_array *array, const MPI_Datatype given[], MPI_Count count);
void front_prepare_types(struct front_array *array, const MPI_Datatype types[], MPI_Count count);
void front_prepare_statuses(struct front_array *array, const MPI_Status *statuses, MPI_Count count);

/* These write back what the call has changed. */
void front_store_requests(MPI_Request requests[], const struct front_array *array);
void front_store_types(MPI_Datatype types[], const struct front_array *array);
void front_store_statuses(MPI_Status *statuses, const struct front_array *array);

static inline void front_array_free(struct front_array *array)
{
    if (UNLIKELY(array->items && array->items != array->few))
        free(array->items);
}

/* These convert in place what a successful call has output. */

void front_convert_ranks(int ranks[], int count);
/* The integers of MPI_Type_get_contents. */
void front_convert_contents(MPI_Datatype type, int integers[]);
/* `value` points to the attribute's value, and `buffer` to the address of a detached buffer. */
void front_convert_attribute(int key, void *value);
void front_convert_detached(void *buffer);
