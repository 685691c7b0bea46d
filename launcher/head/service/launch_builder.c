#include "launcher/head/service/launch_builder.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/head/service/trace_file.h"
#include "launcher/job/locality.h"
#include "launcher/plan/rendezvous.h"
#include "pmi/mapping.h"

/* Hosts are numbered without gaps, in the order of their first ranks, as MPICH expects.
 * Returns each host's number plus one, or 0 for a host with no ranks. The caller frees it. */
static int *number_hosts(const struct placement *placement, int host_count)
{
    int *number_of = alloc_zeroed((size_t)host_count, sizeof(int));
    for (int rank = 0, used = 0; rank < placement->size; rank++) {
        int *number = &number_of[placement->ranks[rank].host];
        *number = *number ? *number : ++used;
    }
    return number_of;
}

char *launch_builder_mapping(const struct job *job, const struct placement *placement)
{
    int *number_of = number_hosts(placement, job->hosts.count);
    int *numbers = alloc_zeroed((size_t)placement->size, sizeof(int));
    for (int rank = 0; rank < placement->size; rank++)
        numbers[rank] = number_of[placement->ranks[rank].host] - 1;
    char *mapping = mapping_encode(numbers, placement->size);
    free(numbers);
    free(number_of);
    return mapping;
}

/* Libraries show this as the processor's name, so it must mean the same on every host, which a name
 * such as localhost does not. This machine's own name serves every job, so it is static. */
static char *public_name(const struct host *host)
{
    static char own[HOST_NAME_MAX + 1];
    bool uses_own = host->is_local && (*own || gethostname(own, sizeof own - 1) == 0);
    return uses_own ? own : host->name;
}

void launch_builder_describe(const struct job *job, const struct placement *placement,
                             struct buffer *out)
{
    int *number_of = number_hosts(placement, job->hosts.count);
    struct strings names = { alloc_zeroed((size_t)job->hosts.count, sizeof(char *)), 0 };
    for (int h = 0; h < job->hosts.count; h++) {
        if (!number_of[h])
            continue;
        names.items[number_of[h] - 1] = public_name(job->hosts.items[h]);
        names.count++;
    }
    char *mapping = launch_builder_mapping(job, placement);
    wire_put_text(out, mapping);
    free(mapping);
    wire_put_strings(out, &names);
    for (int section = 0, rank = 0; rank < placement->size; section++) {
        int first = rank;
        while (rank < placement->size && placement->ranks[rank].section == section)
            rank++;
        wire_put_u32(out, (uint32_t)(rank - first));
    }
    free(names.items);
    free(number_of);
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
                                  placed->cpus, placed->gpus };
    }
    free(first);
    return ranks;
}

int launch_builder_choose_library(const struct agent_link *links, int count, struct cause *cause)
{
    const char *stated = setting_text(SETTING_LIBRARY);
    const struct agent_link *first = NULL;
    for (const struct agent_link *link = links; !*stated && link < links + count; link++) {
        if (!*link->library)
            continue;
        if (strcmp(link->library, "muster") != 0 && strcmp(link->library, "own") != 0)
            return cause_set(cause, -EINVAL,
                             "the setting library on %s needs muster or own, not '%s'",
                             link->host->name, link->library);
        first = first ? first : link;
        if (strcmp(link->library, first->library) != 0)
            return cause_set(
                cause, -EINVAL,
                "the setting library is %s on %s but %s on %s; choose one with --library",
                first->library, first->host->name, link->library, link->host->name);
    }
    return strcmp(first ? first->library : stated, "muster") == 0;
}

static void add_rendezvous(const struct job *job, const struct placement *placement,
                           const struct agent_link *links, struct strings *variables)
{
    struct host_network *networks = alloc_zeroed((size_t)job->hosts.count, sizeof *networks);
    struct netaddr_interface *own = NULL;
    for (int h = 0; h < job->hosts.count; h++) {
        networks[h] = links[h].network;
        /* This host's agent may have left out the interfaces, which only other hosts need. */
        int ranks = placement->ranks_on[h];
        int count = job->hosts.items[h]->is_local && ranks && ranks < placement->size
                        ? netaddr_list(&own)
                        : 0;
        if (count > 0) {
            networks[h].interfaces = own;
            networks[h].interface_count = count;
        }
    }
    rendezvous_add_variables(job, placement, networks, variables);
    free(own);
    free(networks);
}

