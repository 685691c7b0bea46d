#include "pmi/pmix/spawn.h"

#include "common/alloc.h"
#include "pmi/pmix/job_data.h"
#include "pmi/pmix/pending.h"
#include "pmi/spawn_request.h"

/* The directives that have an MPI info key in mpirun. */
static const char *const hints[][2] = {
    { PMIX_HOST, "host" },         { PMIX_HOSTFILE, "hostfile" },
    { PMIX_ADD_HOST, "add-host" }, { PMIX_ADD_HOSTFILE, "add-hostfile" },
    { PMIX_WDIR, "wdir" },         { PMIX_MAPBY, "map_by" },
    { PMIX_RANKBY, "rank_by" },    { PMIX_BINDTO, "bind_to" },
};

/* Those that would change how the ranks run, and have none. MPI lets the spawn go ahead. */
static const char *const unsupported[][2] = {
    { PMIX_PREFIX, "to spawn from another installation" },
    { PMIX_PRELOAD_BIN, "to preload a spawned program" },
    { PMIX_PRELOAD_FILES, "to preload files for a spawned program" },
    { PMIX_STDIN_TGT, "to choose which spawned rank reads stdin" },
    { PMIX_PPR, "to spawn by npernode, pernode or ppr, and not by map_by" },
};

static void add_hints(struct pmi_program *program, const pmix_info_t *infos, size_t count)
{
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        const pmix_value_t *value = openpmix_find(infos, count, hints[i][0]);
        if (value && value->type == PMIX_STRING && value->data.string) {
            strings_add(&program->hints, hints[i][1]);
            strings_add(&program->hints, value->data.string);
        }
    }
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (openpmix_find(infos, count, unsupported[i][0]))
            pending_refuse(unsupported[i][1]);
}

/* mpirun has already said why a spawn has failed. */
static void deliver_job(const struct pending *pending, int error, struct wire_reader *answer)
{
    pmix_proc_t child = openpmix_process(error ? "" : wire_get_text(answer), 0);
    if (!error)
        job_data_register_other(child.nspace);
    pending->callback.job(error ? PMIX_ERR_JOB_FAILED_TO_LAUNCH : PMIX_SUCCESS, child.nspace,
                          pending->context);
}

pmix_status_t spawn_post(const struct openpmix_job *job, const pmix_proc_t *parent,
                         const pmix_info_t infos[], size_t info_count, const pmix_app_t apps[],
                         size_t app_count, pmix_spawn_cbfunc_t done, void *context)
{
    struct spawn_request request = { .rank = (int)parent->rank, .client = SPAWN_BY_PMIX };
    for (const pmix_app_t *app = apps; app < apps + app_count; app++) {
        struct pmi_program *program = spawn_request_add_program(&request);
        program->rank_count = app->maxprocs;
        if (app->cmd && *app->cmd)
            strings_add(&program->argv, app->cmd);
        for (size_t i = 1; program->argv.count && app->argv && app->argv[i - 1] && app->argv[i];
             i++)
            strings_add(&program->argv, app->argv[i]);
        for (char **variable = app->env; variable && *variable; variable++)
            if (strchr(*variable, '=') && job->is_for_children(*variable))
                strings_add(&program->variables, *variable);
        /* libpmix fills in the caller's working directory, unless the caller has named another. */
        if (app->cwd && *app->cwd == '/' && !request.directory)
            request.directory = alloc_format("%s", app->cwd);
        else if (app->cwd && *app->cwd)
            add_hints(program,
                      (pmix_info_t[]){
                          openpmix_info(PMIX_WDIR, OPENPMIX_VALUE(STRING, string, app->cwd)) },
                      1);
        add_hints(program, infos, info_count);
        add_hints(program, app->info, app->ninfo);
    }
    struct buffer body = { 0 };
    bool is_whole = spawn_request_is_whole(&request);
    if (is_whole)
        spawn_request_encode(&request, &body);
    spawn_request_free(&request);
    return is_whole ? pending_post((struct pending){ pending_request(REQUEST_SPAWN, body),
                                                     deliver_job,
                                                     { .job = done },
                                                     .context = context })
                    : PMIX_ERR_BAD_PARAM;
}
