#include "pmi/pmix/server_module.h"

#include <errno.h>
#include <stdio.h>

#include "common/alloc.h"
#include "pmi/pmix/exchange.h"
#include "pmi/pmix/pending.h"
#include "pmi/pmix/published.h"
#include "pmi/pmix/spawn.h"

static const struct openpmix_job *served_job;

static struct upcall about_rank(enum upcall_kind kind, const pmix_proc_t *process, int number)
{
    return (struct upcall){ .kind = kind, .rank = (int)process->rank, .number = number };
}

static pmix_status_t on_connected(const pmix_proc_t *process, void *object, pmix_op_cbfunc_t done,
                                  void *context)
{
    return pending_post((struct pending){ about_rank(UPCALL_CONNECTED, process, 0),
                                          .callback.done = done, .context = context });
}

static pmix_status_t on_finalized(const pmix_proc_t *process, void *object, pmix_op_cbfunc_t done,
                                  void *context)
{
    return pending_post((struct pending){ about_rank(UPCALL_FINALIZED, process, 0),
                                          .callback.done = done, .context = context });
}

/* The whole job ends, whichever ranks the abort names. */
static pmix_status_t on_abort(const pmix_proc_t *process, void *object, int code, const char *text,
                              pmix_proc_t targets[], size_t count, pmix_op_cbfunc_t done,
                              void *context)
{
    return pending_post((struct pending){ about_rank(UPCALL_ABORT, process, code),
                                          .callback.done = done, .context = context });
}

static void on_log(const pmix_proc_t *process, const pmix_info_t entries[], size_t count,
                   const pmix_info_t directives[], size_t directive_count, pmix_op_cbfunc_t done,
                   void *context)
{
    for (size_t i = 0; i < count; i++) {
        const char *text = entries[i].value.type == PMIX_STRING ? entries[i].value.data.string : "";
        if (!text || !*text)
            continue;
        int fd = strcmp(entries[i].key, PMIX_LOG_STDOUT) == 0 ? STDOUT_FILENO : STDERR_FILENO;
        struct pending line = { .upcall = about_rank(UPCALL_LOG, process, fd) };
        buffer_printf(&line.upcall.body, "%s%s", text, text[strlen(text) - 1] == '\n' ? "" : "\n");
        pending_post(line);
    }
    /* An empty upcall carries the callback, since calling it here would deadlock libpmix. */
    pending_post((struct pending){ about_rank(UPCALL_LOG, process, STDERR_FILENO),
                                   .callback.done = done, .context = context });
}

static pmix_status_t on_publish(const pmix_proc_t *owner, const pmix_info_t infos[], size_t count,
                                pmix_op_cbfunc_t done, void *context)
{
    const pmix_value_t *lasting = openpmix_find(infos, count, PMIX_PERSISTENCE);
    struct buffer body = { 0 };
    wire_put_u32(&body, owner->rank);
    wire_put_u32(&body, lasting && lasting->data.persist == PMIX_PERSIST_FIRST_READ);
    for (size_t i = 0; i < count; i++) {
        if (text_starts_with(infos[i].key, "pmix")) /* reserved for directives */
            continue;
        wire_put_text(&body, infos[i].key);
        if (!published_encode(&infos[i].value, &body)) {
            buffer_free(&body);
            return pending_refuse("to publish a value that is not a string, bytes or a number");
        }
    }
    return pending_post((struct pending){ pending_request(REQUEST_PUBLISH, body),
                                          .callback.done = done, .context = context });
}

static struct strings borrow_keys(char **keys)
{
    struct strings names = { keys, 0 };
    while (keys && keys[names.count])
        names.count++;
    return names;
}

static void deliver_names(const struct pending *pending, int error, struct wire_reader *answer)
{
    pmix_pdata_t *found = NULL;
    size_t count = 0;
    while (!error && answer->left && !answer->failed) {
        found = alloc_resize(found, count + 1, sizeof *found);
        pmix_pdata_t *entry = &found[count++];
        snprintf(entry->key, sizeof entry->key, "%s", wire_get_text(answer));
        entry->proc = openpmix_process(served_job->name, wire_get_u32(answer));
        answer->failed |= !published_decode(wire_get_text(answer), &entry->value);
    }
    pending->callback.names(pending_status(answer->failed ? EPROTO : error), found, count,
                            pending->context);
    while (count)
        published_free(&found[--count].value);
    free(found);
}

