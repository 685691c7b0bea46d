/* wait_state.h - what a rank does about a wait that lasts. A short wait pays for none of this.
 *
 * After 0.1 s it describes the wait in its agent's wait table, from which mpirun reports a hung
 * job. After 1 s it asks the awaited peer whether it is in MPI_Finalize (finalize_query.h). If it
 * is, the wait can never end, so the rank ends the job with a message that names both sides.
 * From then on it also records whether it is quiescent (quiescence.h). */
#pragma once

#include "common/buffer.h"
#include "mpi/core/comm.h"
#include "mpi/engine/request.h"

/* The caller says what it waits for in one of five ways. With all zeros, only its call is shown.
 * Its thread may sleep until that request is done or that message has come, whatever else happens.
 */
struct wait_state {
    const struct request *request;
    const struct envelope *probed;
    const struct object *owner; /* of `request` or `probed` */

    const MPI_Request *handles;
    int count;
    bool needs_all; /* of the handles, and not just any one */

    const int *pending; /* a count that must fall to 0 */

    enum { WAIT_NO_SENDS, WAIT_ABANDONED_SENDS, WAIT_ALL_SENDS } sends;

    const struct member *target; /* of a one-sided operation, for the report; or NULL */
    bool is_fence;               /* it ends once all ranks are in this wait */
    bool may_end_unaided;        /* by a GPU or a time limit, with no other rank doing anything */

    /* The rest belongs to wait_state.c and quiescence.c. */
    struct envelope awaited;
    int64_t quiescence_checked_at, others_cpu_ns;
    int64_t since, next_check;
    uint32_t query;   /* the number of this wait's finalize queries, once it sends any */
    bool is_shown;    /* the wait table describes this wait */
    bool was_checked; /* since wait_state_take_check was last called */
};

/* Returns true once after each time that a long wait is checked, for the caller's own checks. */
static inline bool wait_state_take_check(struct wait_state *state)
{
    return UNLIKELY(state->was_checked) && !(state->was_checked = false);
}

/* Whether the thread that sleeps in this wait, a struct wait_state, has reason to wake. */
bool wait_state_may_have_ended(const void *wait);
/* Call it before each sleep. Returns the most milliseconds that the sleep should last. */
int wait_state_before_sleep(struct engine *engine, struct wait_state *state);
/* Whether the program has another thread that may make MPI calls while this one waits. */
bool wait_state_other_threads_may_call(const struct engine *engine);
/* Appends ", on" and the communicator's name or size, unless it is NULL. */
void wait_state_print_comm(const struct comm *comm, struct buffer *out);
/* Shows just the current call as waiting, for a wait that is not for a message. */
void wait_state_show_call(struct engine *engine);
/* These mark the rank as running, and as waiting again for what it last described. */
void wait_state_hide(struct engine *engine);
void wait_state_show_again(struct engine *engine);
/* Records that a call such as MPI_Test found nothing, so that a report can name a polling loop. */
void wait_state_note_test(struct engine *engine);
