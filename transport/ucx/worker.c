#include "transport/ucx/worker.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/buffer.h"
#include "common/settings.h"
#include "common/text.h"
#include "config.h"
#include "transport/fabric/library.h"
#include "transport/fabric/memlock.h"
#include "transport/fabric/signal_guard.h"
#include "transport/gpu/device.h"

/* The oldest version of the API that has everything we use. UCX logs a warning if it is asked for a
 * newer version than its own. */
enum { API_MAJOR = 1, API_MINOR = 13 };

#define ROW(name) { "ucp_" #name, (void **)&ucp.name },

struct ucp_calls ucp;

static int fail(struct cause *cause, const char *what, ucs_status_t status)
{
    return cause_set(cause, -EIO, "UCX cannot %s: %s; see ucx_info -d, and UCX_TLS", what,
                     ucp.status_string(status));
}

/* Descriptions. UCX 1.13 reveals its transports only in its printed reports. */

/* Splits the report on an endpoint into words, or that on the context if `ep` is NULL. */
static struct strings read_report(const struct worker *worker, ucp_ep_h ep)
{
    char *text = NULL;
    size_t length;
    struct strings words = { 0 };
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return words;
    if (ep)
        ucp.ep_print_info(ep, stream);
    else
        ucp.context_print_info(worker->context, stream);
    if (fclose(stream) == 0)
        strings_add_words(&words, text, " \n");
    free(text);
    return words;
}

static void set_description(struct worker *worker, const char *networks)
{
    cause_set(&worker->description, 0, "UCX %s with %s", ucp.get_version_string(), networks);
}

struct networks {
    bool has_rdma, has_tcp;
};

/* The report has words such as "rc_mlx5/mlx5_0:1" or "tcp/eth0". The description names the first
 * that is RDMA, or else the first that is TCP. */
static struct networks describe_context(struct worker *worker)
{
    struct strings words = read_report(worker, NULL);
    static const char *const kinds[] = { "rc_", "dc_", "ud_", "srd/", "tcp/" };
    struct networks found = { 0 };
    const char *best = NULL;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        for (size_t i = 0; i < words.count; i++) {
            if (!text_starts_with(words.items[i], kinds[kind]) || !strchr(words.items[i], '/'))
                continue;
            best = best ? best : words.items[i];
            *(strcmp(kinds[kind], "tcp/") == 0 ? &found.has_tcp : &found.has_rdma) = true;
        }
    }
    set_description(worker, best ? best : "no network");
    strings_free(&words);
    return found;
}

/* The report has a line for each lane, such as "lane[0]: 2:rc_mlx5/mlx5_0:1.0 md[1] ...". The
 * second word is an index, the transport and its device, and the number of a path. */
void worker_describe_ep(struct worker *worker, ucp_ep_h ep)
{
    struct strings words = read_report(worker, ep);
    struct buffer lanes = { 0 };
    for (size_t i = 1; i < words.count; i++) {
        char *colon = strchr(words.items[i], ':'), *dot = strrchr(words.items[i], '.');
        if (!text_starts_with(words.items[i - 1], "lane[") || !colon || !dot)
            continue;
        *dot = '\0';
        if (!buffer_length(&lanes))
            buffer_printf(&lanes, "%s", colon + 1);
        else if (!text_has_word(buffer_bytes(&lanes), colon + 1))
            buffer_printf(&lanes, " %s", colon + 1);
    }
    if (buffer_length(&lanes))
        set_description(worker, buffer_bytes(&lanes));
    buffer_free(&lanes);
    strings_free(&words);
}

/* Addresses.
 *
 * UCX uses shared memory between any two processes that share a kernel and an IPC namespace. But it
 * wakes a sleeper through an abstract socket, which another network namespace cannot reach, and it
 * ignores the error. So peers on other hosts, which may be such containers, get an address that has
 * only network devices. We publish its length and that address. The whole address follows only if
 * the fabric serves this host too. */

static int append_address(const struct worker *worker, uint32_t flags,
                          struct transport_address *out, struct cause *cause)
{
    ucp_worker_attr_t found = {
        .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
        .address_flags = flags,
    };
    ucs_status_t status = ucp.worker_query(worker->handle, &found);
    if (status)
        return fail(cause, "tell its address", status);
    bool fits = found.address_length <= sizeof out->bytes - out->length;
    if (fits) {
        memcpy(out->bytes + out->length, found.address, found.address_length);
        out->length += found.address_length;
    }
    ucp.worker_release_address(worker->handle, found.address);
    return fits ? 0
                : cause_set(cause, -EMSGSIZE,
                            "its address is too long; choose fewer devices with UCX_NET_DEVICES");
}

