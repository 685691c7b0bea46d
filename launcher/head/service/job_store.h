/* job_store.h - the head's copy of the job's PMI-1 keys, from which agents fetch what a fence has
 * not brought them (pmi/store.h).
 *
 * A fetch gets all the keys of one host, since a host's ranks tend to talk to the same few hosts.
 * An agent that keeps fetching, as it does for MPICH or an alltoall, gets everything at once. */
#pragma once

#include "launcher/control/rpc.h"

/* `mapping` becomes the value of MAPPING_LONG_KEY. */
struct job_store *job_store_create(int host_count, const char *mapping);
void job_store_destroy(struct job_store *store);

/* Applies a host's journal, when its fence has ended. Returns 0 or -EPROTO. */
int job_store_merge(struct job_store *store, int host, struct wire_reader journal);
/* Answers that host's REQUEST_KEY. */
void job_store_fetch(struct job_store *store, int host, struct rpc *caller, uint32_t call_id,
                     const char *key);
