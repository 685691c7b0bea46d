#include "pmi/pmix/server_module.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

#include "common/alloc.h"
#include "common/list.h"
#include "pmi/pmix/published.h"

/* An upcall, with the callback that gives libpmix its answer. */
struct pending {
    struct upcall upcall;
    struct list_node node;
    /* At most one of these is set. */
    pmix_op_cbfunc_t on_done;
    pmix_modex_cbfunc_t on_data;
    pmix_lookup_cbfunc_t on_names;
    pmix_info_cbfunc_t on_refused;
    void *context;
};

static struct {
    pmix_proc_t job;
    int size;
    void (*wake)(void *context);
    void *wake_context;
    pthread_mutex_t lock; /* guards `queued` */
    struct list queued;
    struct list taken; /* by the agent's thread, and not yet completed */
} host = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* On libpmix's thread */

static pmix_status_t post(struct pending model)
{
    struct pending *pending = alloc_zeroed(1, sizeof *pending);
    *pending = model;
    pthread_mutex_lock(&host.lock);
    list_append(&host.queued, &pending->node);
    pthread_mutex_unlock(&host.lock);
    host.wake(host.wake_context);
    return PMIX_SUCCESS;
}

static struct upcall about_rank(enum upcall_kind kind, const pmix_proc_t *process, int number)
{
    return (struct upcall){ .kind = kind, .rank = (int)process->rank, .number = number };
}

static struct upcall request(enum request_kind kind, struct buffer body)
{
    return (struct upcall){ .kind = UPCALL_REQUEST, .number = kind, .body = body };
}

static bool is_of_job(const pmix_proc_t *process)
{
    return strcmp(process->nspace, host.job.nspace) == 0;
}

static const pmix_value_t *find(const pmix_info_t *infos, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(infos[i].key, key) == 0)
            return &infos[i].value;
    return NULL;
}

/* Returns 0 if the value is absent, or is anything but a positive integer. */
static int count_in(const pmix_value_t *value)
{
    bool is_int = value && (value->type == PMIX_INT || value->type == PMIX_INT32 ||
                            value->type == PMIX_UINT || value->type == PMIX_UINT32);
    return is_int && value->data.integer > 0 ? value->data.integer % INT_MAX : 0;
}

static pmix_status_t on_connected(const pmix_proc_t *process, void *object, pmix_op_cbfunc_t done,
                                  void *context)
{
    return post((struct pending){ about_rank(UPCALL_CONNECTED, process, 0), .on_done = done,
                                  .context = context });
}

static pmix_status_t on_finalized(const pmix_proc_t *process, void *object, pmix_op_cbfunc_t done,
                                  void *context)
{
    return post((struct pending){ about_rank(UPCALL_FINALIZED, process, 0), .on_done = done,
                                  .context = context });
}

/* The whole job ends, whichever ranks the abort names. */
static pmix_status_t on_abort(const pmix_proc_t *process, void *object, int code, const char *text,
                              pmix_proc_t targets[], size_t count, pmix_op_cbfunc_t done,
                              void *context)
{
    return post((struct pending){ about_rank(UPCALL_ABORT, process, code), .on_done = done,
                                  .context = context });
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
        post(line);
    }
    /* An empty upcall carries the callback, since calling it here would deadlock libpmix. */
    post((struct pending){ about_rank(UPCALL_LOG, process, STDERR_FILENO), .on_done = done,
                           .context = context });
}

static int compare_ranks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* The head matches fences by their members, so the list is sorted and made unique: ranks on
 * different hosts may have given it in different orders. */
static pmix_status_t post_fence(enum fence_purpose purpose, const pmix_proc_t *members,
                                size_t count, const pmix_value_t *timeout, pmix_byte_object_t data,
                                struct pending pending)
{
    int *ranks = alloc_zeroed(count + 1, sizeof(int));
    bool is_all = false, is_valid = true;
    for (size_t i = 0; i < count; i++) {
        is_all |= members[i].rank == PMIX_RANK_WILDCARD;
        is_valid &= is_of_job(&members[i]) && (members[i].rank < (pmix_rank_t)host.size ||
                                               members[i].rank == PMIX_RANK_WILDCARD);
        ranks[i] = members[i].rank < (pmix_rank_t)host.size ? (int)members[i].rank : 0;
    }
    qsort(ranks, count, sizeof *ranks, compare_ranks);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        if (i == 0 || ranks[i] != ranks[i - 1])
            ranks[distinct++] = ranks[i];
    if (is_valid) {
        struct buffer body = { 0 };
        request_begin_fence(&body, purpose, count_in(timeout), ranks, is_all ? 0 : distinct);
        buffer_append(&body, data.bytes, data.size);
        pending.upcall = request(REQUEST_FENCE, body);
    }
    free(ranks);
    return is_valid ? post(pending) : PMIX_ERR_NOT_SUPPORTED;
}