int worker_append_address(const struct worker *worker, struct transport_address *out,
                          struct cause *cause)
{
    size_t start = out->length += sizeof(uint16_t);
    int rc = append_address(worker, UCP_WORKER_ADDRESS_FLAG_NET_ONLY, out, cause);
    uint16_t length = (uint16_t)(out->length - start);
    memcpy(out->bytes + start - sizeof length, &length, sizeof length);
    return rc == 0 && worker->user->fabric_serves_host ? append_address(worker, 0, out, cause) : rc;
}

const ucp_address_t *worker_pick_address(const struct transport_address *appended, bool is_local)
{
    uint16_t length;
    memcpy(&length, appended->bytes, sizeof length);
    size_t end = sizeof length + length;
    if (!length || end > appended->length)
        return NULL;
    return (const void *)(appended->bytes +
                          (is_local && end < appended->length ? end : sizeof length));
}

/* Opening */

static int load(struct cause *cause)
{
    static const struct dynamic_symbol symbols[] = { UCP_CALLS(ROW){
        "ucs_status_string", (void **)&ucp.status_string } };
    struct cause fault;
    if (library_load(setting_text(SETTING_UCX_LIBRARY), UCX_PREFIX, "libucp.so.0", symbols,
                     COUNT_OF(symbols), &fault) == 0)
        return 0;
    return cause_set(cause, -ENOENT,
                     "UCX cannot be loaded (%s); install it, or name it in the setting ucx_library",
                     fault.text);
}

static int start(void *context, struct cause *cause)
{
    struct worker *worker = context;
    bool is_forced = worker->user->fabric_is_forced;
    int memlock = memlock_raise(setting_number(SETTING_FABRIC_CHECK_TIMEOUT) == 0, cause), rc;
    if (memlock < 0 && !is_forced)
        return memlock;
    if ((rc = load(cause)) < 0)
        return rc;
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
        .features = UCP_FEATURE_AM | UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP,
        .estimated_num_eps = (size_t)worker->user->procs->count, /* a hint, and not a limit */
    };
    ucs_status_t status = ucp.init_version(API_MAJOR, API_MINOR, &params, NULL, &worker->context);
    if (status)
        return fail(cause, "start", status);
    /* A container may see a device in sysfs that it cannot open. UCX would then use its own TCP,
     * which we accept only if the user has asked for UCX or has chosen its transports. */
    struct networks networks = describe_context(worker);
    if (!networks.has_rdma && !is_forced && !getenv("UCX_TLS"))
        return cause_set(cause, -ENODEV, "UCX can use no RDMA device; see ucx_info -d");
    if (networks.has_rdma && memlock < 0)
        return memlock;
    /* Without this, UCX blocks for minutes in `connect` if packets are dropped. It warns of a
     * variable for a transport that it does not have. */
    if (networks.has_tcp && setenv("UCX_TCP_CONN_NB", "y", false) < 0)
        return cause_from_errno(cause, "setenv");
    /* At every thread level the progress thread calls UCX too, under the library's lock. */
    ucp_worker_params_t threads = { .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                    .thread_mode = UCS_THREAD_MODE_SERIALIZED };
    if ((status = ucp.worker_create(worker->context, &threads, &worker->handle)) ||
        (status = ucp.worker_get_efd(worker->handle, &worker->wait_fd)))
        return fail(cause, "start", status);
    ucp_context_attr_t found = { .field_mask = UCP_ATTR_FIELD_MEMORY_TYPES };
    worker->takes_gpu_memory = gpu_has_driver && setting_is_on(SETTING_GPU_FABRIC) &&
                               ucp.context_query(worker->context, &found) == UCS_OK &&
                               found.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    return 0;
}

int worker_open(struct worker *worker, const struct transport_user *user, struct cause *cause)
{
    /* These keep UCX from installing handlers for SIGSEGV and its like, and for SIGHUP. */
    static const char *const defaults[] = { "UCX_ERROR_SIGNALS", "", "UCX_DEBUG_SIGNO", "0", NULL };
    worker->user = user;
    return signal_guard_run(defaults, start, worker, cause);
}

int worker_set_frame_handler(struct worker *worker, ucp_am_recv_callback_t handler, void *context,
                             struct cause *cause)
{
    ucp_am_handler_param_t params = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = WORKER_FRAME_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = handler,
        .arg = context,
    };
    ucs_status_t status = ucp.worker_set_am_recv_handler(worker->handle, &params);
    return status ? fail(cause, "take active messages", status) : 0;
}

void worker_close(struct worker *worker)
{
    if (worker->handle)
        ucp.worker_destroy(worker->handle);
    if (worker->context)
        ucp.cleanup(worker->context);
}
