/* fabric_probe.h - finds out whether a fabric carries frames and bulk data to one peer, and answers
 * the probes of other processes.
 *
 *   prober                     peer
 *   OFFER ------------------->
 *         <------------------- ACCEPT
 *         ===== the data =====>
 *         <------------------- DONE
 *
 * The data is long enough to need registered memory and full packets, since a wrong MTU loses only
 * those. A probe takes over the engine's upcalls, so it must be over before any message is sent. A
 * process has at most one. */
#pragma once

#include "transport/transport.h"

enum fabric_probe_result { FABRIC_PROBE_RUNNING, FABRIC_PROBE_PASSED, FABRIC_PROBE_FAILED };

/* Starts to probe `peer`. If that is PROC_UNKNOWN, the probe only answers others. */
struct fabric_probe *fabric_probe_create(struct transport_user *user, struct transport *fabric,
                                         int peer);
/* Gives the upcalls back. If any process's probe has not passed, the fabric may still be using the
 * buffers, and must be destroyed first. NULL does nothing. */
void fabric_probe_destroy(struct fabric_probe *probe);

/* Makes progress. If there is none to make, it sleeps until there is or `fd` is readable, for at
 * most `milliseconds`. */
void fabric_probe_step(struct fabric_probe *probe, int fd, int milliseconds);
/* Fills in `why` if the fabric has reported a failure. */
enum fabric_probe_result fabric_probe_result(const struct fabric_probe *probe, struct cause *why);
