/* profiled.h - how the generated entry points describe their calls to mpi/core/profile.h.
 * profiled.py chooses the arguments. Buffers have not been checked yet, so they may be invalid. */
#pragma once

#include "mpi/coll/buffer_layout.h"
#include "mpi/core/profile.h"
#include "mpi/engine/status.h"

/* Yields the result of `call`. The other two are evaluated only if the rank is being profiled. */
#define PROFILED(before, call, after)                                                              \
    ({                                                                                             \
        if (UNLIKELY(profile_record))                                                              \
            (before);                                                                              \
        rc = (call);                                                                               \
        if (UNLIKELY(profile_record))                                                              \
            (after);                                                                               \
        rc;                                                                                        \
    })

static inline uint64_t profiled_bytes(struct data data)
{
    return data.type && data.count > 0 && data.base != MPI_IN_PLACE ? data_size(&data) : 0;
}

/* Returns the size of `count` blocks, from the one numbered `first`. */
static inline uint64_t profiled_blocks(const struct buffer_layout *layout, int first, int count)
{
    struct data block = layout->first;
    if (layout->form == BUFFER_FORM_UNIFORM)
        return profiled_bytes(block) * (uint64_t)count;
    uint64_t bytes = 0;
    for (int i = first; layout->counts.values && i < first + count; i++) {
        block.count = numbers_at(layout->counts, i);
        block.type = layout->types ? datatype_of(layout->types[i]) : block.type;
        bytes += profiled_bytes(block);
    }
    return bytes;
}

/* Returns a status in which a blocking receive can say what it has got. One spare serves all
 * threads, since a receive holds the lock from filling it in until it ends. */
static inline MPI_Status *profiled_status(MPI_Status *given)
{
    static MPI_Status spare;
    return given == MPI_STATUS_IGNORE ? &spare : given;
}

static inline void profiled_end_receive(int rc, const MPI_Status *status)
{
    MPI_Count bytes;
    if (rc == MPI_SUCCESS && status_count(status, datatype_byte, &bytes) == MPI_SUCCESS)
        profile_note_received(status->MPI_SOURCE, (uint64_t)bytes);
    profile_end_call();
}
