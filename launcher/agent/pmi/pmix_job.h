/* pmix_job.h - gathers what the PMIx server must know, and owns the job's temporary folder. */
#pragma once

#include "launcher/control/launch_message.h"
#include "pmi/pmix/server.h"

/* `description` is the answer to REQUEST_DESCRIBE. Returns 0 or -errno.
 * Call pmix_job_free either way. */
int pmix_job_make(const struct launch_message *launch, struct wire_reader *description,
                  struct openpmix_job *out, struct cause *cause);
/* Removes the folder, with whatever the ranks left in it. */
void pmix_job_free(struct openpmix_job *job);
