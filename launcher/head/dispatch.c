#include "launcher/head/dispatch.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/environment.h"
#include "pmi/mapping.h"

/* Hosts are numbered without gaps, in the order of their first ranks, as MPICH expects. */
static char *encode_mapping(const struct placement *placement, int host_count)
{
    int *number_of = alloc_zeroed((size_t)host_count, sizeof(int)); /* plus one */
    int *numbers = alloc_zeroed((size_t)placement->size, sizeof(int));
    for (int rank = 0, used = 0; rank < placement->size; rank++) {
        int *number = &number_of[placement->host_of[rank]];
        *number = *number ? *number : ++used;
        numbers[rank] = *number - 1;
    }
    char *mapping = mapping_encode(numbers, placement->size);
    free(numbers);
    free(number_of);
    return mapping;
}

/* Returns all ranks, sorted by host. */
static int *group_by_host(const struct placement *placement, int host_count)
{
    int *next = alloc_zeroed((size_t)host_count, sizeof(int));
    for (int h = 1; h < host_count; h++)
        next[h] = next[h - 1] + placement->ranks_on[h - 1];
    int *ranks = alloc_zeroed((size_t)placement->size, sizeof(int));
    for (int rank = 0; rank < placement->size; rank++)
        ranks[next[placement->host_of[rank]]++] = rank;
    free(next);
    return ranks;
}

void dispatch_launches(const struct job *job, const struct placement *placement, struct link *links)
{
    char *directory = get_current_dir_name();
    struct launch shared = {
        .job_name = alloc_format("muster-%d-%lld", getpid(), (long long)now_ns()),
        .mapping = encode_mapping(placement, job->hosts.count),
        .job_size = placement->size,
        .directory = directory ? directory : alloc_format("%s", ""),
        .ranks = group_by_host(placement, job->hosts.count),
    };
    environment_collect(&job->variables, &shared);

    struct launch own = shared;
    own.argv = job->argv;
    for (int h = 0; h < job->hosts.count; h++) {
        if (!(own.rank_count = placement->ranks_on[h]))
            continue;
        launch_encode(&own, channel_begin(&links[h].channel, FRAME_LAUNCH));
        channel_end(&links[h].channel);
        own.ranks += own.rank_count;
    }
    launch_free(&shared);
}
