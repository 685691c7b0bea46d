/* transport_set.h - drives the transports that selection.h has opened. */
#pragma once

#include <poll.h>

#include "mpi/engine/selection.h"
#include "pmi/client.h"

/* Opens those that some peer needs, and exchanges addresses. `upcalls` gives `frame`,
 * `transfer_done` and `failed`. Returns 0 or -errno. */
int transport_set_open(const struct pmi_job *job, const struct transport_user *upcalls,
                       struct cause *cause);
/* If so, then once all ranks have finished, each must drain, and then wait for all the others. */
bool transport_set_need_draining(void);
/* Returns true when that is done. */
bool transport_set_drain(void);
void transport_set_close(void);
/* From here on, a peer that goes away has merely finished first. */
void transport_set_expect_departures(void);

const struct transport *transport_set_choose(int peer);
bool transport_set_peer_has_gpu_driver(int peer);
bool transport_set_take_gpu_memory(void);
void transport_set_note_loss(int peer, const char *why);
/* For a rank with nothing to do. Ends the job if a peer was lost long enough ago. Returns the
 * milliseconds until that is so, or -1 if none is lost. */
int transport_set_check_losses(void);
bool transport_set_progress(void);
/* Fills in what to sleep on and returns the count, or -EAGAIN if there is work to do. It may
 * shorten the time to sleep, where -1 is for ever. */
int transport_set_arm(struct pollfd out[TRANSPORT_SET_MAX], int *milliseconds);
