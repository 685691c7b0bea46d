#include "pmi/pmix/job_data.h"

#include <hwloc.h>

#include "common/alloc.h"

static const char *own_name;

/* A list of attributes under construction, which owns their strings and inner lists. */
struct infos {
    pmix_info_t *items;
    size_t count;
};

static void add(struct infos *infos, const char *key, pmix_value_t value)
{
    if ((infos->count & (infos->count - 1)) == 0) /* it grows at each power of two */
        infos->items = alloc_resize(infos->items, 2 * infos->count + 1, sizeof *infos->items);
    infos->items[infos->count++] = openpmix_info(key, value);
}

static void add_number(struct infos *infos, const char *key, int number)
{
    add(infos, key, OPENPMIX_VALUE(UINT32, uint32, (uint32_t)number));
}

static void add_rank(struct infos *infos, const char *key, int rank)
{
    add(infos, key, OPENPMIX_VALUE(PROC_RANK, rank, (pmix_rank_t)rank));
}

static void add_owned(struct infos *infos, const char *key, char *text)
{
    add(infos, key, OPENPMIX_VALUE(STRING, string, text));
}

static void add_list(struct infos *infos, const char *key, struct infos list)
{
    pmix_data_array_t *array = alloc_zeroed(1, sizeof *array);
    *array = (pmix_data_array_t){ .type = PMIX_INFO, .size = list.count, .array = list.items };
    add(infos, key, OPENPMIX_VALUE(DATA_ARRAY, darray, array));
}

static void free_infos(pmix_info_t *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        pmix_value_t *value = &items[i].value;
        if (value->type == PMIX_STRING)
            free(value->data.string);
        if (value->type == PMIX_DATA_ARRAY) {
            free_infos(value->data.darray->array, value->data.darray->size);
            free(value->data.darray);
        }
    }
    free(items);
}

/* From these maps libpmix derives each host's ranks, their count and their leader. They are given
 * as plain lists, because libpmix's compressed form may reorder the hosts. Version 3 reads only
 * that form, but a plain list is a case of it. */
static void add_maps(struct infos *infos, const struct openpmix_job *job)
{
    struct buffer hosts = { 0 }, ranks = { 0 }, *on = alloc_zeroed(job->hosts.count, sizeof *on);
    for (int rank = 0; rank < job->size; rank++) {
        struct buffer *list = &on[job->host_of[rank]];
        buffer_printf(list, "%s%d", list->memory ? "," : "", rank);
    }
    const char *start = openpmix.version == 3 ? "pmix[" : "raw:";
    for (size_t h = 0; h < job->hosts.count; h++) {
        const char *end = openpmix.version == 3 && h + 1 == job->hosts.count ? "]" : "";
        buffer_printf(&hosts, "%s%s%s", h ? "," : start, job->hosts.items[h], end);
        buffer_printf(&ranks, "%s%s%s", h ? ";" : start, buffer_bytes(&on[h]), end);
        buffer_free(&on[h]);
    }
    free(on);
    add_owned(infos, PMIX_NODE_MAP, hosts.memory);
    add_owned(infos, PMIX_PROC_MAP, ranks.memory);
}

/* Returns NULL if libpmix cannot tell. */
static char *ask_for_locality(const char *cpus)
{
    pmix_cpuset_t set = { .source = "hwloc", .bitmap = hwloc_bitmap_alloc() };
    char *locality = NULL;
    bool is_known = set.bitmap && hwloc_bitmap_list_sscanf(set.bitmap, cpus) == 0 &&
                    openpmix.server_generate_locality_string(&set, &locality) == PMIX_SUCCESS;
    hwloc_bitmap_free(set.bitmap);
    return is_known ? locality : NULL;
}

static void add_binding(struct infos *infos, const struct openpmix_job *job, int local_rank)
{
    const char *cpus = job->local_cpus[local_rank];
    char *locality = job->topology ? ask_for_locality(cpus)
                                   : alloc_format("%s", job->localities.items[local_rank]);
    if (locality)
        add_owned(infos, PMIX_LOCALITY_STRING, locality);
    add_owned(infos, PMIX_CPUSET, alloc_format("hwloc:%s", cpus));
}

/* `counts` has, for each host, how many of its ranks are described so far. */
static void add_program(struct infos *infos, const struct openpmix_job *job, int program, int first,
                        int *counts)
{
    struct infos about = { 0 };
    add_number(&about, PMIX_APPNUM, program);
    add_number(&about, PMIX_APP_SIZE, job->program_sizes[program]);
    add_rank(&about, PMIX_APPLDR, first);
    add_list(infos, PMIX_APP_INFO_ARRAY, about);
    for (int rank = first; rank < first + job->program_sizes[program]; rank++) {
        int host = job->host_of[rank], local_rank = counts[host]++;
        about = (struct infos){ 0 };
        add_rank(&about, PMIX_RANK, rank);
        add_rank(&about, PMIX_GLOBAL_RANK, rank);
        add_rank(&about, PMIX_APP_RANK, rank - first);
        add_number(&about, PMIX_APPNUM, program);
        add_number(&about, PMIX_NODEID, host);
        add(&about, PMIX_LOCAL_RANK, OPENPMIX_VALUE(UINT16, uint16, (uint16_t)local_rank));
        add(&about, PMIX_NODE_RANK, OPENPMIX_VALUE(UINT16, uint16, (uint16_t)local_rank));
        if (host == job->own_host && job->local_cpus[local_rank])
            add_binding(&about, job, local_rank);
        add_list(infos, PMIX_PROC_DATA, about);
    }
}