static pmix_status_t on_fence(const pmix_proc_t members[], size_t count, const pmix_info_t infos[],
                              size_t info_count, char *data, size_t length,
                              pmix_modex_cbfunc_t done, void *context)
{
    pmix_status_t status =
        post_fence(FENCE_PMIX, members, count, find(infos, info_count, PMIX_TIMEOUT),
                   (pmix_byte_object_t){ data, length },
                   (struct pending){ .on_data = done, .context = context });
    if (status == PMIX_SUCCESS)
        free(data); /* libpmix gives up the data when the call succeeds */
    return status;
}

/* Within one job every rank has the others' data already, so connect and disconnect are fences. */
#define FENCE_AS(name, purpose)                                                                    \
    static pmix_status_t name(const pmix_proc_t members[], size_t count,                           \
                              const pmix_info_t infos[], size_t info_count, pmix_op_cbfunc_t done, \
                              void *context)                                                       \
    {                                                                                              \
        return post_fence(purpose, members, count, find(infos, info_count, PMIX_TIMEOUT),          \
                          (pmix_byte_object_t){ 0 },                                               \
                          (struct pending){ .on_done = done, .context = context });                \
    }
FENCE_AS(on_connect, FENCE_CONNECT)
FENCE_AS(on_disconnect, FENCE_DISCONNECT)

static pmix_status_t on_direct_modex(const pmix_proc_t *owner, const pmix_info_t infos[],
                                     size_t count, pmix_modex_cbfunc_t done, void *context)
{
    if (!is_of_job(owner) || owner->rank >= (pmix_rank_t)host.size)
        return PMIX_ERR_NOT_FOUND;
    struct buffer body = { 0 };
    wire_put_u32(&body, owner->rank);
    return post(
        (struct pending){ request(REQUEST_FETCH, body), .on_data = done, .context = context });
}

static pmix_status_t on_publish(const pmix_proc_t *owner, const pmix_info_t infos[], size_t count,
                                pmix_op_cbfunc_t done, void *context)
{
    const pmix_value_t *lasting = find(infos, count, PMIX_PERSISTENCE);
    struct buffer body = { 0 };
    wire_put_u32(&body, owner->rank);
    wire_put_u32(&body, lasting && lasting->data.persist == PMIX_PERSIST_FIRST_READ);
    for (size_t i = 0; i < count; i++) {
        if (text_starts_with(infos[i].key, "pmix")) /* reserved for directives */
            continue;
        wire_put_text(&body, infos[i].key);
        if (!published_encode(&infos[i].value, &body)) {
            buffer_free(&body);
            return PMIX_ERR_NOT_SUPPORTED;
        }
    }
    return post(
        (struct pending){ request(REQUEST_PUBLISH, body), .on_done = done, .context = context });
}

static struct strings borrow_keys(char **keys)
{
    struct strings names = { keys, 0 };
    while (keys && keys[names.count])
        names.count++;
    return names;
}

static pmix_status_t on_lookup(const pmix_proc_t *asker, char **keys, const pmix_info_t infos[],
                               size_t count, pmix_lookup_cbfunc_t done, void *context)
{
    struct strings names = borrow_keys(keys);
    const pmix_value_t *wait = find(infos, count, PMIX_WAIT);
    /* PMIX_WAIT is a count of names to wait for, or a flag or 0 for all of them. */
    size_t awaited = count_in(wait) ? min_size((size_t)count_in(wait), names.count) : names.count;
    struct buffer body = { 0 };
    wire_put_u32(&body, wait && (wait->type != PMIX_BOOL || wait->data.flag) ? awaited : 0);
    wire_put_u32(&body, (uint32_t)count_in(find(infos, count, PMIX_TIMEOUT)));
    wire_put_strings(&body, &names);
    return post(
        (struct pending){ request(REQUEST_LOOK_UP, body), .on_names = done, .context = context });
}

static pmix_status_t on_unpublish(const pmix_proc_t *owner, char **keys, const pmix_info_t infos[],
                                  size_t count, pmix_op_cbfunc_t done, void *context)
{
    struct strings names = borrow_keys(keys);
    struct buffer body = { 0 };
    wire_put_u32(&body, owner->rank);
    wire_put_strings(&body, &names);
    return post(
        (struct pending){ request(REQUEST_UNPUBLISH, body), .on_done = done, .context = context });
}

/* libpmix removes the files that ranks register with it, but only if this callback exists. */
static pmix_status_t on_job_control(const pmix_proc_t *asker, const pmix_proc_t targets[],
                                    size_t count, const pmix_info_t directives[],
                                    size_t directive_count, pmix_info_cbfunc_t done, void *context)
{
    return PMIX_ERR_NOT_SUPPORTED;
}

/* Groups are not supported. But if this callback is absent or fails at once, libpmix 5 tells only
 * the last of a host's members so, and the others hang. So it is refused later, as an upcall. */
