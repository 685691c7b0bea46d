/* address_wait.h - the peers whose addresses the launcher has yet to bring to this host.
 *
 * That happens only in a large job. Such a peer's link is busy, so its frames stay queued while all
 * others move. The launcher says when it has fetched something, and the peers are then connected
 * again, the oldest first. */
#pragma once

#include "mpi/engine/peer.h"

/* Notes that the launcher has answered a request for this peer's address with -EAGAIN. */
void address_wait_begin(struct peer *peer);
/* Call it only while some peer awaits its address. Returns false if there was nothing to do. */
bool address_wait_poll(struct engine *engine) COLD;
