/* wait_state.h - what a rank does about a wait that lasts. It shows the wait on its agent's board,
 * and later asks the peer whether it has finalized. If so the wait could never end, so the job
 * does. A short wait pays for none of this. */
#pragma once

#include "mpi/engine/match.h"
#include "mpi/engine/request.h"

/* What a wait is for. With all zeros, only its call is shown. */
struct wait_state {
    const struct request *request;
    const MPI_Request *handles;
    int count;
    bool needs_all; /* of the handles, and not just any */
    enum { NO_SENDS, ABANDONED_SENDS, ALL_SENDS } sends;
    const struct envelope *probed;
    const struct object *owner; /* of `request` or `probed` */

    int64_t since, next_look;
    uint32_t question;
    bool is_shown;
};

/* Call it before each sleep. Returns the most milliseconds that this should last, or -1. */
int wait_state_before_rest(struct wait_state *state);
/* Shows a wait for the launcher. */
void wait_state_show_call(void);
void wait_state_hide(void);
void wait_state_show_again(void);
/* A call that tests has found nothing. */
void wait_state_note_poll(void);
