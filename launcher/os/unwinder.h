/* unwinder.h - reads the stacks of a running process, with ptrace and libdw.
 *
 * It stops one thread at a time, and leaves each as it was. A thread that fails to stop in time
 * stays traced until the caller exits, so call it only in a child that is soon to. */
#pragma once

#include <sys/types.h>

#include "common/cause.h"
#include "common/stack.h"

/* Fills in at most `capacity` distinct stacks, the main thread's first, and returns their count or
 * -errno. It leaves out the progress thread, and a stack's frames within an MPI call, in which
 * ranks that wait alike would differ. */
int unwinder_read(pid_t pid, struct stack *stacks, int capacity, struct cause *cause);
