/* processes.h - lets a test program wait until another process or thread has reached a state.
 * It uses no MPI, so the PMIx client includes it too. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { AWAIT_LIMIT_SECONDS = 30 };

/* Sleeps for a millisecond and returns true, or returns false once the time limit has passed. */
static inline bool keep_waiting(time_t since)
{
    nanosleep(&(struct timespec){ .tv_nsec = 1000000 }, NULL);
    return time(NULL) - since < AWAIT_LIMIT_SECONDS;
}

/* Polls until the condition holds. The includer's CHECK fails if that takes too long. */
#define AWAIT(condition)                                                                           \
    for (time_t await_start = time(NULL); !(condition);)                                           \
    CHECK(keep_waiting(await_start) || (condition))

/* Returns the letter that `ps` shows for a process or a thread, or 0 if there is no such task. */
static inline int task_state(pid_t id)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/stat", id);
    FILE *file = fopen(text, "r");
    if (!file)
        return 0;
    const char *name_end = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    return name_end ? name_end[2] : 0;
}

/* A task that only waits for a CPU is not asleep, so a busy machine cannot make this true. */
static inline bool is_asleep(pid_t id)
{
    return task_state(id) == 'S';
}

static inline bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}
