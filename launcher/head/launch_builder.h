/* launch_builder.h - turns a job and its placement into each host's FRAME_LAUNCH. */
#pragma once

#include "launcher/head/backend/agent_link.h"
#include "launcher/plan/placement.h"

/* `links`, and `surveys` if there are any, have one entry for each of the job's hosts. Those with
 * no ranks are sent nothing. `type` is FRAME_LAUNCH or FRAME_LIST_GPUS. */
void dispatch_launches(const struct job *job, const struct placement *placement,
                       const struct survey *surveys, struct link *links, enum frame_type type);
/* Appends the answer to REQUEST_DESCRIBE. Only hosts with PMIx ranks need it. */
void dispatch_describe(const struct job *job, const struct placement *placement,
                       struct buffer *out);
