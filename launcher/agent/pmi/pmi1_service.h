/* pmi1_service.h - serves PMI-1 to one job's ranks on this host, on a socket that each inherits,
 * or on a second one if a wrapper has closed that (rejoin_listener.h).
 * It does the I/O for pmi/pmi1_server.h, and acts on its events. A fence costs the host one
 * exchange with the head, however many ranks and keys it has. It fetches one missing key at a time,
 * since the answer brings others that its ranks are likely to be waiting for. */
#pragma once

#include "launcher/agent/pmi/pmi_context.h"

struct pmi1_service;

struct pmi1_service *pmi1_service_create(struct pmi_context *context);
void pmi1_service_destroy(struct pmi1_service *service);

/* Returns the rank's end of its socket, which the caller closes, or -errno. */
int pmi1_service_add_rank(struct pmi1_service *service, int local_rank);
/* Serves what an exited rank left in its socket, and closes that. */
void pmi1_service_remove_rank(struct pmi1_service *service, int local_rank);
const char *pmi1_service_rejoin_address(const struct pmi1_service *service);
bool pmi1_service_is_in_fence(const struct pmi1_service *service, int local_rank);
