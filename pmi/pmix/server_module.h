/* server_module.h - the callbacks through which libpmix's server asks its host for services.
 * They run on libpmix's thread, so each only queues an upcall for the agent's thread. libpmix
 * itself answers "not supported" for a callback that is left out. It passes the callbacks no
 * context, so the queue is static. */
#pragma once

#include "pmi/pmix/openpmix.h"
#include "pmi/pmix/server.h"

/* Returns the table for PMIx_server_init. */
pmix_server_module_t *server_module_open(const struct openpmix_job *job,
                                         void (*wake)(void *context), void *context);
/* These three are as in struct openpmix_server. */
void server_module_fetch(int rank);
struct upcall *server_module_take(void);
void server_module_complete(struct upcall *upcall, int error, struct wire_reader *answer);
/* Frees the upcalls that were never completed. Call it once libpmix has stopped. */
void server_module_close(void);
