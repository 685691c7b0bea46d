/* server_module.h - the callbacks through which libpmix's server asks its host for services.
 * They run on libpmix's thread, so each only queues an upcall for the agent's thread (pending.h).
 * libpmix itself answers "not supported" for a callback that is left out. */
#pragma once

#include "pmi/pmix/openpmix.h"
#include "pmi/pmix/server.h"

/* Returns the table for PMIx_server_init. */
pmix_server_module_t *server_module_open(const struct openpmix_job *job);
/* As `fetch` in struct openpmix_server. */
void server_module_fetch(int rank);
