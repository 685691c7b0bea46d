/* pmi_service.h - lets this host's ranks find their job, by PMI-1 or PMIx as each prefers. */
#pragma once

#include "launcher/control/launch_message.h"
#include "launcher/control/rpc.h"

/* What the two protocols' servers share. */
struct pmi_service {
    struct rpc head;
    const struct launch_message *launch;
    int *finalizes; /* for each local rank, how often it has left MPI in good order */
    int inits[2];   /* the most that any rank has made, by PMI-1 and by PMIx */
};

void pmi_service_open(struct channel *head, const struct launch_message *launch);
void pmi_service_close(void);
/* Takes a CONTROL_PIECE, CONTROL_CALL or CONTROL_ANSWER. */
void pmi_service_receive(enum control_type type, struct wire_reader *body);
/* Serves what a rank sent before it exited. Returns how often it had finalized. */
int pmi_service_remove_rank(int local_rank);
/* Whether any rank here has joined the job. */
bool pmi_service_is_in_use(void);

/* For the servers: a rank has joined. One that is a script may do so several times. */
void pmi_service_note_init(int local_rank, bool by_pmix);
