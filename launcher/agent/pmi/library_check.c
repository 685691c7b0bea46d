#include "launcher/agent/pmi/library_check.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/agent/pmi/library_search.h"

struct library_check {
    struct channel *head;
    const struct launch_message *launch;
    pid_t *pids;             /* by local rank */
    struct library_use last; /* the latest, which the head knows of */
    char *last_detail;       /* NULL until then */
    bool has_refused;
};

struct library_check *library_check_create(struct channel *head,
                                           const struct launch_message *launch)
{
    struct library_check *check = alloc_zeroed(1, sizeof *check);
    check->head = head;
    check->launch = launch;
    check->pids = alloc_zeroed((size_t)launch->rank_count, sizeof *check->pids);
    return check;
}

void library_check_destroy(struct library_check *check)
{
    free(check->pids);
    free(check->last_detail);
    free(check);
}

void library_check_note_rank(struct library_check *check, int local_rank, pid_t pid)
{
    check->pids[local_rank] = pid;
}

/* A host's ranks are mostly alike, so this usually sends one frame for all of them. */
static void tell_head(struct library_check *check, struct library_use use)
{
    if (!check->last_detail || use.turn != check->last.turn || use.kind != check->last.kind ||
        strcmp(use.detail, check->last_detail) != 0) {
        library_use_encode(&use, channel_begin(check->head, CONTROL_LIBRARY));
        channel_end(check->head);
    }
    free(check->last_detail);
    check->last = use;
    check->last.detail = check->last_detail = alloc_format("%s", use.detail);
}

/* A search that finds nothing is the slowest, so it is not repeated for each rank of a program. */
static bool is_known_to_lack_mpi(const struct library_check *check, int local_rank, int turn)
{
    const struct launch_message *launch = check->launch;
    if (!check->last_detail || check->last.kind != LIBRARY_NOT_FOUND || check->last.turn != turn)
        return false;
    int searched = launch_message_local_rank(launch, check->last.rank);
    return launch->ranks[searched].program_number == launch->ranks[local_rank].program_number;
}

bool library_check_admits(struct library_check *check, int local_rank, int turn, const char *abi)
{
    const struct launch_message *launch = check->launch;
    if (check->has_refused)
        return false;
    struct library_use use = { launch->ranks[local_rank].rank, turn,
                               abi ? LIBRARY_MUSTER : LIBRARY_UNEXAMINED, abi ? abi : "" };
    char *path = NULL;
    if (!abi && is_known_to_lack_mpi(check, local_rank, turn))
        return true;
    if (!abi && (launch->swaps_library || launch->reports_library))
        use.kind = library_search(check->pids[local_rank], &path);
    use.detail = path ? path : use.detail;
    tell_head(check, use);
    free(path);
    check->has_refused = launch->swaps_library && library_use_is_other_mpi(&use);
    return !check->has_refused;
}
