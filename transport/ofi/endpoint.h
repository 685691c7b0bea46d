/* endpoint.h - loads libfabric, chooses a provider and a NIC, and opens one reliable datagram
 * endpoint on it, with one completion queue for everything. */
#pragma once

#include <rdma/fi_endpoint.h>

#include "transport/transport.h"

enum { ENDPOINT_QUEUE_SIZE = 1024 };

struct endpoint {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *peers;
    struct fid_cq *queue;
    struct fid_ep *ep;
    size_t longest_message;
    bool takes_gpu_memory;
    int wait_fd; /* -1 if the provider can only be polled */
    struct cause description;
};

/* Returns 0 or -errno. Call endpoint_close either way. */
int endpoint_open(struct transport_user *user, struct endpoint *out, struct cause *cause);
void endpoint_close(struct endpoint *endpoint);
const char *endpoint_error_text(int error);
