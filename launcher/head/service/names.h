/* names.h - the name service behind MPI_Publish_name and PMIx_Publish. */
#pragma once

#include "launcher/control/rpc.h"

/* All zeros is a service with no names. */
struct names {
    struct list entries, lookups;
};

/* Removes the names of a job, which is the `owner` of its callers, and fails its look-ups with
 * ESRCH. */
void names_forget_job(struct names *names, const void *job);

/* Each takes the request of the same name (pmi/request.h) and answers it. A look-up may wait for
 * its names to be published. */
void names_publish(struct names *names, struct rpc *caller, uint32_t call_id,
                   struct wire_reader *body);
void names_look_up(struct names *names, struct rpc *caller, uint32_t call_id,
                   struct wire_reader *body);
void names_unpublish(struct names *names, struct rpc *caller, uint32_t call_id,
                     struct wire_reader *body);
