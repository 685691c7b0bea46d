#include "pmi/pmix/exchange.h"

#include "common/alloc.h"
#include "pmi/pmix/job_data.h"
#include "pmi/pmix/pending.h"

static int compare_members(const void *a, const void *b)
{
    const pmix_proc_t *first = a, *second = b;
    int order = strcmp(first->nspace, second->nspace);
    return order ? order : (first->rank > second->rank) - (first->rank < second->rank);
}

/* Writes the members of one job, which are sorted. */
static void put_job(struct buffer *out, const pmix_proc_t *members, size_t count)
{
    struct buffer ranks = { 0 };
    for (size_t i = 0; i < count && members[count - 1].rank != PMIX_RANK_WILDCARD; i++)
        if (i == 0 || members[i].rank != members[i - 1].rank)
            wire_put_u32(&ranks, members[i].rank);
    wire_put_text(out, members->nspace);
    wire_put_u32(out, (uint32_t)(buffer_length(&ranks) / sizeof(uint32_t)));
    buffer_append(out, buffer_bytes(&ranks), buffer_length(&ranks));
    buffer_free(&ranks);
    job_data_register_other(members->nspace);
}

/* Returns a fence's request up to the host's data. The head matches fences by their members, which
 * different hosts may have listed in different orders. So they are sorted and made unique. */
static struct upcall begin_fence(enum fence_purpose purpose, const pmix_proc_t *members,
                                 size_t count, const pmix_info_t *infos, size_t info_count)
{
    pmix_proc_t *sorted = alloc_zeroed(count + 1, sizeof *sorted);
    memcpy(sorted, members, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_members);
    struct buffer body = { 0 }, jobs = { 0 };
    size_t job_count = 0;
    for (size_t first = 0, end = 0; first < count; first = end, job_count++) {
        while (end < count && strcmp(sorted[end].nspace, sorted[first].nspace) == 0)
            end++;
        put_job(&jobs, &sorted[first], end - first);
    }
    request_begin_fence(&body, purpose,
                        openpmix_count(openpmix_find(infos, info_count, PMIX_TIMEOUT)), job_count);
    buffer_append(&body, buffer_bytes(&jobs), buffer_length(&jobs));
    buffer_free(&jobs);
    free(sorted);
    return pending_request(REQUEST_FENCE, body);
}

static char *copy_rest(const struct wire_reader *in)
{
    return in->left ? memcpy(alloc_resize(NULL, in->left, 1), in->next, in->left) : NULL;
}

static void deliver_data(const struct pending *pending, int error, struct wire_reader *answer)
{
    char *copy = error ? NULL : copy_rest(answer);
    pending->callback.data(pending_status(error), copy, copy ? answer->left : 0, pending->context,
                           copy ? free : NULL, copy);
}

pmix_status_t exchange_fence(const pmix_proc_t members[], size_t count, const pmix_info_t infos[],
                             size_t info_count, char *data, size_t length, pmix_modex_cbfunc_t done,
                             void *context)
{
    struct upcall upcall = begin_fence(FENCE_PMIX, members, count, infos, info_count);
    buffer_append(&upcall.body, data, length);
    free(data); /* libpmix gives up the data when the call succeeds */
    return pending_post(
        (struct pending){ upcall, deliver_data, { .data = done }, .context = context });
}

#define FENCE_AS(name, purpose)                                                                    \
    pmix_status_t name(const pmix_proc_t members[], size_t count, const pmix_info_t infos[],       \
                       size_t info_count, pmix_op_cbfunc_t done, void *context)                    \
    {                                                                                              \
        return pending_post(                                                                       \
            (struct pending){ begin_fence(purpose, members, count, infos, info_count),             \
                              .callback.done = done, .context = context });                        \
    }
FENCE_AS(exchange_connect, FENCE_CONNECT)
FENCE_AS(exchange_disconnect, FENCE_DISCONNECT)

pmix_status_t exchange_fetch(const pmix_proc_t *owner, const pmix_info_t infos[], size_t count,
                             pmix_modex_cbfunc_t done, void *context)
{
    job_data_register_other(owner->nspace);
    struct buffer body = { 0 };
    wire_put_u32(&body, owner->rank);
    wire_put_text(&body, owner->nspace);
    return pending_post((struct pending){
        pending_request(REQUEST_FETCH, body), deliver_data, { .data = done }, .context = context });
}

/* Groups. Up to version 5, libpmix packs what a host's members contribute into one byte object, and
 * wants all hosts' objects back, end to end. Later versions pass each member's own attribute
 * instead, and want all of those. */

/* Not every version's headers have these. */
#define GROUP_INFO "pmix.grp.info"
#define GROUP_ADD_MEMBERS "pmix.grp.add"
#define GROUP_BOOTSTRAP "pmix.grp.btstrp"

