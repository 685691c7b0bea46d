/* hostfile.c - the parts of an input are a hostfile, a list as for -H, and a rankfile. */
#include "launcher/job/hostfile.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/job/options.h"
#include "launcher/job/rankfile.h"
#include "tests/fuzz/fuzz.h"

static void check_hosts(const struct hosts *hosts)
{
    for (int i = 0; i < hosts->count; i++) {
        const struct host *host = hosts->items[i];
        assert(host->index == i && hosts_find(hosts, host->name));
        assert(host->slots >= UNSTATED && host->slots <= MAX_RANKS + 1);
        /* The name goes to ssh, and perhaps through a shell. */
        assert(*host->name && *host->name != '-' && !strpbrk(host->name, " \t\n\"'`$;&|<>()*\\"));
    }
    for (int i = 0; i < hosts->entry_count; i++)
        assert(hosts->entries[i].host == hosts->items[hosts->entries[i].host->index]);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    struct wire_reader input = { data, size, false }, part;
    fuzz_set_files(input);
    fuzz_take_part(&input, &part);
    fuzz_take_part(&input, &part);
    char *list = fuzz_copy_text(part);

    struct job job = { 0 };
    struct hosts listed = { 0 };
    struct cause cause;
    if (hostfile_read("0", &job.hosts, &cause) == 0)
        assert(job.hosts.count > 0);
    if (hosts_add_list(&listed, list, &cause) == 0)
        hosts_merge(&job.hosts, &listed, &cause);
    if (rankfile_read("2", &job, &listed, &cause) == 0)
        for (int rank = 0; rank < job.rankfile_size; rank++)
            assert(job.rankfile[rank].host >= 0 && job.rankfile[rank].host < job.hosts.count);
    check_hosts(&job.hosts);

    hosts_free(&listed);
    options_free(&job);
    free(list);
    return 0;
}
