/* options.c - parses a command line and places its ranks. The parts of an input are:
 *   - the words, one a line, of which the first may be NAME=VALUE as in a shell;
 *   - every host's machine, with a byte for each CPU's `starts`;
 *   - the files that the words can name. */
#include "launcher/job/options.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/control/environment.h"
#include "launcher/control/variable_group.h"
#include "launcher/plan/display.h"
#include "tests/fuzz/fuzz.h"

/* A job of a million ranks is valid, but would take the time of as many small ones. */
enum { LARGEST_COUNT = 100, LARGEST_MACHINE = 32 };

static bool is_small(const struct job *job)
{
    const struct policy *policy = &job->policy;
    int sum = policy->per_host + policy->per_object + policy->ppn + policy->default_slots;
    bool all_counted = true;
    for (int i = 0; i < job->section_count && sum <= LARGEST_COUNT; i++) {
        sum += job->sections[i].rank_count;
        all_counted &= job->sections[i].rank_count > 0;
    }
    for (int i = 0; i < job->hosts.entry_count && sum <= LARGEST_COUNT; i++)
        sum += all_counted ? 0 : job->hosts.entries[i].slots;
    return sum <= LARGEST_COUNT;
}

static void check_placement(const struct job *job, const struct placement *placement)
{
    int *seen_on = alloc_zeroed((size_t)job->hosts.count, sizeof(int));
    int *seen_in = alloc_zeroed((size_t)job->section_count, sizeof(int));
    for (int i = 0; i < placement->size; i++) {
        const struct placed_rank *rank = &placement->ranks[i];
        assert(rank->local_rank == seen_on[rank->host] && !placement_skips(job, rank->host));
        assert(i == 0 || rank->section >= rank[-1].section);
        seen_on[rank->host]++;
        seen_in[rank->section]++;
    }
    for (int h = 0; h < job->hosts.count; h++) {
        int most = job->hosts.items[h]->max_slots;
        assert(seen_on[h] == placement->ranks_on[h] && (most == UNSTATED || seen_on[h] <= most));
    }
    for (int i = 0; i < job->section_count; i++) {
        int wanted = job->sections[i].rank_count;
        assert(job->sections[i].program.argv.count);
        assert(wanted ? seen_in[i] == wanted : seen_in[i] > 0);
    }
    free(seen_on);
    free(seen_in);
}

static void place(const struct job *job, struct wire_reader machine)
{
    struct cpu cpus[LARGEST_MACHINE];
    int count = 0;
    do
        cpus[count] = (struct cpu){ count, (unsigned)fuzz_take_choice(&machine, 1 << LEVEL_HOST) };
    while (++count < LARGEST_MACHINE && machine.left);
    struct host_info *host_infos = alloc_zeroed((size_t)job->hosts.count, sizeof *host_infos);
    for (int h = 0; h < job->hosts.count; h++)
        if (!placement_skips(job, h))
            host_infos[h] = (struct host_info){ .topology = { count, cpus }, .cpu_quota = INT_MAX };

    struct placement placement;
    struct cause cause;
    bool has_no_host = job->hosts.count == 1 && placement_skips(job, 0);
    bool has_host_info = placement_needs_host_info(job) && !has_no_host;
    if (placement_plan(job, has_host_info ? host_infos : NULL, &placement, &cause) == 0) {
        check_placement(job, &placement);
        display_placement(job, &placement);
        placement_free(&placement);
    }
    free(host_infos);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    struct wire_reader input = { data, size, false }, command, machine;
    fuzz_take_part(&input, &command);
    fuzz_take_part(&input, &machine);
    fuzz_set_files(input);
    fuzz_clear_environment();

    struct strings words = { 0 };
    char *text = fuzz_copy_text(command), *rest = text;
    do
        strings_add(&words, strsep(&rest, "\n"));
    while (rest);
    char **word = words.items;
    for (; *word && **word >= 'A' && strchr(*word, '='); word++) {
        putenv(*word);
        assert(!environment_is_default(*word, ENVIRONMENT_PUBLIC) ||
               !variable_group_has(VARIABLES_CREDENTIALS, *word) ||
               text_starts_with(*word, "RAY_AUTH_TOKEN"));
    }

    struct job job;
    struct cause cause = { "" };
    if (options_parse(word, &job, &cause) < 0)
        assert(*cause.text);
    else if (job.action == JOB_RUN && is_small(&job))
        place(&job, machine);
    options_free(&job);
    fuzz_clear_environment();
    strings_free(&words);
    free(text);
    return 0;
}
