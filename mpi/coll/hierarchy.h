/* hierarchy.h - a communicator's ranks, by the host that they are on. */
#pragma once

#include "mpi/core/comm.h"

struct hierarchy {
    struct team here;    /* on this rank's host, in rank order */
    struct team leaders; /* the first on each host */
    struct team all;     /* host by host, so that a ring crosses to each only once */
    const int *order;    /* the rank of each member of `all` */
    struct place {
        int host, index; /* in `leaders`, and in that host's `here` */
    } * place_of;
};

/* Whether the communicator's local ranks are on more than one host. */
bool hierarchy_spans_hosts(const struct comm *comm);
/* Returns NULL unless the team is the communicator's local one, spans hosts, and has ranks that
 * share one. */
const struct hierarchy *hierarchy_of(struct comm *comm, const struct team *team);
/* Whether the team is the communicator's local one, and is all on one host. */
bool hierarchy_is_one_host(struct comm *comm, const struct team *team);
