/* job_data.h - tells the server library about the job, its hosts, its programs and its ranks. */
#pragma once

#include "pmi/pmix/openpmix.h"
#include "pmi/pmix/server.h"

/* Registers the job and this host's ranks. */
pmix_status_t job_data_register(const struct openpmix_job *job);
