/* worker.h - loads UCX, and opens a UCP context with one worker.
 * Muster is not linked with UCX, so `ucp_NAME` is called as `ucp.NAME` once a worker is open. */
#pragma once

#include <ucp/api/ucp.h>

#include "transport/transport.h"

/* clang-format off */
#define UCP_CALLS(X)                                                                               \
    X(get_version_string) X(init_version) X(cleanup) X(context_print_info)                         \
    X(worker_create) X(worker_query) X(worker_release_address) X(worker_set_am_recv_handler)       \
    X(worker_progress) X(worker_get_efd) X(worker_arm) X(worker_destroy)                           \
    X(ep_create) X(ep_close_nbx) X(am_send_nbx) X(tag_send_nbx) X(tag_recv_nbx)                    \
    X(request_cancel) X(request_free) X(context_query) X(ep_print_info)
#define UCP_POINTER(name) __typeof__(ucp_##name) *(name);

/* A process loads the library once, so all its workers share this table. */
extern struct ucp_calls {
    UCP_CALLS(UCP_POINTER)
    __typeof__(ucs_status_string) *status_string;
} ucp;
/* clang-format on */

enum { WORKER_FRAME_ID = 0 }; /* the id of the active message that carries a frame */

struct worker {
    const struct transport_user *user;
    ucp_context_h context;
    ucp_worker_h handle;
    int wait_fd; /* readable when there is an event, after ucp_worker_arm */
    bool takes_gpu_memory;
    struct cause description; /* UCX's version and the networks in use, for messages */
};

/* Returns 0 or -errno. The worker must be all zeros. Call worker_close either way. */
int worker_open(struct worker *worker, const struct transport_user *user, struct cause *cause);
void worker_close(struct worker *worker);
/* Has UCX call `handler`, with `context`, for each frame that arrives. Returns 0 or -errno. */
int worker_set_frame_handler(struct worker *worker, ucp_am_recv_callback_t handler, void *context,
                             struct cause *cause);
/* Appends the worker's addresses to what `out` holds already. Returns 0 or -errno. */
int worker_append_address(const struct worker *worker, struct transport_address *out,
                          struct cause *cause);
/* Finds, in what a peer appended, the address by which to reach it. Returns NULL if there is none.
 */
const ucp_address_t *worker_pick_address(const struct transport_address *appended, bool is_local);
/* Changes the description to name what UCX has chosen for this endpoint. */
void worker_describe_ep(struct worker *worker, ucp_ep_h ep);
