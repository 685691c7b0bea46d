/* fabric_probe.h - finds out whether a transport carries frames and bulk data to some peers, and
 * answers the probes of other processes.
 *
 *   prober                     peer
 *   OFFER ------------------->
 *         <------------------- ACCEPT
 *         ===== the data =====>
 *         <------------------- DONE
 *
 * The data goes in frames if either end declines the bulk path, and with no data DONE follows the
 * OFFER. A probe takes over the engine's upcalls, so it must be over
 * before any message is sent. A process has at most one. */
#pragma once

#include "mpi/engine/transport_set.h"

enum fabric_probe_result { FABRIC_PROBE_RUNNING, FABRIC_PROBE_PASSED, FABRIC_PROBE_FAILED };

/* It uses only `fabric`, which need not have been started. If that is NULL, it uses whichever of
 * the set reaches a peer. Every process gives the same `max_length`. */
struct fabric_probe *fabric_probe_create(struct transport_set *set, struct transport *fabric,
                                         size_t max_length);
/* Gives the upcalls back. If any process's probe has not passed, the fabric may still be using the
 * buffers, and must be destroyed first. NULL does nothing. */
void fabric_probe_destroy(struct fabric_probe *probe);

/* Starts to send so many bytes to a peer. Any earlier probe of that peer must have passed. */
void fabric_probe_start(struct fabric_probe *probe, int peer, size_t length);
/* Closes the link to a peer, if its transport can, so that a probe connects afresh. Both must do
 * so, and neither may probe the other until they have. */
void fabric_probe_disconnect(struct fabric_probe *probe, int peer);

/* Whether a probe from this peer has ever arrived whole. */
bool fabric_probe_has_answered(struct fabric_probe *probe, int peer);

/* Waits for all ranks. If there is a probe, it answers theirs meanwhile. Returns 0 or -errno. */
int fabric_probe_fence(struct fabric_probe *probe);
/* Makes progress until the probe of this peer is over, or `*patience_ns` is used up. Fills in
 * `why` if the transport has reported a failure. */
enum fabric_probe_result fabric_probe_await(struct fabric_probe *probe, int peer,
                                            int64_t *patience_ns, struct cause *why);
