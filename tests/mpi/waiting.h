/* waiting.h - lets one rank wait, outside MPI, until the other ranks are blocked inside it. */
#pragma once

#include "harness.h"
#include "processes.h"

enum {
    WAITING_TAG = 32000,
    UNSEEN_RANK_MS = 50,
    /* Muster uses far less of either before it goes to sleep. */
    SPIN_MS = 300,
    SPIN_SWITCHES = 200,
};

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

/* /proc does not show a rank on another machine or in another pod. */
static inline bool is_visible(const struct process *own, const struct process *other)
{
    return strcmp(own->boot_id, other->boot_id) == 0 &&
           strcmp(own->pid_namespace, other->pid_namespace) == 0;
}

/* What a process has used while it was not asleep. */
struct usage {
    long cpu_ms;
    long switches; /* times that it yielded its CPU or was preempted */
};

static inline struct usage usage_of(pid_t pid)
{
    static const char field[] = "nonvoluntary_ctxt_switches:";
    clockid_t clock;
    struct timespec used;
    CHECK(clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &used) == 0);
    struct usage usage = { .cpu_ms = used.tv_sec * 1000 + used.tv_nsec / 1000000 };
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *file = fopen(line, "r");
    CHECK(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            usage.switches = strtol(line + strlen(field), NULL, 10);
    fclose(file);
    return usage;
}

/* A blocked rank usually sleeps, but it spins under other MPIs, and when UCX has a send pending.
 * Spinning shows as CPU time on an idle machine, and as yields on a busy one. */
static inline bool is_blocked(pid_t pid, struct usage before)
{
    struct usage now = usage_of(pid);
    return is_asleep(pid) || now.cpu_ms - before.cpu_ms >= SPIN_MS ||
           now.switches - before.switches >= SPIN_SWITCHES;
}

/* Every rank calls this. The others return at once, and must go on to a call that blocks. The
 * watcher returns when it has seen each of them blocked. A rank that it cannot see is only given
 * some time. */
static inline void await_blocked_ranks(int watcher)
{
    struct process own = this_process(), *all = allocate(size, sizeof own);
    MPI_Gather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, watcher, WORLD);
    /* A rank that went on earlier would have its messages taken while the watcher still gathers. */
    if (rank != watcher)
        MPI_Recv(NULL, 0, MPI_INT, watcher, WAITING_TAG, WORLD, MPI_STATUS_IGNORE);
    for (int other = 0; rank == watcher && other < size; other++)
        if (other != rank)
            MPI_Send(NULL, 0, MPI_INT, other, WAITING_TAG, WORLD);

    bool sees_all = true;
    for (int other = 0; rank == watcher && other < size; other++) {
        if (!is_visible(&own, &all[other])) {
            sees_all = false;
        } else if (other != rank) {
            struct usage before = usage_of(all[other].pid);
            AWAIT(is_blocked(all[other].pid, before));
        }
    }
    if (!sees_all)
        pause_ms(UNSEEN_RANK_MS);
    free(all);
}