static pmix_status_t on_lookup(const pmix_proc_t *asker, char **keys, const pmix_info_t infos[],
                               size_t count, pmix_lookup_cbfunc_t done, void *context)
{
    struct strings names = borrow_keys(keys);
    if (names.count == 1 && served_job->is_foreign_port(served_job->name, keys[0]))
        return pending_refuse("to connect to a port of another launcher's job");
    const pmix_value_t *wait = openpmix_find(infos, count, PMIX_WAIT);
    /* PMIX_WAIT is a count of names to wait for, or a flag or 0 for all of them. */
    size_t awaited =
        openpmix_count(wait) ? min_size((size_t)openpmix_count(wait), names.count) : names.count;
    struct buffer body = { 0 };
    wire_put_u32(&body, wait && (wait->type != PMIX_BOOL || wait->data.flag) ? awaited : 0);
    wire_put_u32(&body, (uint32_t)openpmix_count(openpmix_find(infos, count, PMIX_TIMEOUT)));
    wire_put_strings(&body, &names);
    return pending_post((struct pending){ pending_request(REQUEST_LOOK_UP, body),
                                          .deliver = deliver_names, .callback.names = done,
                                          .context = context });
}

static pmix_status_t on_unpublish(const pmix_proc_t *owner, char **keys, const pmix_info_t infos[],
                                  size_t count, pmix_op_cbfunc_t done, void *context)
{
    struct strings names = borrow_keys(keys);
    struct buffer body = { 0 };
    wire_put_u32(&body, owner->rank);
    wire_put_strings(&body, &names);
    return pending_post((struct pending){ pending_request(REQUEST_UNPUBLISH, body),
                                          .callback.done = done, .context = context });
}

static pmix_status_t on_spawn(const pmix_proc_t *parent, const pmix_info_t infos[],
                              size_t info_count, const pmix_app_t apps[], size_t app_count,
                              pmix_spawn_cbfunc_t done, void *context)
{
    return spawn_post(served_job, parent, infos, info_count, apps, app_count, done, context);
}

/* libpmix removes the files that ranks register with it, but only if this callback exists. */
static pmix_status_t on_job_control(const pmix_proc_t *asker, const pmix_proc_t targets[],
                                    size_t count, const pmix_info_t directives[],
                                    size_t directive_count, pmix_info_cbfunc_t done, void *context)
{
    return pending_refuse("to signal or control other ranks");
}

static pmix_status_t on_allocate(const pmix_proc_t *asker, pmix_alloc_directive_t directive,
                                 const pmix_info_t infos[], size_t count, pmix_info_cbfunc_t done,
                                 void *context)
{
    return pending_refuse("to change the job's allocation");
}

static void deliver_process_sets(const struct pending *pending, int error,
                                 struct wire_reader *answer)
{
    static pmix_info_t none[] = { { PMIX_QUERY_NUM_PSETS, .value = { PMIX_SIZE } },
                                  { PMIX_QUERY_PSET_NAMES,
                                    .value = { PMIX_STRING, .data.string = "" } } };
    pending->callback.infos(PMIX_SUCCESS, none, COUNT_OF(none), pending->context, NULL, NULL);
}

/* mpirun defines no process sets, so a session has only those that its MPI library defines. */
static pmix_status_t on_query(pmix_proc_t *asker, pmix_query_t *queries, size_t count,
                              pmix_info_cbfunc_t done, void *context)
{
    for (size_t i = 0; i < count; i++)
        for (char **key = queries[i].keys; key && *key; key++)
            if (strcmp(*key, PMIX_QUERY_NUM_PSETS) != 0 && strcmp(*key, PMIX_QUERY_PSET_NAMES) != 0)
                return pending_refuse("about anything but process sets");
    return pending_post((struct pending){ .upcall.kind = UPCALL_NOTHING,
                                          .deliver = deliver_process_sets,
                                          .callback.infos = done,
                                          .context = context });
}

static void on_fetched(pmix_status_t status, char *data, size_t length, void *rank)
{
    struct upcall upcall = { UPCALL_FETCHED, (int)(intptr_t)rank,
                             .number = status == PMIX_SUCCESS ? 0 : ENOENT };
    buffer_append(&upcall.body, data, status == PMIX_SUCCESS ? length : 0);
    pending_post((struct pending){ .upcall = upcall });
}

pmix_server_module_t *server_module_open(const struct openpmix_job *job)
{
    static struct {
        pmix_server_module_t module;
        void *later_additions[64]; /* a newer libpmix reads more than its older header declares */
    } padded = { .module = { .client_connected = on_connected,
                             .client_finalized = on_finalized,
                             .abort = on_abort,
                             .fence_nb = exchange_fence,
                             .direct_modex = exchange_fetch,
                             .publish = on_publish,
                             .lookup = on_lookup,
                             .unpublish = on_unpublish,
                             .spawn = on_spawn,
                             .connect = exchange_connect,
                             .disconnect = exchange_disconnect,
                             .group = exchange_group,
                             .query = on_query,
                             .allocate = on_allocate,
                             .log = on_log,
                             .job_control = on_job_control } };
    served_job = job;
    return &padded.module;
}

void server_module_fetch(int rank)
{
    pmix_proc_t owner = openpmix_process(served_job->name, (pmix_rank_t)rank);
    void *context = (void *)(intptr_t)rank;
    pmix_status_t status = openpmix.server_dmodex_request(&owner, on_fetched, context);
    if (status != PMIX_SUCCESS)
        on_fetched(status, NULL, 0, context);
}
