/* job_data.h - describes a job to libpmix's server: its hosts, its programs and its ranks.
 * Clients read this with PMIx_Get as they start, so it is registered before any is admitted. */
#pragma once

#include "pmi/pmix/openpmix.h"
#include "pmi/pmix/server.h"

/* Registers the job as a namespace, and this host's ranks as its clients. */
pmix_status_t job_data_register(const struct openpmix_job *job);
/* Tells libpmix again how many ranks this host has. */
pmix_status_t job_data_recount(const struct openpmix_job *job);
/* Tells libpmix that a job other than its own has no ranks here. Without that, it would wait for
 * them once it had seen that job's data. It may be called on libpmix's thread, and again. */
void job_data_register_other(const char *name);
