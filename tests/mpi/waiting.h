/* waiting.h - lets one rank wait, outside MPI, until the other ranks are blocked inside it. */
#pragma once

#include "harness.h"
#include "processes.h"

enum { WAITING_TAG = 32000, UNSEEN_RANK_MS = 50 };

struct process {
    pid_t pid;
    char boot_id[40], pid_namespace[40]; /* where that pid has its meaning */
};

static inline struct process this_process(void)
{
    struct process own = { .pid = getpid() };
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "r");
    CHECK(file && fgets(own.boot_id, sizeof own.boot_id, file) && fclose(file) == 0);
    CHECK(readlink("/proc/self/ns/pid", own.pid_namespace, sizeof own.pid_namespace - 1) > 0);
    return own;
}

/* Other MPIs spin while they wait, and /proc does not show a rank on another machine or in another
 * pod. Such a rank can only be given time to block. */
static inline bool can_see_sleep(const struct process *own, const struct process *other)
{
    return is_muster() && strcmp(own->boot_id, other->boot_id) == 0 &&
           strcmp(own->pid_namespace, other->pid_namespace) == 0;
}

/* Every rank calls this. The others return at once, and must go on to a call that blocks. The
 * watcher returns when each has been seen asleep, or at the time limit, and says which it was. */
static inline bool others_fall_asleep(int watcher)
{
    struct process own = this_process(), *all = allocate(size, sizeof own);
    MPI_Gather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, watcher, WORLD);
    /* A rank that went on earlier would have its messages taken while the watcher still gathers. */
    if (rank != watcher)
        MPI_Recv(NULL, 0, MPI_INT, watcher, WAITING_TAG, WORLD, MPI_STATUS_IGNORE);
    for (int other = 0; rank == watcher && other < size; other++)
        if (other != rank)
            MPI_Send(NULL, 0, MPI_INT, other, WAITING_TAG, WORLD);

    bool is_in_time = true, saw_all = true;
    time_t since = time(NULL);
    for (int other = 0; rank == watcher && other < size; other++) {
        bool is_visible = can_see_sleep(&own, &all[other]);
        saw_all &= is_visible;
        while (other != rank && is_visible && is_in_time && !is_asleep(all[other].pid))
            is_in_time = keep_waiting(since);
    }
    if (!saw_all)
        pause_ms(UNSEEN_RANK_MS);
    free(all);
    return is_in_time;
}
