/* efa.h - a test double of libfabric on a machine with EFA.
 * It reports EFA's attributes, moves the data with the real library's tcp;ofi_rxm, and refuses,
 * delays and reorders as much as the API allows. A caller that breaks a rule gets one line, "efa
 * double: RULE: detail", and SIGABRT.
 *
 *   EFA_DOUBLE_REAL        the real library (libfabric.so.1)
 *   EFA_DOUBLE_NICS        PCI addresses, with commas between (0000:00:06.0,0000:00:07.0)
 *   EFA_DOUBLE_DIRECT=1    list efa-direct even for hints that rule it out
 *   EFA_DOUBLE_NO_WAIT=1   refuse FI_WAIT_FD
 *   EFA_DOUBLE_HMEM=1      offer FI_HMEM, for the device memory of the double of CUDA
 *   EFA_DOUBLE_REFUSE_MR   refuse every Nth registration of device memory
 *   EFA_DOUBLE_SEED        picks the refusals and delays, together with PMI_RANK
 *   EFA_DOUBLE_FAIL_AFTER  lose the Nth fi_send or fi_tsend, which completes with FI_EIO
 *   EFA_DOUBLE_NO_POOL=1   fail to give the NIC its receive buffers, and tell the event queue
 *   EFA_DOUBLE_MEDIUM=1    count an fi_send of over 64 KiB, which is legal but slow, as a fault
 *   EFA_DOUBLE_LOG         a file that gets each domain's counts when its fabric is closed. With
 *                          FI_HMEM they end "device_regions=N device_posts=N" */
#pragma once

#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "cuda_hooks.h"

#pragma GCC visibility push(hidden)

enum { INJECT_SIZE = 4096, SEND_QUEUE_SIZE = 4096, RECEIVE_QUEUE_SIZE = 8192 };
enum { CONTEXT_BUCKETS = 4093, MAX_HELD = 256 };
enum direction { SENDING, RECEIVING };

/* What every handle points to. It is never freed, so that use after fi_close can be reported. */
struct object {
    union {
        struct fid fid;
        struct fid_fabric fabric;
        struct fid_domain domain;
        struct fid_av av;
        struct fid_cq cq;
        struct fid_eq eq;
        struct fid_ep ep;
        struct fid_mr mr;
    } handle;
    const char *kind;
    struct object *parent, *older;
    struct domain *domain; /* NULL for a fabric */
    void *real;            /* the real library's handle of the same kind */
    atomic_int users;      /* children, bound endpoints and operations */
    bool closed;
};

struct domain {
    struct object object;
    struct fi_info *info; /* as the caller was granted it */
    atomic_bool entered;
    pthread_mutex_t lock; /* only under FI_THREAD_SAFE */
    uint64_t random;
    unsigned long failing_send;
    struct operation *in_flight[CONTEXT_BUCKETS], *abandoned;
    unsigned long injects, sends, tagged_sends, eagains, reordered;
    unsigned long device_attempts, device_regions, device_posts;
    struct cuda_hooks cuda;
};

struct address_vector {
    struct object object;
    fi_addr_t count;
};

struct region {
    struct object object;
    uintptr_t start, end;
    uint64_t access;
    unsigned long long allocation; /* its id, if it is device memory */
};

struct queue {
    struct object object;
    size_t size, entry_size, outstanding;
    struct operation *held[MAX_HELD], *failed;
    size_t held_count;
    uint64_t reads, arrivals, latest_delivered;
    unsigned refusals[2], ignored_errors; /* refusals are by direction, since the last read */
    int wait_fd, held_fd;                 /* -1 under FI_WAIT_NONE */
    bool watches_real_fd, may_have_sleeper;
};

struct event_queue {
    struct object object;
    int error; /* the one that is waiting to be read, or 0 */
};

struct endpoint {
    struct object object;
    struct address_vector *av;
    struct queue *queue;
    struct event_queue *events;
    uint64_t caps, bound_directions;
    size_t outstanding[2];
    bool enabled;
};

/* efa.c */
extern struct real_library {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
} real;
_Noreturn void violation(const char *rule, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void note_call(void);
unsigned long setting(const char *name);
void *allocate(size_t size);
/* Fills the empty slots of a table of operations with one that reports a violation. */
void refuse_the_rest(void *table, size_t size);

/* efa_info.c */
/* The real provider on an interface that is not loopback, or NULL. */
struct fi_info *real_provider_info(void);
bool nic_exists(const char *domain_name);

/* efa_objects.c */
/* Brackets every call on a handle. Returns the object behind it. */
void *enter(void *handle);
void leave(void *handle);
/* The registration behind a descriptor, or NULL if there never was one. */
struct region *region_find(const void *descriptor);

/* efa_hmem.c */
/* Returns the id of the allocation, or 0 for host memory. */
unsigned long long hmem_check_region(const struct domain *domain, const struct fi_mr_attr *attr);
/* Returns where the CPU finds the bytes. `region` is that of the descriptor, or NULL. */
void *hmem_reach(const struct domain *domain, const char *call, uint64_t flags, void *buffer,
                 size_t length, const struct region *region);
void hmem_check_alive(const struct domain *domain, const char *call, const struct region *region);

/* efa_traffic.c */
extern struct fi_ops_msg message_ops;
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_ep endpoint_ops;
extern struct fi_ops_cq queue_ops;
int queue_trywait(struct queue *queue, struct fid_fabric *real_fabric);
void operations_abandon(struct endpoint *endpoint);
void operations_free_abandoned(struct domain *domain);

#pragma GCC visibility pop
