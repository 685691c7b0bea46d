/* stall.h - what a rank does about a wait that lasts. It shows the wait on its agent's board, and
 * later asks the peer whether it has finalized. If so the wait could never end, so the job does.
 * A short wait pays for none of this. */
#pragma once

#include "mpi/p2p/match.h"
#include "mpi/p2p/request.h"

/* What a wait is for. With all zeros, only its call is shown. */
struct awaited {
    const struct request *request;
    const MPI_Request *any_of;
    int count;
    bool every_send;
    const struct envelope *probed;
    const struct object *owner; /* of `request` or `probed` */

    int64_t since, next_look;
    uint32_t question;
};

/* These go round each sleep. Returns the most milliseconds that it should last, or -1. */
int stall_begin_rest(struct awaited *awaited);
void stall_end_rest(void);
/* Shows a wait for the launcher, until stall_end_rest. */
void stall_show_call(void);
/* A call that tests has found nothing. */
void stall_note_poll(void);
