/* memlock.h - the limit on locked memory, which an RDMA device needs for its queues and buffers. */
#pragma once

#include "common/cause.h"

/* Raises the soft limit to the hard one. Returns 0, or -ENOMEM if this process still may not lock
 * enough for a fabric to start. With too little, UCX retries for ever. */
int memlock_raise(struct cause *cause);
