/* memlock.h - the limit on locked memory, which an RDMA device needs for its queues and buffers. */
#pragma once

#include <stdbool.h>

#include "common/cause.h"

/* Raises the soft limit to the hard one. Returns 0, or -ENOMEM if this process still may not lock
 * enough for a fabric. With `may_try_less`, only a tiny limit is refused. */
int memlock_raise(bool may_try_less, struct cause *cause);
