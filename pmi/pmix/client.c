/* client.c - the PMIx client, for Open MPI's mpirun and srun --mpi=pmix. It uses libpmix. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "common/alloc.h"
#include "common/hash.h"
#include "common/text.h"
#include "pmi/mapping.h"
#include "pmi/pmix/openpmix.h"
#include "pmi/protocol.h"
#include "pmi/store.h"

enum { FETCH_SECONDS = 60 };

/* libpmix allows one client in a process. */
static struct {
    pmix_proc_t self;
    int fence_done; /* an eventfd, which libpmix's thread writes */
    _Atomic pmix_status_t fence_status;
} client;

/* Frees a value from PMIx_Get. This file asks only for numbers, strings and bytes. */
static void release(pmix_value_t *value)
{
    if (value && value->type == PMIX_STRING)
        free(value->data.string);
    else if (value && value->type == PMIX_BYTE_OBJECT)
        free(value->data.bo.bytes);
    free(value);
}

/* Returns NULL if there is no such value of that type. */
static pmix_value_t *look_up(pmix_rank_t rank, const char *key, pmix_data_type_t type)
{
    pmix_proc_t owner = openpmix_process(client.self.nspace, rank);
    /* Some servers fetch a rank's puts only now, although the fence was told to collect them, so
     * those may take time. The job's own data is either here already or absent. */
    pmix_info_t limit =
        type == PMIX_BYTE_OBJECT
            ? openpmix_info(PMIX_TIMEOUT, OPENPMIX_VALUE(INT, integer, FETCH_SECONDS))
            : openpmix_info(PMIX_IMMEDIATE, OPENPMIX_VALUE(BOOL, flag, true));
    pmix_value_t *value = NULL;
    if (openpmix.Get(&owner, key, &limit, 1, &value) != PMIX_SUCCESS || !value)
        return NULL;
    if (value->type == type)
        return value;
    release(value);
    return NULL;
}

static int look_up_number(pmix_rank_t rank, const char *key)
{
    pmix_value_t *value = look_up(rank, key, PMIX_UINT32);
    int number = value && value->data.uint32 <= INT_MAX / 2 ? (int)value->data.uint32 : -ENOENT;
    release(value);
    return number;
}

static int get_number(enum pmi_number which)
{
    return which == PMI_PROGRAM_NUMBER ? look_up_number(client.self.rank, PMIX_APPNUM)
                                       : look_up_number(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE);
}

static int put(const char *name, enum pmi_scope scope, const void *blob, size_t length)
{
    pmix_key_t key;
    snprintf(key, sizeof key, "muster.%s", name);
    pmix_value_t value = { PMIX_BYTE_OBJECT, .data.bo = { (char *)blob, length } };
    return openpmix.Put(PMIX_GLOBAL, key, &value) == PMIX_SUCCESS ? 0 : -EIO;
}

static int get(const char *name, int rank, void *blob, size_t capacity, bool wait)
{
    pmix_key_t key;
    snprintf(key, sizeof key, "muster.%s", name);
    pmix_value_t *value = look_up((pmix_rank_t)rank, key, PMIX_BYTE_OBJECT);
    if (!value)
        return -ENOENT;
    int length = value->data.bo.size <= capacity ? (int)value->data.bo.size : -EPROTO;
    if (length > 0)
        memcpy(blob, value->data.bo.bytes, (size_t)length);
    release(value);
    return length;
}

static void on_fence_done(pmix_status_t status, void *unused)
{
    client.fence_status = status;
    if (eventfd_write(client.fence_done, 1) < 0)
        message_fatal("cannot end a fence: %s", strerror(errno));
}

static int fence_begin(void)
{
    static pmix_info_t collect; /* libpmix may read it after this returns */
    collect = openpmix_info(PMIX_COLLECT_DATA, OPENPMIX_VALUE(BOOL, flag, true));
    pmix_status_t status = openpmix.Commit();
    if (status == PMIX_SUCCESS)
        status = openpmix.Fence_nb(NULL, 0, &collect, 1, on_fence_done, NULL);
    if (status == PMIX_OPERATION_SUCCEEDED)
        on_fence_done(status = PMIX_SUCCESS, NULL);
    return status == PMIX_SUCCESS ? 0 : -ECONNRESET;
}

static int fence_end(bool wait)
{
    struct pollfd watched = { .fd = client.fence_done, .events = POLLIN };
    eventfd_t count;
    if ((wait && TEMP_FAILURE_RETRY(poll(&watched, 1, -1)) < 0) ||
        eventfd_read(client.fence_done, &count) < 0)
        return -errno;
    return client.fence_status == PMIX_SUCCESS ? 0 : -ECONNRESET;
}

static int fence_fd(void)
{
    return client.fence_done;
}

