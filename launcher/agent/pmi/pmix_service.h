/* pmix_service.h - serves PMIx to this host's ranks. The server library is loaded when the first
 * of them connects, so other jobs do not pay for it. */
#pragma once

#include "launcher/agent/pmi/pmi_service.h"

void pmix_service_open(struct pmi_service *shared);
void pmix_service_close(void);
/* For the ranks' variables. 0 if there is no loopback interface, and so no PMIx. */
int pmix_service_port(void);
/* Whether other hosts might yet fetch something. */
bool pmix_service_holds_data(void);
/* Answers a REQUEST_FETCH, once that rank has committed its data or has gone without. */
void pmix_service_fetch(int local_rank, uint32_t call_id);
void pmix_service_remove_rank(int local_rank);
