/* selection.h - which transports a rank opens, and which of them reaches each peer.
 *
 * Shared memory serves a host. Between hosts a fabric does, if the user forces it or its device is
 * there, and TCP otherwise. Two ranks use a fabric only if each has published an address that the
 * other agrees with, so they choose alike even where hosts differ. */
#pragma once

#include "transport/transport.h"

enum { TRANSPORT_SET_MAX = 4 }; /* that one rank has open */

struct selection {
    const struct transport *open[TRANSPORT_SET_MAX]; /* in order of preference */
    int count;
    bool may_drain; /* some rank may have a transport that needs it; all ranks say the same */
};

/* Opens them, and publishes their addresses. `user` must stay in place. Returns 0 or -errno. */
int selection_open(struct transport_user *user, struct selection *out, struct cause *cause);
/* Returns NULL if none reaches that peer. */
const struct transport *selection_choose(const struct selection *selection, int peer);
bool selection_peer_has_gpu_driver(const struct selection *selection, int peer);
/* Prints what is in use, and why. */
void selection_report(const struct selection *selection);
