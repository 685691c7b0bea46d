/* launch_builder.h - turns a job and its placement into each host's CONTROL_LAUNCH. */
#pragma once

#include "launcher/control/environment.h"
#include "launcher/head/backend/agent_link.h"
#include "launcher/plan/placement.h"

/* Decides whether the whole job runs on Muster's library. mpirun's setting counts if it has one,
 * and otherwise that of any host. Returns 1 if so, 0 if not, or -EINVAL. */
int launch_builder_choose_library(const struct agent_link *links, int count, struct cause *cause);
/* How much of mpirun's environment this host is offered. */
enum environment_scope launch_builder_scope(const struct job *job, const struct host *host);
/* Sends each host that has ranks its launch message, in a CONTROL_LAUNCH or a CONTROL_LIST_GPUS.
 * `links` has an entry for each of the job's hosts. */
void launch_builder_send(const struct job *job, const struct placement *placement,
                         struct agent_link *links, bool swaps_library, enum control_type type);
/* Returns every rank's host, as pmi/mapping.h encodes it. The caller frees it. */
char *launch_builder_mapping(const struct job *job, const struct placement *placement);
/* Appends the answer to REQUEST_DESCRIBE. Only hosts with PMIx ranks need it. */
void launch_builder_describe(const struct job *job, const struct placement *placement,
                             struct buffer *out);
