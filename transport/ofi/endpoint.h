/* endpoint.h - loads libfabric, chooses a provider and a NIC, and opens an endpoint on it.
 * The endpoint is of the reliable datagram kind (FI_EP_RDM), so it serves all peers. Its sends and
 * receives share one completion queue. */
#pragma once

#include <rdma/fi_endpoint.h>

#include "transport/transport.h"

enum { ENDPOINT_CQ_SIZE = 1024 };

struct endpoint {
    const struct transport_user *user;
    struct fi_info *info; /* the chosen provider and NIC */
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av; /* the address vector, into which peers are inserted on first use */
    struct fid_cq *cq; /* the completion queue */
    struct fid_eq *eq; /* the event queue; NULL except on EFA */
    struct fid_ep *ep;
    size_t max_bulk; /* the longest bulk transfer */
    bool is_efa, takes_gpu_memory;
    int wait_fd;              /* the queue's descriptor, or -1 if it can only be polled */
    struct cause description; /* the provider, the NIC and libfabric's version, for messages */
};

/* Returns 0 or -errno. Call endpoint_close either way. */
int endpoint_open(struct endpoint *endpoint, const struct transport_user *user,
                  struct cause *cause);
void endpoint_close(struct endpoint *endpoint);
/* Describes a libfabric error number of either sign. The library must have been loaded. */
const char *endpoint_error_text(int error);
