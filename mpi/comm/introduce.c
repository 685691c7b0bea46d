#include "mpi/comm/introduce.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/coll/collectives.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/progress_thread.h"
#include "mpi/engine/selection.h"

enum { MOST_RANKS = 1 << 20 }; /* in a group of another job */

/* The two leaders swap data, and each broadcasts what it got to its own group. */
static int swap(struct comm *local, const struct bridge *bridge, int rc, void *ours,
                size_t our_length, void *theirs, size_t their_length)
{
    if (rc == MPI_SUCCESS && local->local.rank == bridge->leader)
        rc = bridge->swap(bridge->context, ours, our_length, theirs, their_length);
    if (bridge->is_socket)
        rc = coll_propagate_error(local, rc);
    return rc ? rc
              : COLL_RUN_AS(COLL_INTERCOMM_CREATE, local, coll_plan_bcast,
                            data_of_bytes(theirs, their_length), bridge->leader);
}

/* Fills `cards` with the first `length` bytes of each member's. */
static int swap_cards(struct comm *local, const struct bridge *bridge, const struct comm *inter,
                      struct foreign_card own, void *cards, size_t length)
{
    size_t our_length = (size_t)inter->local.size * length;
    own.context = inter->context;
    memcpy((char *)cards + (size_t)inter->local.rank * length, &own, length);
    int rc = COLL_RUN_AS(COLL_INTERCOMM_CREATE, local, coll_plan_allgather_bytes, cards, length);
    return swap(local, bridge, rc, cards, our_length, (char *)cards + our_length,
                (size_t)inter->remote.size * length);
}

static int fill_by_name(struct comm *local, const struct bridge *bridge, struct comm *inter)
{
    const struct proc_table *procs = local->engine->procs;
    struct foreign_card card = { .name = proc_name_of(procs, procs->self) };
    size_t length = offsetof(struct foreign_card, has_gpu_driver);
    char *cards = alloc_zeroed((size_t)comm_member_count(inter), length);
    int rc = swap_cards(local, bridge, inter, card, cards, length);
    for (int i = 0; i < comm_member_count(inter) && rc == MPI_SUCCESS; i++) {
        memcpy(&card, cards + (size_t)i * length, length);
        comm_members(inter)[i] = (struct member){ proc_table_find(procs, card.name), card.context };
        if (comm_members(inter)[i].peer == PROC_UNKNOWN)
            rc = error_set(MPI_ERR_OTHER,
                           "the other group has a process that this one does not know: rank %d",
                           card.name.rank);
    }
    free(cards);
    if (rc == MPI_SUCCESS)
        comm_hold_members(inter);
    return rc;
}

/* All ranks have the same cards, and so give the same answer. */
static bool needs_tcp_opened(const struct foreign_card cards[], int count)
{
    bool all_share_memory = true, is_unopened = false;
    for (int i = 0; i < count; i++) {
        all_share_memory &= cards[i].shm.length && cards[i].host_key == cards[0].host_key;
        is_unopened |= cards[i].allows_tcp && !cards[i].tcp.length;
    }
    return !all_share_memory && is_unopened;
}

static int swap_verdicts(struct comm *local, const struct bridge *bridge, int error)
{
    struct {
        int error;
        char detail[256];
    } ours = { coll_propagate_error(local, error), "" }, theirs;
    if (ours.error)
        snprintf(ours.detail, sizeof ours.detail, "%.255s", error_detail());
    int rc = swap(local, bridge, MPI_SUCCESS, &ours, sizeof ours, &theirs, sizeof theirs);
    if (ours.error)
        return error_set(ours.error, "%s", ours.detail);
    return rc || !theirs.error
               ? rc
               : error_set(MPI_ERR_OTHER, "the other group has failed: %.255s", theirs.detail);
}

static int fill_by_card(struct comm *local, const struct bridge *bridge, struct comm *inter)
{
    struct engine *engine = local->engine;
    struct member *members = comm_members(inter);
    int count = comm_member_count(inter), met = 0;
    struct foreign_card *cards = alloc_zeroed((size_t)count, sizeof *cards);
    struct cause cause;
    int fault = selection_make_card(engine, false, &cause);
    int rc = swap_cards(local, bridge, inter, engine->card, cards, sizeof *cards);
    if (rc == MPI_SUCCESS && needs_tcp_opened(cards, count)) {
        fault = fault < 0 ? fault : selection_make_card(engine, true, &cause);
        rc = swap_cards(local, bridge, inter, engine->card, cards, sizeof *cards);
    }
    while (!rc && fault >= 0 && met < count &&
           (fault = foreign_meet(engine, &cards[met], &cause)) >= 0) {
        members[met] = (struct member){ fault, cards[met].context };
        met++;
    }
    free(cards);
    for (int i = 0; i < met; i++)
        for (struct progress_waiter waiter = { 0 }; foreign_is_closing(engine, members[i].peer);)
            progress_wait(engine, &waiter);
    if (rc == MPI_SUCCESS)
        rc = swap_verdicts(local, bridge,
                           fault < 0 ? error_set(MPI_ERR_OTHER, "%s", cause.text) : 0);
    if (rc == MPI_SUCCESS)
        comm_hold_members(inter);
    for (int i = 0; i < met; i++)
        foreign_release(engine, members[i].peer, false);
    if (engine->procs->world_size == 1) /* a larger job has it already */
        progress_thread_start(engine);
    return rc;
}

int comm_introduce(struct comm *local, const struct bridge *bridge, int error, struct comm **out)
{
    struct engine *engine = local->engine;
    /* Unless one of the leaders has ever met another job, all the members are of one. */
    struct {
        int size, has_card;
    } ours = { local->local.size, bridge->is_socket || engine->card.host_key }, theirs = { 0 };
    int rc = swap(local, bridge, error, &ours, sizeof ours, &theirs, sizeof theirs);
    if (rc == MPI_ERR_NOT_SAME || (rc && bridge->is_socket))
        return rc;
    if (rc || theirs.size < 1 || theirs.size > max_int(engine->procs->count, MOST_RANKS))
        return error_set(MPI_ERR_OTHER, "the other leader is not in the same call");
    if (!bridge->is_socket && (rc = COLL_RUN_AS(COLL_INTERCOMM_CREATE, local, coll_plan_bcast,
                                                data_of_bytes(&ours, sizeof ours), bridge->leader)))
        return rc;
    struct comm *inter =
        comm_allocate(engine, local, match_open_context(&engine->matcher), ours.size, theirs.size);
    comm_set_rank(inter, local->local.rank);
    if ((rc = (ours.has_card || theirs.has_card ? fill_by_card : fill_by_name)(local, bridge,
                                                                               inter)))
        object_release(inter);
    else
        *out = inter;
    return rc;
}
