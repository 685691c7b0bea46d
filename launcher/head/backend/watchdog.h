/* watchdog.h - a process that says goodbye to the agents if mpirun is killed.
 *
 * An agent sees the same end of file whether mpirun has died or only its ssh, and in the second
 * case it must wait to be attached again. So the commands outlive mpirun, and the watchdog holds a
 * copy of each one's socket. When mpirun has gone, it sends CONTROL_GOODBYE on those that are still
 * open, and kills the commands that do not then end. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The option that makes mpirun a watchdog. */
#define WATCHDOG_OPTION "--watchdog"

/* All zeros is one that has not started. */
struct watchdog {
    pid_t pid;
    int socket;
};

/* Starts it, unless it is running. Returns 0 or -errno. */
int watchdog_start(struct watchdog *watchdog);
/* It forgets the command once either end has shut the socket down. */
void watchdog_add(const struct watchdog *watchdog, pid_t command, int socket);
/* Makes it act as if mpirun had gone, and waits for it. */
void watchdog_stop(struct watchdog *watchdog);

/* In the watchdog. Returns its exit status. */
int watchdog_run(void);
