/* rejoin_listener.h - the agent's end of pmi/rejoin.h: the Unix socket at which a rank that has
 * lost its inherited descriptors gets new ones. Any local user can connect to it, so it lets in
 * only those of the job's own user who name the job. */
#pragma once

#include "launcher/agent/pmi/pmi_context.h"

struct rejoin_listener;

struct rejoin_owner {
    void *context;
    /* Whether another program of this rank is using MPI, so that the new one must be refused. */
    bool (*is_busy)(void *context, int local_rank);
    /* Gets, and then owns, a nonblocking connection on which PMI-1 follows. */
    void (*adopt)(void *context, int local_rank, int fd);
};

/* Returns NULL if it cannot listen. Ranks that keep their descriptors then still work. */
struct rejoin_listener *rejoin_listener_create(const struct pmi_context *context,
                                               struct rejoin_owner owner);
void rejoin_listener_destroy(struct rejoin_listener *listener);
/* Returns the socket's name, or "" if `listener` is NULL. */
const char *rejoin_listener_address(const struct rejoin_listener *listener);
