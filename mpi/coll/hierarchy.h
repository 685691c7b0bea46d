/* hierarchy.h - a communicator's local ranks, grouped by host.
 *
 * A message between hosts costs far more than one through shared memory. So the hierarchical
 * algorithms, whose names end in by_host, work within each host and let only one rank of each, its
 * leader, use the network. The hierarchy is worked out from the process table on first use, with no
 * communication, and lasts as long as the communicator. */
#pragma once

#include "mpi/core/comm.h"

struct hierarchy_place {
    int host;  /* the place of the host's leader in `leaders` */
    int index; /* the rank's place among that host's ranks; the leader's is 0 */
};

struct hierarchy {
    struct team here;    /* the ranks on this rank's host, in rank order */
    struct team leaders; /* the lowest rank of each host */
    struct team all;     /* all ranks, host by host, so that a ring enters each host only once */
    const int *order;    /* the rank in the communicator of each member of `all` */
    struct hierarchy_place *place_of; /* indexed by rank in the communicator */
};

/* Returns a number, from 0, that just the members on this rank's host share. */
int hierarchy_own_host(const struct comm *comm);
/* Whether the communicator's local ranks are on more than one host. */
bool hierarchy_spans_hosts(const struct comm *comm);
/* Returns NULL if there are not two levels, because the ranks are on one host or each has its own.
 * It also does for any team but comm->local, since such a team is one level of a hierarchy. */
const struct hierarchy *hierarchy_of(struct comm *comm, const struct team *team);
/* Whether the team is comm->local, and is all of one job and on one host. */
bool hierarchy_is_one_host(struct comm *comm, const struct team *team);
