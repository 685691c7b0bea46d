/* pmi_service.h - lets one job's ranks on this host find each other, by PMI-1 or by PMIx.
 * Both are always offered, and each rank's MPI library takes the one that it knows. This is the
 * only header that the rest of the agent needs from this folder. */
#pragma once

#include "launcher/agent/pmi/pmi_context.h"

struct pmi_service;

/* `head`, `launch` and the wait table, if there is one, must outlive the service. */
struct pmi_service *pmi_service_create(struct channel *head, const struct launch_message *launch,
                                       struct pmi_output output, int wait_table);
void pmi_service_destroy(struct pmi_service *service);

/* Returns the rank's end of its PMI-1 socket, which the caller closes, or -errno. */
int pmi_service_add_rank(struct pmi_service *service, int local_rank);
/* Says which process has become that rank. */
void pmi_service_note_pid(struct pmi_service *service, int local_rank, pid_t pid);
/* Serves what a rank sent before it exited, such as an abort. Returns how often it finalized. */
int pmi_service_remove_rank(struct pmi_service *service, int local_rank);
/* Takes one of rpc.h's frames from the head. */
void pmi_service_receive(struct pmi_service *service, enum control_type type,
                         struct wire_reader *body);

/* The port for the ranks' PMIx variables. It is 0 if there is no loopback interface. */
int pmi_service_pmix_port(const struct pmi_service *service);
/* Where a rank that has lost its socket can connect (pmi/rejoin.h), or "" if nowhere. */
const char *pmi_service_rejoin_address(const struct pmi_service *service);
/* Whether any rank here has initialized. */
bool pmi_service_is_in_use(const struct pmi_service *service);
/* Whether a rank is waiting in a PMI-1 fence. */
bool pmi_service_is_in_fence(const struct pmi_service *service, int local_rank);
/* Whether other hosts might still fetch PMIx data from this one, after its ranks have ended. */
bool pmi_service_holds_data(const struct pmi_service *service);