/* Writes a text that only the ranks of this host share, and returns its length. PMIX_LOCAL_PEERS is
 * the second choice, because under Open MPI 4's mpirun, libpmix 5 and 6 give every rank the list of
 * the last host. */
static int identify_host(int rank, char *text, size_t capacity)
{
    int node = look_up_number((pmix_rank_t)rank, PMIX_NODEID);
    if (node >= 0)
        return snprintf(text, capacity, "node %d", node);
    pmix_value_t *peers = look_up(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS, PMIX_STRING);
    int lowest = rank, peer;
    for (char *rest = peers ? peers->data.string : NULL; rest;)
        if (text_to_int(strsep(&rest, ","), 0, lowest, &peer))
            lowest = peer;
    release(peers);
    return snprintf(text, capacity, "rank %d", lowest);
}

static int fence(void)
{
    int rc = fence_begin();
    return rc < 0 ? rc : fence_end(true);
}

/* Reads every rank's host, numbers the hosts in the order of their first ranks, and publishes that.
 */
static int publish_mapping(struct pmi_job *job)
{
    struct store *numbers = store_create(); /* from a host's text to its number */
    int length = 0;
    for (int rank = 0, hosts = 0; rank < job->size; rank++) {
        char name[32], number[16];
        if ((length = get("host", rank, name, sizeof name - 1, true)) < 0)
            break;
        name[length] = '\0';
        if (text_to_int(store_get(numbers, name), 0, rank, &job->host_of[rank]))
            continue;
        snprintf(number, sizeof number, "%d", job->host_of[rank] = hosts++);
        store_preset(numbers, name, number);
    }
    store_destroy(numbers);
    if (length < 0)
        return length;
    char *mapping = mapping_encode(job->host_of, job->size);
    int rc = put("mapping", PMI_SCOPE_JOB, mapping, strlen(mapping) + 1);
    free(mapping);
    return rc;
}

/* Not every launcher says where the other ranks are, so each rank publishes its own host. Only rank
 * 0 reads all of those, since a get for every pair of ranks would cost more than a second fence. */
static int get_host_map(struct pmi_job *job)
{
    char name[32];
    int length = identify_host(job->rank, name, sizeof name), rc;
    if ((rc = put("host", PMI_SCOPE_JOB, name, (size_t)length)) < 0 || (rc = fence()) < 0 ||
        (job->rank == 0 && (rc = publish_mapping(job)) < 0) || (rc = fence()) < 0 || job->rank == 0)
        return rc;
    pmix_value_t *value = look_up(0, "muster.mapping", PMIX_BYTE_OBJECT);
    rc = value && value->data.bo.size && !value->data.bo.bytes[value->data.bo.size - 1]
             ? mapping_decode(value->data.bo.bytes, job->size, job->host_of)
             : -EPROTO;
    release(value);
    return rc;
}

static int open_client(const char *abi, struct pmi_job *job, struct cause *cause)
{
    struct cause fault;
    if (openpmix_load(OPENPMIX_CLIENT, &fault) < 0)
        return cause_set(cause, -ENOENT, "the launcher speaks PMIx, but %s", fault.text);
    if ((client.fence_done = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return cause_from_errno(cause, "cannot make an eventfd");
    pmix_status_t status = openpmix.Init(&client.self, NULL, 0);
    if (status != PMIX_SUCCESS)
        return cause_set(cause, -ECONNREFUSED, "cannot reach the launcher's PMIx server: %s",
                         openpmix.Error_string(status));
    job->size = look_up_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    job->rank = (int)client.self.rank;
    job->id = hash_fnv1a(client.self.nspace);
    if (job->rank < 0 || job->rank >= job->size)
        return cause_set(cause, -EPROTO, "the launcher's PMIx server describes no job");
    job->host_of = alloc_zeroed((size_t)job->size, sizeof(int));
    int rc = job->size > 1 ? get_host_map(job) : 0;
    return rc < 0 ? cause_set(cause, rc, "cannot talk to the launcher: %s", strerror(-rc)) : 0;
}

static int close_client(void)
{
    pmix_status_t status = openpmix.Finalize(NULL, 0);
    close(client.fence_done);
    return status == PMIX_SUCCESS ? 0 : -ECONNRESET;
}

static void abort_job(int code)
{
    (void)openpmix.Abort(code, "MPI_Abort", NULL, 0); /* if the launcher is gone, so is the job */
}

const struct pmi_protocol pmi_protocol_pmix = {
    .open = open_client,
    .close = close_client,
    .abort = abort_job,
    .put = put,
    .get = get,
    .fence_begin = fence_begin,
    .fence_end = fence_end,
    .fd = fence_fd,
    .number = get_number,
};