static void add_hosts(struct infos *infos, const struct openpmix_job *job, const int *counts)
{
    for (int host = 0; host < (int)job->hosts.count; host++) {
        struct infos about = { 0 };
        add_owned(&about, PMIX_HOSTNAME, alloc_format("%s", job->hosts.items[host]));
        add_number(&about, PMIX_NODEID, host);
        add_number(&about, PMIX_NODE_SIZE, counts[host]);
        /* Open MPI tests only for the presence of this key, so it cannot be set to false. */
        if (host == job->own_host && job->is_oversubscribed)
            add(&about, PMIX_NODE_OVERSUBSCRIBED, OPENPMIX_VALUE(BOOL, flag, true));
        add_list(infos, PMIX_NODE_INFO_ARRAY, about);
    }
}

/* libpmix has a second code for success, which says that no callback will follow. */
static pmix_status_t normalise_status(pmix_status_t status)
{
    return status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status;
}

pmix_status_t job_data_register(const struct openpmix_job *job)
{
    struct infos infos = { 0 };
    own_name = job->name;
    add_owned(&infos, PMIX_JOBID, alloc_format("%s", job->name));
    add_number(&infos, PMIX_JOB_SIZE, job->size);
    add_number(&infos, PMIX_MAX_PROCS, job->universe_size);
    add_number(&infos, PMIX_UNIV_SIZE, job->universe_size);
    add_number(&infos, PMIX_JOB_NUM_APPS, job->program_count);
    add_rank(&infos, PMIX_NPROC_OFFSET, 0);
    pmix_proc_t parent = openpmix_process(job->parent_job, (pmix_rank_t)job->parent_rank);
    if (*job->parent_job) {
        add(&infos, PMIX_SPAWNED, OPENPMIX_VALUE(BOOL, flag, true));
        add(&infos, PMIX_PARENT_ID, OPENPMIX_VALUE(PROC, proc, &parent));
    }
    if (job->folder) {
        add_owned(&infos, PMIX_TMPDIR, alloc_format("%s" OPENPMIX_RANKS_FOLDER, job->folder));
        add_owned(&infos, PMIX_NSDIR, alloc_format("%s" OPENPMIX_RANKS_FOLDER, job->folder));
        add(&infos, PMIX_TDIR_RMCLEAN, OPENPMIX_VALUE(BOOL, flag, true));
    }
    int *counts = alloc_zeroed(job->hosts.count, sizeof(int));
    for (int program = 0, first = 0; program < job->program_count;
         first += job->program_sizes[program++])
        add_program(&infos, job, program, first, counts);
    add_hosts(&infos, job, counts);
    add_maps(&infos, job);

    pmix_proc_t process = openpmix_process(job->name, 0);
    pmix_status_t status = normalise_status(openpmix.server_register_nspace(
        process.nspace, job->local_size, infos.items, infos.count, NULL, NULL));
    for (; status == PMIX_SUCCESS && process.rank < (pmix_rank_t)job->size; process.rank++)
        if (job->host_of[process.rank] == job->own_host)
            status = normalise_status(
                openpmix.server_register_client(&process, geteuid(), getegid(), NULL, NULL, NULL));
    free(counts);
    free_infos(infos.items, infos.count);
    return status;
}

pmix_status_t job_data_recount(const struct openpmix_job *job)
{
    pmix_proc_t process = openpmix_process(job->name, 0);
    pmix_info_t no_data = openpmix_info(PMIX_REGISTER_NODATA, OPENPMIX_VALUE(BOOL, flag, true));
    return normalise_status(
        openpmix.server_register_nspace(process.nspace, job->local_size, &no_data, 1, NULL, NULL));
}

static void ignore_status(pmix_status_t status, void *context)
{
}

/* It fails only for want of memory, or once libpmix is stopping. */
void job_data_register_other(const char *name)
{
    static pmix_info_t no_data = { PMIX_REGISTER_NODATA,
                                   .value = { PMIX_BOOL, .data.flag = true } };
    pmix_proc_t process = openpmix_process(name, 0);
    if (strcmp(name, own_name) != 0)
        (void)openpmix.server_register_nspace(process.nspace, 0, &no_data, 1, ignore_status, NULL);
}
