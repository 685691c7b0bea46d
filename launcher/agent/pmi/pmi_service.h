/* pmi_service.h - lets this host's ranks find their job, by PMI-1 or PMIx as each prefers. */
#pragma once

#include "launcher/control/launch_message.h"
#include "launcher/control/rpc.h"

/* What the two protocols' servers share. */
struct rendezvous {
    struct calls head;
    const struct launch *launch;
    int *finalizes; /* for each local rank, how often it has left MPI in good order */
    int inits[2];   /* the most that any rank has made, by PMI-1 and by PMIx */
};

void rendezvous_open(struct channel *head, const struct launch *launch);
void rendezvous_close(void);
/* Takes a FRAME_PIECE, FRAME_CALL or FRAME_ANSWER. */
void rendezvous_receive(enum frame_type type, struct wire_reader *body);
/* Serves what a rank sent before it exited. Returns how often it had finalized. */
int rendezvous_remove_rank(int local_rank);
/* Whether any rank here has joined the job. */
bool rendezvous_is_in_use(void);

/* For the servers: a rank has joined. One that is a script may do so several times. */
void rendezvous_note_init(int local_rank, bool by_pmix);
