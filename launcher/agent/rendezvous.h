/* rendezvous.h - serves PMI-1 to this host's ranks, and takes part in the job's fences.
 * A fence costs the host one exchange with the head, however many ranks and keys it has. */
#pragma once

#include "launcher/channel.h"
#include "launcher/launch.h"

void rendezvous_open(struct channel *head, const struct launch *launch);
void rendezvous_close(void);

/* Returns the rank's end of its socket, or -errno. */
int rendezvous_add_rank(int local_rank);
/* Serves what a rank sent before it exited. Returns how often it had finalized. */
int rendezvous_remove_rank(int local_rank);

void rendezvous_add_fence_data(const char *bytes, size_t length);
/* Returns 0, or -EPROTO if no fence was due or its data is malformed. */
int rendezvous_end_fence(void);
