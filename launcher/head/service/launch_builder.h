/* launch_builder.h - turns a job and its placement into each host's CONTROL_LAUNCH. */
#pragma once

#include "launcher/head/backend/agent_link.h"
#include "launcher/plan/placement.h"

/* Sends each host that has ranks its launch message, in a CONTROL_LAUNCH or a CONTROL_LIST_GPUS.
 * `links` has an entry for each of the job's hosts. So has `host_infos`, which may be NULL without
 * --torch-env. */
void launch_builder_send(const struct job *job, const struct placement *placement,
                         const struct host_info *host_infos, struct agent_link *links,
                         enum control_type type);
/* Appends the answer to REQUEST_DESCRIBE. Only hosts with PMIx ranks need it. */
void launch_builder_describe(const struct job *job, const struct placement *placement,
                             struct buffer *out);