/* What libpmix is given for a new group. */
struct group_result {
    pmix_data_array_t members;
    pmix_info_t *infos; /* the context id, the members, and then the contributions */
    size_t count;
};

static void add_result(struct group_result *result, pmix_info_t info)
{
    if ((result->count & (result->count - 1)) == 0) /* it grows at each power of two */
        result->infos = alloc_resize(result->infos, 2 * result->count + 1, sizeof info);
    result->infos[result->count++] = info;
}

static void free_result(void *context)
{
    struct group_result *result = context;
    for (size_t i = 2; i < result->count; i++)
        if (openpmix.version >= 6)
            openpmix.Value_destruct(&result->infos[i].value);
        else /* libpmix clears the pointer if it takes the bytes */
            free(result->infos[i].value.data.bo.bytes);
    free(result->infos);
    free(result);
}

static void deliver_group(const struct pending *pending, int error, struct wire_reader *answer)
{
    if (error || !pending->members.array) {
        pending->callback.infos(pending_status(error), NULL, 0, pending->context, NULL, NULL);
        return;
    }
    struct group_result *result = alloc_zeroed(1, sizeof *result);
    result->members = pending->members;
    add_result(result, openpmix_info(PMIX_GROUP_CONTEXT_ID,
                                     OPENPMIX_VALUE(SIZE, size, wire_get_u32(answer))));
    add_result(result, openpmix_info(PMIX_GROUP_MEMBERSHIP,
                                     OPENPMIX_VALUE(DATA_ARRAY, darray, &result->members)));
    pmix_byte_object_t all = { copy_rest(answer), answer->left };
    pmix_status_t status = PMIX_SUCCESS;
    if (all.size && openpmix.version >= 6) {
        pmix_data_buffer_t packed = { all.bytes, all.bytes + all.size, all.bytes, all.size,
                                      all.size };
        while (packed.unpack_ptr < packed.pack_ptr && status == PMIX_SUCCESS) {
            pmix_info_t info = { 0 };
            status = openpmix.Data_unpack(NULL, &packed, &info, &(int32_t){ 1 }, PMIX_INFO);
            if (status == PMIX_SUCCESS)
                add_result(result, info);
        }
        free(all.bytes);
    } else if (all.size) {
        add_result(result,
                   openpmix_info(PMIX_GROUP_ENDPT_DATA, OPENPMIX_VALUE(BYTE_OBJECT, bo, all)));
    }
    pending->callback.infos(status, result->infos, result->count, pending->context, free_result,
                            result);
}

pmix_status_t exchange_group(pmix_group_operation_t operation, char name[],
                             const pmix_proc_t members[], size_t count, const pmix_info_t infos[],
                             size_t info_count, pmix_info_cbfunc_t done, void *context)
{
    struct pending pending = { .deliver = deliver_group,
                               .callback.infos = done,
                               .context = context };
    /* If this callback fails at once, libpmix 5 tells only the last of a host's members so. */
    if (!count || openpmix_find(infos, info_count, GROUP_ADD_MEMBERS) ||
        openpmix_find(infos, info_count, GROUP_BOOTSTRAP)) {
        pending.upcall = pending_refusal("for a group whose members do not all name each other");
        return pending_post(pending);
    }
    bool is_new = operation == PMIX_GROUP_CONSTRUCT;
    /* Unless this ends at once, libpmix 5 asks for it a second time, and then frees it twice. */
    if (!is_new && openpmix_find(infos, info_count, PMIX_GROUP_LOCAL_ONLY))
        return PMIX_OPERATION_SUCCEEDED;
    pending.upcall =
        begin_fence(is_new ? FENCE_CONSTRUCT : FENCE_DESTRUCT, members, count, infos, info_count);
    pending.members = (pmix_data_array_t){ PMIX_PROC, count, is_new ? (void *)members : NULL };
    wire_put_text(&pending.upcall.body, name);
    pmix_data_buffer_t packed = { 0 };
    for (size_t i = 0; i < info_count; i++) {
        const pmix_value_t *value = &infos[i].value;
        if (openpmix.version < 6 && strcmp(infos[i].key, PMIX_GROUP_ENDPT_DATA) == 0 &&
            value->type == PMIX_BYTE_OBJECT)
            buffer_append(&pending.upcall.body, value->data.bo.bytes, value->data.bo.size);
        if (openpmix.version >= 6 && strcmp(infos[i].key, GROUP_INFO) == 0 &&
            openpmix.Data_pack(NULL, &packed, (void *)&infos[i], 1, PMIX_INFO) != PMIX_SUCCESS)
            message_fatal("libpmix cannot pack a group's data");
    }
    buffer_append(&pending.upcall.body, packed.base_ptr, packed.bytes_used);
    free(packed.base_ptr);
    return pending_post(pending);
}
