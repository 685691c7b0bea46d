/* finalize_query.h - lets a process that has waited long ask whether its peer is in MPI_Finalize.
 *
 * The peer holds its reply until that is true, so there is no "no". The reply is queued behind the
 * peer's last message, and behind its answers to all that we sent before the query. So if a wait is
 * still unmatched when the reply comes, it can never end; wait_state.h then reports the mistake. */
#pragma once

#include "mpi/engine/peer.h"

/* Sends the query, unless one with this number or a higher one has gone to the peer already.
 * Returns true once the peer has replied to it. */
bool finalize_query_ask(struct peer *peer, uint32_t query);
/* Handles a FRAME_FINALIZE_QUERY. */
void finalize_query_on_query(struct peer *peer, uint32_t query) NOINLINE;
/* This process will start no more sends or receives, so it replies to queries from now on. */
void finalize_query_start_replying(struct engine *engine);
/* Called when a link fails. The program may never need a peer that only a query was meant for. If
 * this is such a link, it is forgotten, to be tried again on real use, and this returns true. */
bool finalize_query_excuses_failure(struct peer *peer);
