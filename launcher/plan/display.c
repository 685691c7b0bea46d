#include "launcher/plan/display.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static int widest_name(const struct job *job)
{
    size_t width = strlen("HOST");
    for (int h = 0; h < job->hosts.count; h++)
        if (strlen(job->hosts.items[h]->name) > width)
            width = strlen(job->hosts.items[h]->name);
    return (int)width;
}

static void print_hosts(const struct job *job, const struct placement *placement)
{
    int width = widest_name(job);
    printf("%-*s  SLOTS  RANKS\n", width, "HOST");
    for (int h = 0; h < job->hosts.count; h++)
        if (!placement_skips(job, h))
            printf("%-*s  %5d  %5d\n", width, job->hosts.items[h]->name, placement->slots_on[h],
                   placement->ranks_on[h]);
}

static void print_map(const struct job *job, const struct placement *placement)
{
    int width = widest_name(job);
    printf("RANK  %-*s  LOCAL  %-12s  PROGRAM\n", width, "HOST", "CPUS");
    for (int i = 0; i < placement->size; i++) {
        const struct placed_rank *rank = &placement->ranks[i];
        printf("%4d  %-*s  %5d  %-12s  %s\n", i, width, job->hosts.items[rank->host]->name,
               rank->local_rank, rank->cpus ? rank->cpus : "any",
               job->sections[rank->section].program.argv.items[0]);
    }
}

int display_placement(const struct job *job, const struct placement *placement)
{
    if (*placement->warning.text && !job->quiet && !job->restart_count)
        message("warning: %s", placement->warning.text);
    for (int i = 0; job->shows_bindings && i < placement->size; i++) {
        const struct placed_rank *rank = &placement->ranks[i];
        message("rank %d on %s is %s%s%s%s", i, job->hosts.items[rank->host]->name,
                rank->cpus ? "bound to CPUs " : "not bound", rank->cpus ? rank->cpus : "",
                rank->gpus ? ", and has GPUs " : "", rank->gpus ? rank->gpus : "");
    }
    if (job->shows_hosts)
        print_hosts(job, placement);
    if (job->shows_map || job->dry_run)
        print_map(job, placement);
    return fflush(stdout) == 0 ? 0 : -errno;
}
