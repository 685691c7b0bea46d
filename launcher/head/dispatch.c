#include "launcher/head/dispatch.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/environment.h"
#include "launcher/plan/torch.h"
#include "pmi/mapping.h"

/* Hosts are numbered without gaps, in the order of their first ranks, as MPICH expects. */
static char *encode_mapping(const struct placement *placement, int host_count)
{
    int *number_of = alloc_zeroed((size_t)host_count, sizeof(int)); /* plus one */
    int *numbers = alloc_zeroed((size_t)placement->size, sizeof(int));
    for (int rank = 0, used = 0; rank < placement->size; rank++) {
        int *number = &number_of[placement->ranks[rank].host];
        *number = *number ? *number : ++used;
        numbers[rank] = *number - 1;
    }
    char *mapping = mapping_encode(numbers, placement->size);
    free(numbers);
    free(number_of);
    return mapping;
}

/* Returns all ranks, sorted by host. They borrow from the job and the placement. */
static struct launch_rank *group_by_host(const struct job *job, const struct placement *placement)
{
    int *first = alloc_zeroed((size_t)job->hosts.count, sizeof(int));
    for (int h = 1; h < job->hosts.count; h++)
        first[h] = first[h - 1] + placement->ranks_on[h - 1];
    struct launch_rank *ranks = alloc_zeroed((size_t)placement->size, sizeof *ranks);
    for (int rank = 0; rank < placement->size; rank++) {
        const struct placed_rank *placed = &placement->ranks[rank];
        ranks[first[placed->host] + placed->local_rank] =
            (struct launch_rank){ rank, placed->section, &job->sections[placed->section].program,
                                  placed->cpus };
    }
    free(first);
    return ranks;
}

void dispatch_launches(const struct job *job, const struct placement *placement,
                       const struct survey *surveys, struct link *links)
{
    char *directory = get_current_dir_name();
    struct launch shared = {
        .job_name = alloc_format("muster-%d-%lld", getpid(), (long long)now_ns()),
        .mapping = encode_mapping(placement, job->hosts.count),
        .job_size = placement->size,
        .universe_size = job->universe_size ? job->universe_size : placement->size,
        .directory = directory ? directory : alloc_format("%s", ""),
        .stdin_rank = job->stdin_rank,
        .grace = (int)setting_number(SETTING_GRACE),
        .merges_stderr = job->output.merges_stderr,
        .sets_torch_ranks = job->torch_env,
        .ranks = group_by_host(job, placement),
    };
    environment_collect(&shared);
    if (job->torch_env)
        torch_add_meeting_place(job, placement, surveys, &shared.forced);
    strings_add_all(&shared.forced, &job->variables);

    struct launch own = shared;
    for (int h = 0; h < job->hosts.count; h++) {
        if (!(own.rank_count = placement->ranks_on[h]))
            continue;
        launch_encode(&own, channel_begin(&links[h].channel, FRAME_LAUNCH));
        channel_end(&links[h].channel);
        own.ranks += own.rank_count;
    }
    launch_free(&shared); /* whose rank_count is 0, so that nothing borrowed is freed */
}
