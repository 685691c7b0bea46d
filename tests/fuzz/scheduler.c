/* scheduler.c - reads an allocation. The parts of an input are a compressed list of nodes, a
 * compressed list of counts, the environment with one NAME=VALUE a line, a list as for -H, and the
 * files that the variables can name. */
#include "launcher/job/scheduler.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/job/nodelist.h"
#include "launcher/job/options.h"
#include "tests/fuzz/fuzz.h"

/* A list of many thousands of nodes is valid, but would take the time of as many small ones. */
enum { MOST_NODES = 100 };

static void check_lists(const char *nodes, const char *counts)
{
    struct strings names = { 0 };
    bool valid = nodelist_expand(nodes, MOST_NODES, &names);
    assert(names.count <= MOST_NODES && (names.count || !valid));
    for (size_t i = 0; valid && i < names.count; i++)
        assert(*names.items[i] && !strpbrk(names.items[i], "[],"));
    strings_free(&names);

    int numbers[3] = { -1, -1, -1 };
    long total = nodelist_expand_counts(counts, COUNT_OF(numbers), numbers);
    for (long i = 0; total >= 0 && i < (long)COUNT_OF(numbers); i++)
        assert((numbers[i] >= 0) == (i < total));
}

static bool is_small(const char *assignment)
{
    struct strings names = { 0 };
    nodelist_expand(strchr(assignment, '=') + 1, MOST_NODES, &names);
    bool small = names.count < MOST_NODES;
    strings_free(&names);
    return small;
}

static void check_job(const struct job *job)
{
    assert(job->hosts.count > 0 && job->gpus_per_rank <= MAX_GPUS);
    for (int i = 0; i < job->hosts.count; i++) {
        const struct host *host = job->hosts.items[i];
        assert(host->index == i && hosts_find(&job->hosts, host->name));
        assert(host->slots >= UNSTATED && host->slots <= MAX_RANKS + 1);
        assert(!job->uses_srun || (job->in_slurm && !host->is_local));
    }
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    struct wire_reader input = { data, size, false }, part;
    char *texts[4];
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        fuzz_take_part(&input, &part);
        texts[i] = fuzz_copy_text(part);
    }
    check_lists(texts[0], texts[1]);

    fuzz_set_files(input);
    fuzz_clear_environment();
    for (char *rest = texts[2], *line; (line = strsep(&rest, "\n"));)
        if (*line >= 'A' && strchr(line, '=') && is_small(line))
            putenv(line);
    char option[] = "-H", program[] = "x", *words[] = { option, texts[3], program, NULL };
    struct job job;
    struct cause cause = { "" };
    if (options_parse(*texts[3] ? words : words + 2, &job, &cause) < 0)
        assert(*cause.text);
    else
        check_job(&job);
    options_free(&job);
    fuzz_clear_environment();
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    return 0;
}
