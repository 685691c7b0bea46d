#include "launcher/plan/gpus.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/cpus.h"

struct listed_gpu {
    const char *name; /* as in CUDA_VISIBLE_DEVICES */
    const char *cpus; /* those that are local to it */
    bool is_taken;
    int nearness[MAX_GPUS]; /* to each local rank */
};

/* A score that is higher for a nearer GPU, and 0 if nothing is near. The fraction of the rank's
 * CPUs that are local to the GPU counts most. Among equals, a GPU with fewer local CPUs is nearer,
 * since Linux calls every CPU local to a device whose place it does not know. */
static int nearness_of(const struct placed_rank *rank, const struct listed_gpu *gpu)
{
    struct cpus bound, local;
    if (!rank->cpus || !cpus_parse(rank->cpus, &bound) || !cpus_parse(gpu->cpus, &local))
        return 0;
    int shared = cpus_count_shared(&bound, &local);
    if (!shared)
        return 0;
    return (MAX_CPUS * shared / cpus_count(&bound) + 1) * MAX_CPUS - cpus_count(&local);
}

/* Greedily matches the nearest pair of rank and GPU that is left. Ranks that are equally near take
 * turns, so that one does not get all the near GPUs. Returns `each` GPUs for local rank 0, then for
 * local rank 1, and so on. */
static int *match(struct listed_gpu *gpus, int gpu_count, int rank_count, int each)
{
    int *chosen = alloc_zeroed(MAX_GPUS, sizeof(int)), held[MAX_GPUS] = { 0 };
    for (int left = rank_count * each; left > 0; left--) {
        int best = -1, taker = 0, taken = 0;
        for (int r = 0; r < rank_count; r++) {
            for (int g = 0; g < gpu_count && held[r] < each; g++) {
                int near = gpus[g].is_taken ? -1 : gpus[g].nearness[r];
                if (near > best || (near == best && near > 0 && held[r] < held[taker])) {
                    best = near;
                    taker = r;
                    taken = g;
                }
            }
        }
        gpus[taken].is_taken = true;
        chosen[taker * each + held[taker]++] = taken;
    }
    /* GPUs with the same CPUs go out in order, as neighbours often share a switch or a link. */
    for (int i = 0; i < rank_count * each; i++) {
        for (int j = i + 1; j < rank_count * each; j++) {
            int first = chosen[i];
            if (first > chosen[j] && strcmp(gpus[first].cpus, gpus[chosen[j]].cpus) == 0) {
                chosen[i] = chosen[j];
                chosen[j] = first;
            }
        }
    }
    return chosen;
}

/* Returns the section's last variable that starts with `prefix`, or "". */
static const char *assignment_in(const struct section *section, const char *prefix)
{
    const struct strings *variables = &section->program.variables;
    for (size_t i = variables->count; i-- > 0;)
        if (text_starts_with(variables->items[i], prefix))
            return variables->items[i];
    return "";
}

/* The agent lists the GPUs as its first rank would see them, so the other programs must see the
 * same. */
static bool see_same_gpus(const struct section *first, const struct section *other)
{
    static const char *const prefixes[] = { VISIBLE_GPUS_VARIABLE "=", "CUDA_DEVICE_ORDER=" };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strcmp(assignment_in(first, prefixes[i]), assignment_in(other, prefixes[i])) != 0)
            return false;
    return true;
}

static int assign_gpus(const struct job *job, struct placement *placement, int host,
                       struct listed_gpu *gpus, int gpu_count, struct cause *cause)
{
    const struct section *first = NULL;
    int sharing = job->ranks_per_gpu ? job->ranks_per_gpu : 1;
    int groups = (placement->ranks_on[host] + sharing - 1) / sharing, each = job->gpus_per_rank;
    if (gpu_count < groups * each)
        return cause_set(cause, -EINVAL, "%d %s visible there", gpu_count,
                         gpu_count == 1 ? "is" : "are");
    PLACEMENT_EACH_ON (number, placement, host) {
        const struct placed_rank *rank = &placement->ranks[number];
        first = first ? first : &job->sections[rank->section];
        if (!see_same_gpus(first, &job->sections[rank->section]))
            return cause_set(cause, -EINVAL,
                             "its programs differ in " VISIBLE_GPUS_VARIABLE
                             " or CUDA_DEVICE_ORDER; set those with -genv");
        for (int g = 0; g < gpu_count; g++)
            gpus[g].nearness[rank->local_rank / sharing] = nearness_of(rank, &gpus[g]);
    }
    int *chosen = match(gpus, gpu_count, groups, each);
    PLACEMENT_EACH_ON (number, placement, host) {
        struct placed_rank *rank = &placement->ranks[number];
        struct buffer list = { 0 };
        for (int i = 0; i < each; i++)
            buffer_printf(&list, "%s%s", i ? "," : "",
                          gpus[chosen[rank->local_rank / sharing * each + i]].name);
        rank->gpus = list.memory;
    }
    free(chosen);
    return 0;
}

int gpus_place(const struct job *job, struct placement *placement, int host,
               struct wire_reader *body, struct cause *cause)
{
    const char *problem = wire_get_text(body);
    struct listed_gpu *gpus = alloc_zeroed(MAX_GPUS, sizeof *gpus);
    int count = 0, rc;
    for (; body->left && !body->failed && count < MAX_GPUS; count++) {
        gpus[count].name = wire_get_text(body);
        gpus[count].cpus = wire_get_text(body);
        body->failed |= !*gpus[count].name;
    }
    if (*problem)
        rc = cause_set(cause, -ENODEV, "%s", problem);
    else if (body->failed)
        rc = -EINVAL;
    else
        rc = assign_gpus(job, placement, host, gpus, count, cause);
    free(gpus);
    if (rc < 0 && !body->failed && job->gpus_are_implied)
        return cause_set(&placement->warning, 0,
                         "the GPUs on %s are not divided among its ranks, as Slurm asks: %s",
                         job->hosts.items[host]->name, cause->text);
    return rc;
}
