#include "launcher/job/spawned_job.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/job/allocation.h"
#include "launcher/job/hostfile.h"
#include "launcher/job/textfile.h"

/* What one program's info is applied to. */
struct builder {
    struct job *job;
    struct section *section;
    struct spawner spawner;
    const char *directory; /* the spawner's, or "" */
    bool is_trusted;
    struct cause *cause;
};

static char *copy_of(const char *text)
{
    return text ? alloc_format("%s", text) : NULL;
}

void spawned_job_begin(struct job *job, const struct job *first)
{
    const struct policy *policy = &first->policy;
    *job = (struct job){
        .policy = { .hosts_by = policy->hosts_by == HOSTS_BY_NODE ? HOSTS_BY_NODE : HOSTS_BY_SLOT,
                    .oversubscribe = policy->oversubscribe == OVERSUBSCRIBE_NEVER
                                         ? OVERSUBSCRIBE_NEVER
                                         : OVERSUBSCRIBE_FREELY,
                    .skips_local = policy->skips_local,
                    .map_level = LEVEL_HOST,
                    .counts_hwthreads = policy->counts_hwthreads,
                    .cpu_set = copy_of(policy->cpu_set),
                    .overload = OVERLOAD_FREELY },
        .skips_defaults = first->skips_defaults,
        .forwards_private = first->forwards_private,
        .torch_env = first->torch_env,
        .output = first->output,
        .stdin_rank = STDIN_TO_NONE,
        .started_at = time(NULL),
        .max_restarts = first->max_restarts,
        .restart_count = first->restart_count,
        .universe_size = first->universe_size ? first->universe_size : first->slot_count,
        .prefix = first->prefix,
        .summary = first->summary,
        .trace = first->trace,
        .profiles = first->profiles,
        .gets_stacks = first->gets_stacks,
        .kubernetes = first->kubernetes,
        .launch_agent = first->launch_agent,
        .launcher = first->launcher,
        .in_slurm = first->in_slurm,
        .uses_srun = first->uses_srun,
        .shows_bindings = first->shows_bindings,
        .quiet = first->quiet,
        .verbose = first->verbose,
    };
    strings_add_all(&job->variables, &first->variables);
    strings_add(&job->variables, SPAWN_VARIABLE "=1");
    struct hosts hosts = first->hosts;
    (void)hosts_merge(&job->hosts, &hosts, &(struct cause){ "" }); /* They have fitted one list. */
    for (int h = 0; h < job->hosts.count; h++)
        job->hosts.items[h]->slots = job->hosts.items[h]->counted_slots;
    job->hosts.local = hosts.local ? job->hosts.items[hosts.local->index] : NULL;
}

/* A relative path starts from the spawner's working directory. The caller frees the result. */
static char *resolve(const struct builder *b, const char *path)
{
    return *path == '/' || !*b->directory ? copy_of(path)
                                          : alloc_format("%s/%s", b->directory, path);
}

/* Gives each of the hosts its index in the job, to which it adds those that are new. */
static int join_hosts(struct builder *b, struct hosts *named)
{
    struct hosts *all = &b->job->hosts;
    for (int i = 0; i < named->count; i++) {
        struct host *host = named->items[i];
        const struct host *known = strcmp(host->name, "localhost") == 0
                                       ? hosts_find_same(all, b->spawner.host)
                                   : host->port ? hosts_find_same(all, host)
                                                : hosts_match(all, host->name);
        if (!known && (!b->is_trusted || b->job->launcher == LAUNCHER_FORK))
            return cause_set(b->cause, -EINVAL, "%s is not one of the job's hosts", host->name);
        struct host_spec spec = { host->name, host->slots, host->max_slots, host->port,
                                  .bare_slots = UNSTATED };
        if (!known && hosts_add(all, &spec, b->cause) < 0)
            return -EINVAL;
        host->index = known ? known->index : all->count - 1;
    }
    return 0;
}

