/* profile.h - counts and times this rank's calls and messages, in its record of
 * common/profile_table.h. Without --profile and --trace it has none, and each hook is one branch.
 * The caller of any function here holds the library's lock. */
#pragma once

#include "common/profile_table.h"

/* NULL unless this rank is being profiled. */
extern struct profile_record *profile_record;

/* These go around the time for which MPI runs. `record` may be NULL. */
void profile_start(struct profile_record *record);
void profile_stop(void);

/* These go around a call, if there is a record. `call` is below PROFILE_CALLS, and stands for the
 * name. `peer` is the rank that the call names, or else MPI_ANY_SOURCE. */
void profile_begin_call(int call, const char *name, bool is_poll, int peer,
                        uint64_t bytes) NOINLINE;
void profile_end_call(void) NOINLINE;
/* Comes before the end of a receive, which knows only then what it has got. */
void profile_note_received(int peer, uint64_t bytes) NOINLINE;

void profile_add_message(const char *transport, size_t length) NOINLINE;

static inline void profile_note_message(const char *transport, size_t length)
{
    if (UNLIKELY(profile_record))
        profile_add_message(transport, length);
}
