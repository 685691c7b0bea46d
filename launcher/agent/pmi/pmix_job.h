/* pmix_job.h - gathers what libpmix's server must know about a job: from the launch message, from
 * the head, and from hwloc. It also loads libpmix, and makes the job's temporary folder, which the
 * reaper removes. */
#pragma once

#include "launcher/control/launch_message.h"
#include "pmi/pmix/server.h"

/* `description` is the answer to REQUEST_DESCRIBE. Returns 0 or -errno.
 * Call pmix_job_free either way. */
int pmix_job_make(const struct launch_message *launch, struct wire_reader *description,
                  struct openpmix_job *out, struct cause *cause);
/* Call it only once the server has stopped, since that uses the topology. */
void pmix_job_free(struct openpmix_job *job);