static int take_hosts(struct builder *b, const char *key, const char *value)
{
    struct hosts added = { 0 };
    struct hosts *named = text_starts_with(key, "add") ? &added : &b->section->hosts;
    int rc;
    if (!strstr(key, "file")) {
        rc = hosts_add_list(named, value, b->cause);
    } else if (b->is_trusted) {
        char *path = resolve(b, value);
        textfile_refuses_pipes = true;
        rc = hostfile_read(path, named, b->cause);
        textfile_refuses_pipes = false;
        free(path);
    } else {
        rc =
            cause_set(b->cause, -EINVAL,
                      "mpirun's host is not one of the job's, so ranks may not name its files; use "
                      "the key host");
    }
    rc = rc < 0 ? rc : join_hosts(b, named);
    hosts_free(&added);
    return rc;
}

static int take_directory(struct builder *b, const char *key, const char *value)
{
    free(b->section->program.directory);
    b->section->program.directory = resolve(b, value);
    return 0;
}

static int take_path(struct builder *b, const char *key, const char *value)
{
    free(b->section->program.search_path);
    b->section->program.search_path = copy_of(value);
    return 0;
}

static int take_variables(struct builder *b, const char *key, const char *value)
{
    strings_add_words(&b->section->program.variables, value, "\n");
    return 0;
}

static int take_policy(struct builder *b, const char *key, const char *value)
{
    struct policy *policy = &b->job->policy;
    if (strcmp(key, "npernode") == 0)
        return text_to_int(value, 1, MAX_RANKS, &policy->per_host)
                   ? 0
                   : cause_set(b->cause, -EINVAL, "'%.80s' is not a count of ranks", value);
    int rc = (*key == 'm'   ? policy_parse_map
              : *key == 'r' ? policy_parse_rank
                            : policy_parse_bind)(policy, value, b->cause);
    return rc == 0 && (policy->file || policy->hosts_by == HOSTS_BY_LINE)
               ? cause_set(b->cause, -EINVAL, "use the key host or hostfile in place of that")
               : rc;
}

/* Free slots are no limit by themselves, since mpi4py gives `soft` for a pool of any size. */
static long count_room(const struct job *job)
{
    long count = 0;
    for (int h = 0; h < job->hosts.count; h++) {
        const struct host *host = job->hosts.items[h];
        int most = job->policy.oversubscribe == OVERSUBSCRIBE_NEVER ? host->slots : host->max_slots;
        count += most == UNSTATED ? MAX_RANKS : max_int(most - host->busy, 0);
    }
    for (int i = 0; i + 1 < job->section_count; i++)
        count -= job->sections[i].rank_count;
    return count;
}

/* The value lists the acceptable counts, as FIRST[:LAST[:STEP]]. This takes the greatest for which
 * there is room, or else the least. */
static int take_soft(struct builder *b, const char *key, const char *value)
{
    long wanted = b->section->rank_count, room = count_room(b->job);
    long greatest = 0, least = LONG_MAX;
    char *list = copy_of(value), *rest = list;
    bool is_valid = true;
    for (char *range; is_valid && (range = strsep(&rest, ","));) {
        long ends[3] = { 0, 0, 1 };
        int given = 0;
        for (char *number; is_valid && (number = strsep(&range, ":")); given++)
            is_valid =
                given < 3 && text_to_long(text_trim(number), -INT_MAX, INT_MAX, &ends[given]);
        long first = ends[0], last = ends[given > 1], step = labs(ends[2]);
        if (!(is_valid &= step && (last - first) * ends[2] >= 0))
            break;
        long low = first < last ? first : last + (first - last) % step;
        long high = first < last ? last : first, most = high < wanted ? high : wanted;
        low += low < 1 ? (step - low) / step * step : 0;
        least = low <= most && low < least ? low : least;
        most = most < room ? most : room;
        if (low <= most && most - (most - low) % step > greatest)
            greatest = most - (most - low) % step;
    }
    free(list);
    if (!is_valid || least == LONG_MAX)
        return cause_set(b->cause, -EINVAL, "'%.80s' %s", value,
                         is_valid ? "allows no count up to maxprocs"
                                  : "is not a list of ranges, such as 1:4,8");
    b->job->has_shrunk |= room < wanted;
    b->section->rank_count = (int)(greatest ? greatest : least);
    return 0;
}

static const struct {
    const char *keys;
    int (*take)(struct builder *b, const char *key, const char *value);
} hints[] = {
    { "host hosts hostfile machinefile add-host add-hostfile", take_hosts },
    { "wdir", take_directory },
    { "path", take_path },
    { "env", take_variables },
    { "map_by rank_by bind_to npernode", take_policy },
    { "soft", take_soft },
};

