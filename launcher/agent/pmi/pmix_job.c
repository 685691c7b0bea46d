#include "launcher/agent/pmi/pmix_job.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/cpus.h"
#include "launcher/control/variable_group.h"
#include "launcher/os/host_info.h"
#include "launcher/os/lazy_hwloc.h"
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

/* Jenkins's one-at-a-time hash, from which Open MPI makes a job's id. */
static uint32_t hash_name(const char *name, size_t length)
{
    uint32_t hash = 0;
    for (size_t i = 0; i < length; i++) {
        hash = (hash + (unsigned char)name[i]) * 1025;
        hash ^= hash >> 6;
    }
    hash *= 9;
    return (hash ^ hash >> 11) * 32769;
}

static uint32_t open_mpi_4_id(const char *name)
{
    return hash_name(name, strlen(name)) & ~0x8000U;
}

/* The upper half comes from the name up to any "@", and the lower is the number after that. */
static uint32_t open_mpi_5_id(const char *name)
{
    size_t length = strcspn(name, "@");
    uint32_t hash = hash_name(name, length);
    return (hash ^ hash >> 16) << 16 |
           (name[length] ? (uint16_t)strtoul(name + length + 1, NULL, 10) : 0);
}

/* Open MPI relies on libpmix to remove its shared memory, which does not happen if the agent is
 * killed. The files are named after the job's id. */
static void register_open_mpi_files(const char *job_name)
{
    const struct {
        const char *name;
        uint32_t job;
    } versions[] = { { "vader", open_mpi_4_id(job_name) }, { "sm", open_mpi_5_id(job_name) } };
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        char *pattern =
            alloc_format("%s_segment.*.%u.%x.*", versions[i].name, geteuid(), versions[i].job);
        reaper_add_files("/dev/shm/", pattern);
        free(pattern);
    }
}

/* To connect, Open MPI looks up "JOB.RANK:NUMBER:accept", and waits ten minutes for that. Version
 * 4's ids show no kinship, so this tries the names of as many spawned jobs as version 5 can tell
 * apart. */
static bool is_foreign_port(const char *job_name, const char *key)
{
    char *rest, name[64];
    int end = 0, length = (int)strcspn(job_name, "@");
    unsigned long id = strtoul(key, &rest, 10);
    (void)sscanf(rest, ".%*[0-9]:%*[0-9]:accept%n", &end);
    if (!end || rest[end] || id >> 16 == open_mpi_5_id(job_name) >> 16)
        return false;
    for (int number = 0; number <= UINT16_MAX; number++) {
        snprintf(name, sizeof name, "%.*s%s%.0d", length, job_name, number ? "@" : "", number);
        if (id == open_mpi_4_id(name))
            return false;
    }
    return true;
}

/* Returns false if the description is malformed, or disagrees with the launch message. */
static bool read_layout(const struct launch_message *launch, struct wire_reader *in,
                        struct openpmix_job *job)
{
    const char *mapping = wire_get_text(in);
    wire_get_strings(in, &job->hosts);
    job->program_sizes = alloc_zeroed(in->left / sizeof(uint32_t) + 1, sizeof(int));
    int unplaced = job->size;
    while (in->left && !in->failed)
        unplaced -= job->program_sizes[job->program_count++] = wire_get_below(in, unplaced + 1);
    job->host_of = alloc_zeroed((size_t)job->size, sizeof(int));
    if (in->failed || unplaced || mapping_decode(mapping, job->size, job->host_of) < 0)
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

/* Lists the objects that hold a rank's CPUs, as in "HT2,3:CR1:L11:L21:L30:NM0:SK0". */
static void add_locality(struct strings *out, const struct topology *topology, const char *list)
{
    static const char *const names[LEVEL_HOST] = { "HT", "CR", "L1", "L2", "L3", "NM", "SK" };
    struct buffer text = { 0 };
    struct cpus bound;
    bool is_bound = list && cpus_parse(list, &bound);
    for (enum level level = 0; is_bound && level < LEVEL_HOST; level++)
        for (int cpu = 0, object = -1, last = -1; cpu < topology->count; cpu++) {
            object += (int)(topology->cpus[cpu].starts >> level & 1);
            if (object == last || !cpus_has(&bound, topology->cpus[cpu].number))
                continue;
            if (last < 0)
                buffer_printf(&text, "%s%s", level ? ":" : "", names[level]);
            buffer_printf(&text, "%s%d", last < 0 ? "" : ",", object);
            last = object;
        }
    strings_add(out, buffer_bytes(&text));
    buffer_free(&text);
}

static int list_localities(struct openpmix_job *job, struct cause *cause)
{
    struct host_info host = { 0 };
    int rc = 0;
    for (int i = 0; i < job->local_size && rc == 0; i++)
        if (!job->local_cpus[i] || host.topology.count ||
            (rc = host_info_gather(&host, cause)) == 0)
            add_locality(&job->localities, &host.topology, job->local_cpus[i]);
    host_info_free(&host);
    return rc;
}

/* A topology is of use only to the copy of hwloc that made it, so this takes libpmix's copy. Where
 * there is none to take, libpmix or the ranks find the topology themselves. */
static int describe_machine(const char *libpmix, struct openpmix_job *job, struct cause *cause)
{
    if (!libpmix || lazy_hwloc_load(libpmix, cause) < 0)
        return list_localities(job, cause);
    hwloc_topology_t machine;
    int rc = machine_load(&machine, machine_has_devices(), cause);
    if (rc == 0)
        job->topology = machine;
    return rc;
}

/* Open MPI gives a spawn all its settings, among which are those that describe the parent's job. */
static bool is_for_children(const char *variable)
{
    if (text_starts_with(variable, "OMPI_PARENT_PORT=")) /* This one is the children's own. */
        return true;
    return !variable_group_has(VARIABLES_TASK, variable) &&
           !variable_group_has(VARIABLES_MPI_ADVICE, variable) &&
           !text_starts_with(variable, "OMPI_MCA_orte_hnp_uri=");
}

int pmix_job_make(const struct launch_message *launch, struct wire_reader *description,
                  struct openpmix_job *out, struct cause *cause)
{
    *out = (struct openpmix_job){
        .name = launch->job_name,
        .size = launch->job_size,
        .universe_size = launch->universe_size,
        .local_size = launch->rank_count,
        .is_oversubscribed = launch->rank_count > cpus_usable(),
        .parent_job = launch->parent_job,
        .parent_rank = launch->parent_rank,
        .is_for_children = is_for_children,
        .is_foreign_port = is_foreign_port,
        .local_cpus = alloc_zeroed((size_t)launch->rank_count, sizeof(char *)),
    };
    for (int i = 0; i < launch->rank_count; i++)
        out->local_cpus[i] = launch->ranks[i].cpus;
    if (!read_layout(launch, description, out))
        return cause_set(cause, -EPROTO, "the job's description is malformed");
    const char *libpmix = NULL;
    int rc;
    if ((rc = openpmix_server_load(&libpmix, cause)) < 0 ||
        (rc = describe_machine(libpmix, out, cause)) < 0)
        return rc;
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
    strings_free(&job->localities);
}
