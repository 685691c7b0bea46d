/* wait_table.h - where each rank of a host writes what it waits for, so that its agent can tell the
 * user. It is shared memory that ranks inherit. Writing costs no system call, and the agent can
 * read it whatever state the rank is in. A reading may be torn, so it is good only for showing. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define WAIT_TABLE_VARIABLE "MUSTER_BOARD_FD"

enum { WAIT_NO_PEER = -1 };

/* It reads: `before`, then the peer if there is one, then `after`. */
struct wait_text {
    char before[64];
    int32_t peer; /* a rank of the job */
    char after[124];
};

struct wait_table_entry {
    _Atomic enum wait_table_state {
        WAIT_STATE_UNUSED,
        WAIT_STATE_RUNNING,
        WAIT_STATE_WAITING
    } state;
    struct wait_text wait;
    char polling_call[48];
    _Atomic int64_t polled_at; /* when that call last found nothing, as now_ns() tells time */
};

/* Returns an inheritable descriptor, or -errno. */
int wait_table_create(int rank_count);
bool wait_table_read(int fd, int local_rank, struct wait_table_entry *out);
/* Maps a rank's entry for good. Returns NULL if there is no board. */
struct wait_table_entry *wait_table_join(int local_rank);