enum environment_scope launch_builder_scope(const struct job *job, const struct host *host)
{
    /* Nothing private is sent only to be ignored. */
    if (job->skips_defaults || job->kubernetes.is_used)
        return ENVIRONMENT_PUBLIC;
    /* srun reaches this machine as it does any other. With a port, a container's sshd is meant. */
    if (host->is_local || (!host->port && locality_is_this_machine(host->name)))
        return ENVIRONMENT_OWN_HOST;
    return job->forwards_private ? ENVIRONMENT_PRIVATE : ENVIRONMENT_PUBLIC;
}

void launch_builder_send(const struct job *job, const struct placement *placement,
                         struct agent_link *links, bool swaps_library, enum control_type type)
{
    char *directory = job->directory ? alloc_format("%s", job->directory) : get_current_dir_name();
    int *number_of = number_hosts(placement, job->hosts.count);
    struct launch_message shared = {
        .job_name = alloc_format("%s", job->name),
        .mapping = launch_builder_mapping(job, placement),
        .job_size = placement->size,
        .universe_size = job->universe_size ? job->universe_size : job->slot_count,
        .directory = directory ? directory : alloc_format("%s", ""),
        .stdin_rank = job->stdin_rank,
        .grace = (int)setting_number(SETTING_GRACE),
        .merges_stderr = job->output.merges_stderr,
        .sets_torch_ranks = job->torch_env,
        .swaps_library = swaps_library,
        .reports_library = setting_is_on(SETTING_REPORT_TRANSPORTS),
        .profiles = job->profiles,
        .trace_pid = job->trace && type == CONTROL_LAUNCH ? trace_file_add_job(job, placement) : 0,
        .gets_stacks = job->gets_stacks,
        .parent_job = alloc_format("%s", job->parent_name ? job->parent_name : ""),
        .parent_rank = job->parent_rank,
        .ranks = group_by_host(job, placement),
    };
    strings_add_all(&shared.keys, &job->keys);
    if (strlen(shared.mapping) > MAPPING_SHORT_LENGTH)
        *shared.mapping = '\0';
    for (int h = 0; h < job->hosts.count; h++)
        shared.host_count += number_of[h] > 0;
    environment_add_settings(&shared.forced);
    add_rendezvous(job, placement, links, &shared.forced);
    strings_add_all(&shared.forced, &job->variables);

    /* Each host gets the shared part, with its own name and its own slice of the ranks. */
    struct launch_message own = shared;
    struct strings defaults[ENVIRONMENT_SCOPES] = { 0 };
    for (int h = 0; h < job->hosts.count; h++) {
        if (!(own.rank_count = placement->ranks_on[h]))
            continue;
        own.host_number = number_of[h] - 1;
        own.host_name = public_name(job->hosts.items[h]);
        enum environment_scope scope = launch_builder_scope(job, job->hosts.items[h]);
        /* A launch agent has set the search paths of its image, which must come first. */
        if (!defaults[scope].count)
            environment_add_defaults(&defaults[scope], scope, !job->launch_agent.count);
        own.defaults = defaults[scope];
        struct buffer *frame = channel_begin(&links[h].channel, type);
        if (type == CONTROL_LIST_GPUS)
            wire_put_u32(frame, (uint32_t)setting_number(SETTING_LAUNCH_TIMEOUT));
        launch_message_encode(&own, frame);
        channel_end(&links[h].channel);
        own.ranks += own.rank_count;
    }
    for (int scope = 0; scope < ENVIRONMENT_SCOPES; scope++)
        strings_free(&defaults[scope]);
    free(number_of);
    launch_message_free(&shared); /* Its rank_count is 0, so nothing borrowed is freed. */
}
