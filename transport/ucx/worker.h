/* worker.h - loads UCX, and opens one worker. Its calls are then made through `ucp`. */
#pragma once

#include <ucp/api/ucp.h>

#include "transport/transport.h"

/* clang-format off */
#define UCP_CALLS(X)                                                                               \
    X(get_version_string) X(init_version) X(cleanup) X(context_print_info)                         \
    X(worker_create) X(worker_query) X(worker_release_address) X(worker_set_am_recv_handler)       \
    X(worker_progress) X(worker_get_efd) X(worker_arm) X(worker_destroy)                           \
    X(ep_create) X(ep_close_nbx) X(am_send_nbx) X(tag_send_nbx) X(tag_recv_nbx)                    \
    X(request_cancel) X(request_free) X(context_query)
#define UCP_POINTER(name) __typeof__(ucp_##name) *(name);

extern struct ucp_calls {
    UCP_CALLS(UCP_POINTER)
    __typeof__(ucs_status_string) *status_string;
} ucp;
/* clang-format on */

enum { WORKER_FRAME_ID = 0 }; /* of the active message */

struct worker {
    ucp_context_h context;
    ucp_worker_h handle;
    int wait_fd;
    bool takes_gpu_memory;
    struct cause description;
};

/* Appends the worker's address. Returns 0 or -errno. Call worker_close either way. */
int worker_open(struct transport_user *user, ucp_am_recv_callback_t on_frame, struct worker *out,
                struct transport_address *address, struct cause *cause);
void worker_close(struct worker *worker);
