/* memlock.h - the limit on locked memory, which an RDMA device needs for its queues and buffers. */
#pragma once

#include <stdbool.h>

#include "common/cause.h"

/* Raises the soft limit to the hard one. Returns 0, or -ENOMEM if this process still may not lock
 * enough for a fabric. One that the user has forced may try with less. */
int memlock_raise(bool is_forced, struct cause *cause);