static int take_hint(struct builder *b, const char *key, const char *value)
{
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        if (text_has_word(hints[i].keys, key) && hints[i].take(b, key, value) < 0) {
            struct cause fault = *b->cause;
            return cause_set(b->cause, -EINVAL, "the info key %s: %s", key, fault.text);
        }
    }
    return 0;
}

static int add_section(struct builder *b, const struct pmi_program *wanted, bool may_shrink)
{
    const struct section *parent = b->spawner.section;
    struct section *section = b->section = &b->job->sections[b->job->section_count++];
    *section = (struct section){
        .program = { .directory = *b->directory ? NULL : copy_of(parent->program.directory),
                     .search_path = copy_of(parent->program.search_path),
                     .skips_defaults = parent->program.skips_defaults },
        .rank_count = wanted->rank_count,
    };
    struct program *program = &section->program;
    /* A program that was preloaded knows itself by the name of its copy. */
    const char *own = parent->program.argv.items[0];
    section->preloads_binary =
        parent->preloads_binary && strcmp(basename(own), basename(wanted->argv.items[0])) == 0;
    for (size_t i = 0; i < wanted->argv.count; i++)
        strings_add(&program->argv, !i && section->preloads_binary ? own : wanted->argv.items[i]);
    strings_add_all(&program->fork_agent, &parent->program.fork_agent);
    strings_add_all(&program->variables, &parent->program.variables);
    strings_add_all(&program->variables, &wanted->variables);
    if (wanted->rank_count < 1 || wanted->rank_count > MAX_RANKS)
        return cause_set(b->cause, -EINVAL, "a program must have 1 to %d ranks, not %d", MAX_RANKS,
                         wanted->rank_count);
    int rc = 0;
    for (char **hint = wanted->hints.items; hint && *hint && rc == 0; hint += 2)
        if (may_shrink || strcmp(*hint, "soft") != 0)
            rc = take_hint(b, hint[0], hint[1]);
    return rc;
}

/* Once all slots are taken, each counts as several, so that the least loaded hosts fill first. */
static void multiply_slots(struct job *job)
{
    int rounds = MAX_RANKS;
    for (int h = 0; h < job->hosts.count; h++) {
        const struct host *host = job->hosts.items[h];
        if (host->slots && host->busy / abs(host->slots) < rounds)
            rounds = host->busy / abs(host->slots);
    }
    for (int h = 0; rounds && h < job->hosts.count; h++) {
        struct host *host = job->hosts.items[h];
        host->slots *= rounds + 1;
        if (host->max_slots != UNSTATED && host->slots > host->max_slots)
            host->slots = host->max_slots;
    }
}

int spawned_job_finish(struct job *job, const struct spawn_request *request, struct spawner spawner,
                       struct cause *cause)
{
    /* A rank may reach beyond the job's hosts only if it could run anything beside mpirun anyway.
     */
    bool is_trusted = job->hosts.local && !job->policy.skips_local && !job->kubernetes.is_used;
    struct builder b = { job, NULL, spawner, request->directory, is_trusted, cause };
    job->parent_name = copy_of(spawner.job->name);
    job->parent_rank = request->rank;
    job->directory = *request->directory ? copy_of(request->directory) : NULL;
    strings_add_all(&job->keys, &request->keys);
    job->sections = alloc_zeroed((size_t)request->program_count, sizeof *job->sections);
    int rc = 0;
    for (int i = 0; i < request->program_count && rc == 0; i++)
        rc = add_section(&b, &request->programs[i], request->client == SPAWN_BY_MUSTER);
    if (job->policy.oversubscribe != OVERSUBSCRIBE_NEVER)
        multiply_slots(job);
    return rc;
}

void spawned_job_free(struct job *job)
{
    for (int i = 0; i < job->section_count; i++)
        program_free(&job->sections[i].program);
    allocation_free(job);
    strings_free(&job->variables);
    strings_free(&job->keys);
    char *texts[] = { job->parent_name, job->directory, job->policy.file, job->policy.cpu_set,
                      job->policy.cpu_lists };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
}
