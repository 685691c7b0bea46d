/* transport_set.h - drives the transports that selection.h has opened. */
#pragma once

#include <poll.h>

#include "mpi/engine/selection.h"
#include "pmi/client.h"

/* Opens those that some peer needs, and exchanges addresses. `upcalls` gives `frame`,
 * `transfer_done` and `failed`. Returns 0 or -errno. */
int transports_open(const struct pmi_job *job, const struct transport_user *upcalls,
                    struct cause *cause);
/* If so, then once all ranks have finished, each must drain, and then wait for all the others. */
bool transports_need_draining(void);
/* Returns true when that is done. */
bool transports_drain(void);
void transports_close(void);
/* From here on, a peer that goes away has merely finished first. */
void transports_expect_departures(void);

const struct transport *transports_choose(int peer);
bool transports_peer_has_gpu_driver(int peer);
bool transports_take_gpu_memory(void);
void transports_note_loss(int peer, const char *why);
/* For a rank with nothing to do. Ends the job if a peer was lost long enough ago. Returns the
 * milliseconds until that is so, or -1 if none is lost. */
int transports_check_losses(void);
bool transports_progress(void);
/* Fills in what to sleep on and returns the count, or -EAGAIN if there is work to do. It may
 * shorten the time to sleep, where -1 is for ever. */
int transports_arm(struct pollfd out[TRANSPORTS_MOST], int *milliseconds);
