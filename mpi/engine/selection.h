/* selection.h - decides which transports a process opens, and exchanges their addresses through
 * the launcher.
 *
 * Shared memory serves a host. Between hosts a fabric does, if the user forces it or its device is
 * there, and TCP otherwise. Two ranks use a fabric only if each has published an address that the
 * other agrees with, so they choose alike even where hosts differ. Before the job uses a fabric,
 * fabric_check.h has it prove that it works. */
#pragma once

#include "mpi/engine/engine.h"

/* Opens the transports, publishes their addresses, waits in the job's first fence, checks any
 * fabric, and starts them. Returns 0 or -errno. */
int selection_open_transports(struct engine *engine, struct cause *cause);
/* An `address_of` for when there is no other work to hold up, as while MPI starts. */
int selection_wait_for_address(struct transport_user *user, const char *name, int peer,
                               struct transport_address *out);
/* Fills in engine->card, and opens what foreign peers need if the settings allow it: shared memory,
 * and TCP if it is needed. No fabric serves them. Returns 0 or -errno. */
int selection_make_card(struct engine *engine, bool needs_tcp, struct cause *cause);
/* Whether any rank of the job might have a transport that must be drained at the end. Every rank
 * gives the same answer, so that all or none of them enter the fence that follows the draining. */
bool selection_may_need_draining(const struct engine *engine);
/* Each rank publishes this along with its addresses, so the call may ask the launcher, and make
 * progress until that answers. */
bool selection_peer_has_gpu_driver(struct engine *engine, int peer);
