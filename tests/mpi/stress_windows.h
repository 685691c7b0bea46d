/* stress_windows.h - the one-sided steps of stress.c. A round makes its window when it first needs
 * one, so that some rounds have none. */
#pragma once

#include <stddef.h>

#include "stress.h"

enum { SLOT = 300 * KIB };

/* What each rank exposes. */
struct exposed {
    int64_t atomic_count, locked_count; /* each passive step adds one to one of them */
    unsigned char active[SLOT];
    unsigned char passive[][SLOT]; /* one for each origin */
};

static _Thread_local struct {
    MPI_Win win;
    struct exposed *exposed; /* NULL while there is no window */
    bool is_allocated_by_mpi;
    int64_t atomic_count, locked_count; /* what this rank's must come to */
} window;

static inline void need_window(void)
{
    if (window.exposed)
        return;
    MPI_Aint bytes = (MPI_Aint)sizeof(struct exposed) + (MPI_Aint)size * SLOT;
    window.is_allocated_by_mpi = !planned(3);
    if (window.is_allocated_by_mpi) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, self.comm, &window.exposed, &window.win);
    } else {
        window.exposed = allocate(bytes, 1);
        MPI_Win_create(window.exposed, bytes, 1, MPI_INFO_NULL, self.comm, &window.win);
    }
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, self.rank, 0, window.win);
    window.exposed->atomic_count = window.exposed->locked_count = 0;
    MPI_Win_unlock(self.rank, window.win);
    window.atomic_count = window.locked_count = 0;
    MPI_Barrier(self.comm);
}

/* Returns the buffer, which must stay until the put is complete. */
static inline struct buffer put(int salt, int length, int target, MPI_Aint offset)
{
    struct buffer out = any_buffer(length);
    buffer_fill(&out, content(salt), length);
    MPI_Put(out.bytes, out.count, out.type, target, offset, length, MPI_BYTE, window.win);
    maybe_leave();
    return out;
}

/* Under an exclusive lock, even a get and a put lose no update. */
static inline void count_at(int target, bool is_exclusive)
{
    int64_t count, one = 1;
    MPI_Aint offset = offsetof(struct exposed, locked_count);
    if (is_exclusive) {
        MPI_Get(&count, 1, MPI_INT64_T, target, offset, 1, MPI_INT64_T, window.win);
        MPI_Win_flush(target, window.win);
        count++;
        MPI_Put(&count, 1, MPI_INT64_T, target, offset, 1, MPI_INT64_T, window.win);
    } else {
        MPI_Fetch_and_op(&one, &count, MPI_INT64_T, target, offsetof(struct exposed, atomic_count),
                         MPI_SUM, window.win);
    }
    MPI_Win_flush_local(target, window.win);
}

/* Each rank locks some target, whatever that is doing, writes to it, and reads the data back. */
static inline void access_passively(void)
{
    need_window();
    int target = 0, length = planned_length() % SLOT, salt = planned_salt() + self.rank;
    bool is_exclusive = false;
    for (int origin = 0; origin < size; origin++) {
        int its_target = planned(size), its_lock_is_exclusive = planned(2);
        if (its_target == self.rank)
            ++*(its_lock_is_exclusive ? &window.locked_count : &window.atomic_count);
        if (origin == self.rank) {
            target = its_target;
            is_exclusive = its_lock_is_exclusive;
        }
    }
    bool locks_all = !is_exclusive && chosen(2);
    if (locks_all)
        MPI_Win_lock_all(0, window.win);
    else
        MPI_Win_lock(is_exclusive ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, 0, window.win);
    count_at(target, is_exclusive);
    MPI_Aint offset = (MPI_Aint)offsetof(struct exposed, passive) + (MPI_Aint)self.rank * SLOT;
    struct buffer out = put(salt, length, target, offset), in = any_buffer(length);
    MPI_Win_flush(target, window.win);
    buffer_free(&out);
    MPI_Get(in.bytes, in.count, in.type, target, offset, length, MPI_BYTE, window.win);
    maybe_leave();
    if (locks_all)
        MPI_Win_unlock_all(window.win);
    else
        MPI_Win_unlock(target, window.win);
    CHECK(buffer_holds(&in, content(salt), length));
    buffer_free(&in);
}

static inline void open_epoch_with(int member, __typeof__(MPI_Win_post) *open)
{
    MPI_Group all, one;
    MPI_Comm_group(self.comm, &all);
    MPI_Group_incl(all, 1, &member, &one);
    open(one, 0, window.win);
    MPI_Group_free(&one);
    MPI_Group_free(&all);
}

/* The barriers are there because a window must not be locked while it is exposed. */
static inline void access_actively(void)
{
    need_window();
    int shift = planned(size), length = planned_length() % SLOT, salt = planned_salt();
    int target = (self.rank + shift) % size, origin = (self.rank + size - shift) % size;
    bool uses_fences = planned(2);
    MPI_Barrier(self.comm);
    if (uses_fences) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window.win);
    } else {
        open_epoch_with(origin, MPI_Win_post);
        open_epoch_with(target, MPI_Win_start);
    }
    /* Many short puts make a burst. */
    int pieces = chosen(3) ? 0 : chosen(30), piece = length / 100;
    const char *data = content(salt + self.rank);
    MPI_Aint offset = offsetof(struct exposed, active), first = length - pieces * piece;
    for (MPI_Aint at = first; at < length; at += piece)
        MPI_Put(data + at, piece, MPI_BYTE, target, offset + at, piece, MPI_BYTE, window.win);
    struct buffer out = put(salt + self.rank, (int)first, target, offset);
    if (uses_fences) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    } else {
        MPI_Win_complete(window.win);
        MPI_Win_wait(window.win);
    }
    buffer_free(&out);
    CHECK(memcmp(window.exposed->active, content(salt + origin), length) == 0);
    MPI_Barrier(self.comm);
}

/* Call this once every rank has ended its steps. */
static inline void check_and_free_window(void)
{
    if (!window.exposed)
        return;
    MPI_Win_lock(MPI_LOCK_SHARED, self.rank, 0, window.win);
    CHECK(window.exposed->atomic_count == window.atomic_count);
    CHECK(window.exposed->locked_count == window.locked_count);
    MPI_Win_unlock(self.rank, window.win);
    MPI_Win_free(&window.win);
    if (!window.is_allocated_by_mpi)
        free(window.exposed);
    window.exposed = NULL;
}
