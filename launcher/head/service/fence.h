/* fence.h - the head's part in a fence: when the bytes of every host that has a member are in,
 * each of those hosts gets them all. Fences of different groups are independent. */
#pragma once

#include "launcher/control/rpc.h"
#include "launcher/plan/placement.h"

/* `calls` has an entry for each host. */
void fence_open(const struct placement *placement, struct rpc *rpc, int host_count);
/* Takes a REQUEST_FENCE. */
void fence_enter(int host, uint32_t call_id, struct wire_reader *body);
/* Fails every fence, now or later, that would wait for that host. */
void fence_forget_host(int host);
void fence_close(void);