static pmix_status_t on_group(pmix_group_operation_t operation, char name[],
                              const pmix_proc_t members[], size_t count, const pmix_info_t infos[],
                              size_t info_count, pmix_info_cbfunc_t done, void *context)
{
    return post((struct pending){
        .upcall.kind = UPCALL_UNSUPPORTED, .on_refused = done, .context = context });
}

static void on_fetched(pmix_status_t status, char *data, size_t length, void *rank)
{
    struct upcall upcall = { UPCALL_FETCHED, (int)(intptr_t)rank,
                             .number = status == PMIX_SUCCESS ? 0 : ENOENT };
    buffer_append(&upcall.body, data, status == PMIX_SUCCESS ? length : 0);
    post((struct pending){ .upcall = upcall });
}

/* On the agent's thread */

pmix_server_module_t *server_module_open(const struct openpmix_job *job,
                                         void (*wake)(void *context), void *context)
{
    static struct {
        pmix_server_module_t module;
        void *later_additions[64]; /* a newer libpmix reads more than its older header declares */
    } padded = { .module = { .client_connected = on_connected,
                             .client_finalized = on_finalized,
                             .abort = on_abort,
                             .fence_nb = on_fence,
                             .direct_modex = on_direct_modex,
                             .publish = on_publish,
                             .lookup = on_lookup,
                             .unpublish = on_unpublish,
                             .connect = on_connect,
                             .disconnect = on_disconnect,
                             .log = on_log,
                             .job_control = on_job_control } };
    /* Other versions refuse a group by themselves, without waiting for its members. */
    if (strstr(openpmix.Get_version(), "PMIx 5."))
        padded.module.group = on_group;
    ASSERT(!host.wake);
    host.job = openpmix_process(job->name, PMIX_RANK_WILDCARD);
    host.size = job->size;
    host.wake = wake;
    host.wake_context = context;
    return &padded.module;
}

void server_module_fetch(int rank)
{
    pmix_proc_t owner = openpmix_process(host.job.nspace, (pmix_rank_t)rank);
    void *context = (void *)(intptr_t)rank;
    pmix_status_t status = openpmix.server_dmodex_request(&owner, on_fetched, context);
    if (status != PMIX_SUCCESS)
        on_fetched(status, NULL, 0, context);
}

struct upcall *server_module_take(void)
{
    pthread_mutex_lock(&host.lock);
    struct list_node *node = host.queued.first;
    if (node)
        list_remove(&host.queued, node);
    pthread_mutex_unlock(&host.lock);
    if (!node)
        return NULL;
    list_append(&host.taken, node);
    return &CONTAINER_OF(node, struct pending, node)->upcall;
}

static pmix_status_t status_of(int error)
{
    switch (error) {
    case 0:
        return PMIX_SUCCESS;
    case ENOENT:
        return PMIX_ERR_NOT_FOUND;
    case EEXIST:
        return PMIX_ERR_DUPLICATE_KEY;
    case ETIMEDOUT:
        return PMIX_ERR_TIMEOUT;
    default:
        return PMIX_ERR_UNREACH;
    }
}

static void deliver_data(const struct pending *pending, int error, const struct wire_reader *answer)
{
    size_t length = error ? 0 : answer->left;
    char *copy = length ? memcpy(alloc_resize(NULL, length, 1), answer->next, length) : NULL;
    pending->on_data(status_of(error), copy, length, pending->context, copy ? free : NULL, copy);
}

static void deliver_names(const struct pending *pending, int error, struct wire_reader *answer)
{
    pmix_pdata_t *found = NULL;
    size_t count = 0;
    while (!error && answer->left && !answer->failed) {
        found = alloc_resize(found, count + 1, sizeof *found);
        pmix_pdata_t *entry = &found[count++];
        snprintf(entry->key, sizeof entry->key, "%s", wire_get_text(answer));
        entry->proc = openpmix_process(host.job.nspace, wire_get_u32(answer));
        answer->failed |= !published_decode(wire_get_text(answer), &entry->value);
    }
    pending->on_names(status_of(answer->failed ? EPROTO : error), found, count, pending->context);
    while (count)
        published_free(&found[--count].value);
    free(found);
}

static void discard(struct pending *pending)
{
    list_remove(&host.taken, &pending->node);
    buffer_free(&pending->upcall.body);
    free(pending);
}

void server_module_complete(struct upcall *upcall, int error, struct wire_reader *answer)
{
    struct pending *pending = CONTAINER_OF(upcall, struct pending, upcall);
    if (pending->on_done)
        pending->on_done(status_of(error), pending->context);
    else if (pending->on_data)
        deliver_data(pending, error, answer);
    else if (pending->on_names)
        deliver_names(pending, error, answer);
    else if (pending->on_refused)
        pending->on_refused(PMIX_ERR_NOT_SUPPORTED, NULL, 0, pending->context, NULL, NULL);
    discard(pending);
}

void server_module_close(void)
{
    while (server_module_take())
        continue;
    LIST_EACH (node, &host.taken)
        discard(CONTAINER_OF(node, struct pending, node));
    host.wake = NULL;
}
