/* pmix_service.h - serves PMIx to one job's ranks on this host.
 *
 * At first it only listens. When the first rank connects, it asks the head to describe the job, and
 * then starts libpmix's server (pmi/pmix/server.h), so other jobs do not pay for that. From then on
 * it acts on the server's upcalls, most of which it passes to the head.
 *
 * Any number of services may listen, but only one in a process may have started its server. */
#pragma once

#include "launcher/agent/pmi/pmi_context.h"

struct pmix_service;

struct pmix_service *pmix_service_create(struct pmi_context *context);
void pmix_service_destroy(struct pmix_service *service);

/* Returns 0 if it cannot listen, as where there is no loopback interface. */
int pmix_service_port(const struct pmix_service *service);
/* Whether libpmix's server has been started. */
bool pmix_service_is_running(const struct pmix_service *service);
/* Answers a REQUEST_FETCH, once that rank has committed its data or has exited without any. */
void pmix_service_fetch(struct pmix_service *service, int local_rank, uint32_t call_id);
/* Acts on the upcalls that a rank caused before it exited. */
void pmix_service_remove_rank(struct pmix_service *service, int local_rank);
