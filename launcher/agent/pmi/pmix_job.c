#include "launcher/agent/pmi/pmix_job.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/cpus.h"
#include "launcher/os/machine.h"
#include "launcher/os/reaper.h"
#include "pmi/mapping.h"

/* Returns NULL if no folder is writable. Some MPI libraries run without one. */
static char *make_folder(void)
{
    const char *const parents[] = { getenv("TMPDIR"), "/tmp", "/dev/shm" };
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        if (!parents[i] || *parents[i] != '/')
            continue;
        char *path = alloc_format("%s/muster.XXXXXX", parents[i]);
        if (mkdtemp(path)) {
            reaper_add_files(path, "");
            char *inner = alloc_format("%s" OPENPMIX_RANKS_FOLDER, path);
            (void)mkdir(inner, S_IRWXU); /* a rank that needs it tries again, and says why not */
            free(inner);
            return path;
        }
        free(path);
    }
    return NULL;
}

/* Open MPI relies on libpmix to remove its shared memory, which does not happen if the agent is
 * killed. Versions 4 and 5 name the files after different parts of Jenkins's one-at-a-time hash of
 * the job's name. */
static void register_open_mpi_files(const char *job_name)
{
    uint32_t hash = 0;
    for (; *job_name; job_name++) {
        hash = (hash + (unsigned char)*job_name) * 1025;
        hash ^= hash >> 6;
    }
    hash *= 9;
    hash = (hash ^ hash >> 11) * 32769;
    const struct {
        const char *name;
        uint32_t job;
    } versions[] = { { "vader", hash & ~0x8000U }, { "sm", (hash ^ hash >> 16) << 16 } };
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        char *pattern =
            alloc_format("%s_segment.*.%u.%x.*", versions[i].name, geteuid(), versions[i].job);
        reaper_add_files("/dev/shm/", pattern);
        free(pattern);
    }
}

/* Returns false if the description is malformed, or disagrees with the launch message. */
static bool read_layout(const struct launch_message *launch, struct wire_reader *in,
                        struct openpmix_job *job)
{
    wire_get_strings(in, &job->hosts);
    job->program_sizes = alloc_zeroed(in->left / sizeof(uint32_t) + 1, sizeof(int));
    int unplaced = job->size;
    while (in->left && !in->failed)
        unplaced -= job->program_sizes[job->program_count++] = wire_get_below(in, unplaced + 1);
    job->host_of = alloc_zeroed((size_t)job->size, sizeof(int));
    if (in->failed || unplaced || mapping_decode(launch->mapping, job->size, job->host_of) < 0)
        return false;
    job->own_host = job->host_of[launch->ranks[0].rank];
    int local = 0;
    for (int rank = 0; rank < job->size; rank++) {
        local += job->host_of[rank] == job->own_host;
        if ((size_t)job->host_of[rank] >= job->hosts.count)
            return false;
    }
    return local == launch->rank_count;
}

int pmix_job_make(const struct launch_message *launch, struct wire_reader *description,
                  struct openpmix_job *out, struct cause *cause)
{
    *out = (struct openpmix_job){
        .name = launch->job_name,
        .size = launch->job_size,
        .universe_size = launch->universe_size,
        .is_oversubscribed = launch->rank_count > cpus_usable(),
        .local_cpus = alloc_zeroed((size_t)launch->rank_count, sizeof(char *)),
    };
    for (int i = 0; i < launch->rank_count; i++)
        out->local_cpus[i] = launch->ranks[i].cpus;
    if (!read_layout(launch, description, out))
        return cause_set(cause, -EPROTO, "the job's description is malformed");
    hwloc_topology_t machine;
    int rc = machine_load(&machine, machine_has_devices(), cause);
    if (rc < 0)
        return rc;
    out->topology = machine;
    out->folder = make_folder();
    register_open_mpi_files(launch->job_name);
    return 0;
}

void pmix_job_free(struct openpmix_job *job)
{
    if (job->topology)
        hwloc_topology_destroy(job->topology);
    free(job->folder);
    free(job->host_of);
    free(job->program_sizes);
    free(job->local_cpus);
    strings_free(&job->hosts);
}
