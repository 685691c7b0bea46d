#include "transport/ucx/worker.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/dynamic.h"
#include "common/settings.h"
#include "common/text.h"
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

static int start(void *context, struct cause *cause)
{
    struct worker *worker = context;
    static const struct dynamic_symbol symbols[] = { UCP_CALLS(ROW){
        "ucs_status_string", (void **)&ucp.status_string } };
    const char *named = setting_text(SETTING_UCX_LIBRARY);
    struct cause fault;
    if (dynamic_load(*named ? named : "libucp.so.0", symbols, COUNT_OF(symbols), &fault) < 0)
        return cause_set(
            cause, -ENOENT,
            "UCX cannot be loaded (%s); install it, or name it in the setting ucx_library",
            fault.text);
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
        .features = UCP_FEATURE_AM | UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP,
        .estimated_num_eps = (size_t)worker->user->procs->count, /* a hint, and not a limit */
    };
    ucp_worker_params_t threads = { .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                    .thread_mode = UCS_THREAD_MODE_SERIALIZED };
    ucs_status_t status;
    if ((status = ucp.init_version(API_MAJOR, API_MINOR, &params, NULL, &worker->context)) ||
        (status = ucp.worker_create(worker->context, &threads, &worker->handle)) ||
        (status = ucp.worker_get_efd(worker->handle, &worker->wait_fd)))
        return fail(cause, "start", status);
    ucp_context_attr_t found = { .field_mask = UCP_ATTR_FIELD_MEMORY_TYPES };
    worker->takes_gpu_memory = gpu_has_driver && setting_is_on(SETTING_GPU_FABRIC) &&
                               ucp.context_query(worker->context, &found) == UCS_OK &&
                               found.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    return 0;
}

/* Fills in the description, and returns whether UCX has an RDMA transport. UCX reveals its
 * transports only in its printed report, as words such as "rc_mlx5/mlx5_0:1" or "tcp/eth0". The
 * description names the first that is RDMA, or else the first that is TCP. */
static bool describe(struct worker *worker)
{
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    struct strings words = { 0 };
    if (stream)
        ucp.context_print_info(worker->context, stream);
    if (stream && fclose(stream) == 0)
        strings_add_words(&words, text, " \n");
    static const char *const kinds[] = { "rc_", "dc_", "ud_", "srd/", "tcp/" };
    const char *best = NULL;
    for (size_t kind = 0; kind < COUNT_OF(kinds) && !best; kind++)
        for (size_t i = 0; i < words.count && !best; i++)
            if (text_starts_with(words.items[i], kinds[kind]) && strchr(words.items[i], '/'))
                best = words.items[i];
    cause_set(&worker->description, 0, "UCX %s with %s", ucp.get_version_string(),
              best ? best : "no network");
    bool has_rdma = best && !text_starts_with(best, "tcp/");
    strings_free(&words);
    free(text);
    return has_rdma;
}

int worker_append_address(const struct worker *worker, struct transport_address *out,
                          struct cause *cause)
{
    ucp_worker_attr_t found = { .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS };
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

int worker_open(struct worker *worker, const struct transport_user *user, struct cause *cause)
{
    /* These keep UCX from installing handlers for SIGSEGV and its like, and for SIGHUP. */
    static const char *const defaults[] = { "UCX_ERROR_SIGNALS", "", "UCX_DEBUG_SIGNO", "0", NULL };
    worker->user = user;
    int rc = signal_guard_run(defaults, start, worker, cause);
    if (rc < 0)
        return rc;
    /* A container may see a device in sysfs that it cannot open. UCX would then use its own TCP,
     * which we accept only if the user has asked for UCX or has chosen its transports. */
    if (!describe(worker) && !user->fabric_is_forced && !getenv("UCX_TLS"))
        return cause_set(cause, -ENODEV, "UCX can use no RDMA device; see ucx_info -d");
    return 0;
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
