/* introduce.h - makes an intercommunicator of two groups, of which only the leaders are in touch.
 *
 * Each group gathers its members' cards (mpi/engine/foreign.h), and the leaders swap those lists.
 * TCP is opened only if the cards show a need for it, and then they are swapped once more. Last,
 * the groups swap a verdict, so that all ranks fail together, and so that no rank sends to one that
 * has yet to hear of it. Within a job a card is just a name and a context, and needs no verdict. */
#pragma once

#include "mpi/comm/lifetime.h"

struct bridge {
    int leader; /* a rank of the local group */
    /* Only the leader calls it. It sends and receives just these lengths, and returns an error
     * class. */
    int (*swap)(void *context, void *ours, size_t our_length, void *theirs, size_t their_length);
    void *context;
    /* It is a socket, so the leaders may never have met, and a swap may fail at any time. */
    bool is_socket;
};

/* Collective over `local`. With a socket, `error` is the leader's failure to get one, or
 * MPI_SUCCESS. */
int comm_introduce(struct comm *local, const struct bridge *bridge, int error, struct comm **out);
