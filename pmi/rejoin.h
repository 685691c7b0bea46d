/* rejoin.h - how a rank reaches Muster's agent if a wrapper has closed or reused the descriptors
 * that it should have inherited: its PMI-1 socket and the wait table.
 *
 * A variable gives the inode numbers of both, so the rank can tell whether it still has them
 * without reading or writing either. If not, it connects to the agent's abstract Unix socket and
 * sends a hello. The agent replies with one byte, which carries the wait table's descriptor, and
 * PMI-1 follows on the same connection. Each end asks the kernel whether the other is of the same
 * user. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/cause.h"

/* Its value is "PMI_FD SOCKET_INODE TABLE_INODE ADDRESS". The table's inode is 0 if there is no
 * table. The address is the socket's name, and is left out if the agent could not listen. */
#define REJOIN_VARIABLE "MUSTER_REJOIN"

struct rejoin_hello {
    char job_name[64]; /* padded with zeros */
    int32_t rank;
};

enum rejoin_reply {
    REJOIN_ACCEPTED,
    REJOIN_UNKNOWN, /* the agent has no such job or rank, or the user is another */
    REJOIN_BUSY,    /* another program of the rank is using MPI */
};

struct rejoin_result {
    int socket;     /* for PMI-1 */
    bool is_new;    /* the socket is not the inherited one */
    int wait_table; /* for the caller to close; or -1 */
};

/* For a rank under any launcher: finds its descriptors, given the value of PMI_FD. Only Muster's
 * agent can replace those that are lost. Returns 0 or -errno. */
int rejoin_find(int pmi_fd, int rank, bool needs_table, struct rejoin_result *out,
                struct cause *cause);
