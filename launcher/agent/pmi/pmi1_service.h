/* pmi1_service.h - serves PMI-1 to this host's ranks, on a socket for each.
 * A fence costs the host one exchange with the head, however many ranks and keys it has. */
#pragma once

#include "launcher/agent/pmi/pmi_service.h"

void pmi1_service_open(struct pmi_service *shared);
void pmi1_service_close(void);
/* Returns the rank's end of its socket, or -errno. */
int pmi1_service_add_rank(int local_rank);
bool pmi1_service_is_in_fence(int local_rank);
void pmi1_service_remove_rank(int local_rank);
