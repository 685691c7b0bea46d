/* efa_objects.c - opening, binding and closing, and the rules on what belongs to what. */
#include "efa.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { DEFAULT_QUEUE_SIZE = 1024, FIRST_DESCRIPTOR = 0xde5c000 };

/* An endpoint's address. It has a mark at each end and zeros inside, so that the double notices one
 * that was cut short or sent as a string. */
struct name {
    uint64_t head;
    struct sockaddr_in real;
    uint64_t tail;
};
_Static_assert(sizeof(struct name) == 32, "EFA's names have 32 bytes");
static const uint64_t name_mark = 0xefa00000000080fe;

static struct {
    pthread_mutex_t lock;
    struct object *newest;
    struct region **regions;
    size_t region_count;
    pid_t closer; /* the process that has closed something and opened nothing since */
} all = { .lock = PTHREAD_MUTEX_INITIALIZER };

static struct fi_ops handle_ops;

static const char *nic_name(const struct object *object)
{
    return object->domain ? object->domain->info->domain_attr->name : "no NIC";
}

static bool is_thread_safe(const struct domain *domain)
{
    return domain->info->domain_attr->threading == FI_THREAD_SAFE;
}

static void require_open(const struct object *object)
{
    if (object->closed)
        violation("closed", "the %s was used after fi_close", object->kind);
}

/* The flag is relaxed, or ThreadSanitizer would take it for the lock that a caller forgot. */
void *enter(void *handle)
{
    struct object *object = handle;
    struct domain *domain = object->domain;
    if (domain && is_thread_safe(domain))
        pthread_mutex_lock(&domain->lock);
    else if (domain && atomic_exchange_explicit(&domain->entered, true, memory_order_relaxed))
        violation("threads", "two calls at once on %s", nic_name(object));
    require_open(object);
    return object;
}

void leave(void *handle)
{
    struct domain *domain = ((struct object *)handle)->domain;
    if (domain && is_thread_safe(domain))
        pthread_mutex_unlock(&domain->lock);
    else if (domain)
        atomic_store_explicit(&domain->entered, false, memory_order_relaxed);
}

static void *object_new(size_t size, size_t class, const char *kind, struct object *parent,
                        void *real_handle, void *context)
{
    struct object *object = allocate(size);
    object->handle.fid = (struct fid){ class, context, &handle_ops };
    object->kind = kind;
    object->parent = parent;
    object->real = real_handle;
    if (parent) {
        object->domain = parent->domain;
        parent->users++;
    }
    pthread_mutex_lock(&all.lock);
    object->older = all.newest;
    all.newest = object;
    all.closer = 0;
    pthread_mutex_unlock(&all.lock);
    return object;
}

static void require_success(int rc, const char *call)
{
    if (rc)
        violation("setup", "the real %s failed: %s", call, real.strerror(-rc));
}

static void log_counts(const struct object *fabric)
{
    const char *path = getenv("EFA_DOUBLE_LOG");
    if (!path || !*path)
        return;
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        violation("setup", "cannot open %s: %m", path);
    for (const struct object *object = all.newest; object; object = object->older) {
        if (object->parent != fabric || !object->domain)
            continue;
        const struct domain *domain = object->domain;
        char more[80] = "";
        if (domain->info->caps & FI_HMEM)
            snprintf(more, sizeof more, " device_regions=%lu device_posts=%lu",
                     domain->device_regions, domain->device_posts);
        dprintf(fd,
                "rank=%lu domain=%s injects=%lu sends=%lu tagged_sends=%lu eagains=%lu "
                "reordered=%lu%s\n",
                setting("PMI_RANK"), nic_name(object), domain->injects, domain->sends,
                domain->tagged_sends, domain->eagains, domain->reordered, more);
    }
    close(fd);
}

static void endpoint_unbind(struct endpoint *endpoint)
{
    operations_abandon(endpoint);
    if (endpoint->av)
        endpoint->av->object.users--;
    if (endpoint->queue)
        endpoint->queue->object.users--;
    if (endpoint->events)
        endpoint->events->object.users--;
}

static int object_close(struct fid *fid)
{
    struct object *object = enter(fid);
    if (object->users)
        violation("close order", "the %s was closed while in use (%d users)", object->kind,
                  object->users);
    if (object->real)
        require_success(fi_close(object->real), "fi_close");
    if (fid->fclass == FI_CLASS_EP) {
        endpoint_unbind((struct endpoint *)object);
    } else if (fid->fclass == FI_CLASS_DOMAIN) {
        operations_free_abandoned(object->domain);
    } else if (fid->fclass == FI_CLASS_CQ && ((struct queue *)object)->wait_fd >= 0) {
        close(((struct queue *)object)->wait_fd);
        close(((struct queue *)object)->held_fd);
    }
    if (object->parent)
        object->parent->users--;

    pthread_mutex_lock(&all.lock);
    object->closed = true;
    if (fid->fclass != FI_CLASS_MR) /* registrations come and go in a running program */
        all.closer = getpid();
    if (fid->fclass == FI_CLASS_FABRIC)
        log_counts(object);
    pthread_mutex_unlock(&all.lock);
    leave(fid);
    return 0;
}

/* A program that aborts may close nothing, but one that closes an object must close them all. */
__attribute__((destructor)) static void check_all_closed(void)
{
    if (all.closer != getpid())
        return;
    for (const struct object *object = all.newest; object; object = object->older)
        if (!object->closed)
            violation("leak", "the program closed some objects, but not the %s", object->kind);
}

static int endpoint_bind(struct fid *fid, struct fid *other_fid, uint64_t flags)
{
    if (fid->fclass != FI_CLASS_EP)
        violation("unsupported", "binding to anything but an endpoint");
    struct endpoint *endpoint = enter(fid);
    struct object *other = (struct object *)other_fid;
    require_open(other);
    bool is_event_queue = other_fid->fclass == FI_CLASS_EQ; /* it belongs to no domain */
    if (!is_event_queue && other->domain != endpoint->object.domain)
        violation("mixed NICs", "an endpoint of %s was bound to the %s of %s",
                  nic_name(&endpoint->object), other->kind, nic_name(other));
    if (endpoint->enabled)
        violation("state", "fi_ep_bind after fi_enable");
    if (other_fid->fclass == FI_CLASS_AV && !endpoint->av) {
        endpoint->av = (struct address_vector *)other;
        other->users++;
    } else if (is_event_queue && !endpoint->events) {
        endpoint->events = (struct event_queue *)other;
        other->users++;
    } else if (other_fid->fclass == FI_CLASS_CQ && !(flags & ~(FI_SEND | FI_RECV)) &&
               (!endpoint->queue || &endpoint->queue->object == other)) {
        other->users += !endpoint->queue;
        endpoint->queue = (struct queue *)other;
        endpoint->bound_directions |= flags;
    } else {
        violation("unsupported", "an endpoint takes one address vector and one queue of each kind");
    }
    leave(fid);
    return 0;
}

/* The real endpoint is made only now, since rxm crashes on closing one that was never bound. */
static void endpoint_enable(struct endpoint *endpoint)
{
    if (!endpoint->av || endpoint->bound_directions != (FI_SEND | FI_RECV))
        violation("state", "fi_enable needs an address vector, and a queue for both directions");
    if (endpoint->enabled)
        violation("state", "fi_enable was called twice");
    struct fid_ep *ep;
    require_success(fi_endpoint(endpoint->object.parent->real, real_provider_info(), &ep, NULL),
                    "fi_endpoint");
    endpoint->object.real = ep;
    require_success(fi_ep_bind(ep, endpoint->av->object.real, 0), "fi_ep_bind");
    require_success(fi_ep_bind(ep, endpoint->queue->object.real, FI_SEND | FI_RECV), "fi_ep_bind");
    require_success(fi_enable(ep), "fi_enable");
    endpoint->enabled = true;
    if (!setting("EFA_DOUBLE_NO_POOL"))
        return;
    if (!endpoint->events)
        violation("internal error", "EFA aborts, since no event queue is bound");
    endpoint->events->error = FI_ENOMEM;
}

static int object_control(struct fid *fid, int command, void *argument)
{
    struct object *object = enter(fid);
    int rc = 0;
    if (fid->fclass == FI_CLASS_EP && command == FI_ENABLE)
        endpoint_enable((struct endpoint *)object);
    else if (fid->fclass != FI_CLASS_CQ || command != FI_GETWAIT)
        violation("unsupported", "fi_control command %d on the %s", command, object->kind);
    else if (((struct queue *)object)->wait_fd < 0)
        rc = -FI_ENODATA;
    else
        *(int *)argument = ((struct queue *)object)->wait_fd;
    leave(fid);
    return rc;
}

static int endpoint_getname(fid_t fid, void *address, size_t *length)
{
    struct endpoint *endpoint = enter(fid);
    if (!endpoint->enabled)
        violation("state", "an endpoint has no name before fi_enable");
    struct name name = { .head = name_mark, .tail = name_mark };
    size_t real_length = sizeof name.real, room = *length;
    require_success(fi_getname(endpoint->object.real, &name.real, &real_length), "fi_getname");
    if (room >= sizeof name)
        memcpy(address, &name, sizeof name);
    *length = sizeof name;
    leave(fid);
    return room >= sizeof name ? 0 : -FI_ETOOSMALL;
}

static int av_insert(struct fid_av *handle, const void *addresses, size_t count, fi_addr_t *indices,
                     uint64_t flags, void *context)
{
    struct address_vector *av = enter(handle);
    if (flags & ~FI_MORE)
        violation("unsupported", "fi_av_insert with flags");
    for (size_t i = 0; i < count; i++) {
        struct name name;
        memcpy(&name, (const char *)addresses + i * sizeof name, sizeof name);
        if (name.head != name_mark || name.tail != name_mark)
            violation("address", "fi_av_insert was not given the 32 bytes from fi_getname");
        fi_addr_t index;
        if (fi_av_insert(av->object.real, &name.real, 1, &index, 0, context) != 1)
            violation("setup", "the real fi_av_insert failed");
        if (index >= av->count)
            av->count = index + 1;
        if (indices)
            indices[i] = index;
    }
    leave(handle);
    return (int)count;
}

static struct fi_ops_av av_ops = { .insert = av_insert };
static struct fi_ops_cm name_ops = { .getname = endpoint_getname };
static struct {
    size_t size;
    void (*calls[32])(void);
} no_ops;

static int av_open(struct fid_domain *handle, struct fi_av_attr *attr, struct fid_av **out,
                   void *context)
{
    struct object *domain = enter(handle);
    if (attr->name || attr->flags)
        violation("unsupported", "an address vector with a name or flags");
    struct fi_av_attr real_attr = { .type = FI_AV_TABLE, .count = attr->count };
    struct fid_av *real_av;
    require_success(fi_av_open(domain->real, &real_attr, &real_av, NULL), "fi_av_open");
    *out = object_new(sizeof(struct address_vector), FI_CLASS_AV, "address vector", domain, real_av,
                      context);
    (*out)->ops = &av_ops;
    leave(handle);
    return 0;
}

/* Each format is a prefix of the next. */
static size_t entry_size(enum fi_cq_format format)
{
    switch (format) {
    case FI_CQ_FORMAT_MSG:
        return sizeof(struct fi_cq_msg_entry);
    case FI_CQ_FORMAT_DATA:
        return sizeof(struct fi_cq_data_entry);
    case FI_CQ_FORMAT_TAGGED:
        return sizeof(struct fi_cq_tagged_entry);
    default:
        return sizeof(struct fi_cq_entry);
    }
}

static void open_wait_fd(struct queue *queue)
{
    struct epoll_event event = { .events = EPOLLIN };
    queue->wait_fd = epoll_create1(EPOLL_CLOEXEC);
    queue->held_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (epoll_ctl(queue->wait_fd, EPOLL_CTL_ADD, queue->held_fd, &event))
        violation("setup", "cannot make a wait object: %m");
}

static int queue_open(struct fid_domain *handle, struct fi_cq_attr *attr, struct fid_cq **out,
                      void *context)
{
    struct domain *domain = enter(handle);
    bool waits = attr->wait_obj != FI_WAIT_NONE;
    /* With FI_LOCAL_COMM, EFA runs its shared-memory path, which has nothing to sleep on. */
    if (waits && (attr->wait_obj != FI_WAIT_FD || setting("EFA_DOUBLE_NO_WAIT") ||
                  domain->info->caps & FI_LOCAL_COMM)) {
        leave(handle);
        return -FI_ENOSYS;
    }
    struct fi_cq_attr real_attr = { .size = attr->size ? attr->size : DEFAULT_QUEUE_SIZE,
                                    .format = FI_CQ_FORMAT_TAGGED,
                                    .wait_obj = attr->wait_obj };
    struct fid_cq *real_cq;
    require_success(fi_cq_open(domain->object.real, &real_attr, &real_cq, NULL), "fi_cq_open");
    struct queue *queue = object_new(sizeof *queue, FI_CLASS_CQ, "completion queue",
                                     &domain->object, real_cq, context);
    queue->size = real_attr.size;
    queue->entry_size = entry_size(attr->format);
    queue->wait_fd = queue->held_fd = -1;
    if (waits)
        open_wait_fd(queue);
    *out = &queue->object.handle.cq;
    (*out)->ops = &queue_ops;
    leave(handle);
    return 0;
}

static void require_full_fabric(const struct fi_fabric_attr *attr)
{
    if (attr->name && strcmp(attr->name, "efa-direct") == 0)
        violation("efa-direct", "this fabric has no tags, no ordering and no long messages");
}

static int endpoint_open(struct fid_domain *handle, struct fi_info *info, struct fid_ep **out,
                         void *context)
{
    struct object *domain = enter(handle);
    require_full_fabric(info->fabric_attr);
    if (strcmp(info->domain_attr->name, nic_name(domain)) != 0)
        violation("mixed NICs", "an endpoint for %s was opened on %s", info->domain_attr->name,
                  nic_name(domain));
    struct endpoint *endpoint =
        object_new(sizeof *endpoint, FI_CLASS_EP, "endpoint", domain, NULL, context);
    endpoint->caps = info->caps;
    struct fid_ep *ep = *out = &endpoint->object.handle.ep;
    ep->ops = &endpoint_ops;
    ep->cm = &name_ops;
    ep->msg = &message_ops;
    ep->tagged = &tagged_ops;
    ep->rma = (void *)&no_ops;
    ep->atomic = (void *)&no_ops;
    ep->collective = (void *)&no_ops;
    leave(handle);
    return 0;
}

/* A descriptor is a number, so that a stray pointer given for one is never followed. */
static int region_open(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                       struct fid_mr **out)
{
    if (attr->offset || flags || attr->iov_count != 1)
        violation("unsupported", "a registration with an offset, flags or several parts");
    struct domain *domain = enter(fid);
    unsigned long long allocation = hmem_check_region(domain, attr);
    unsigned long period = allocation ? setting("EFA_DOUBLE_REFUSE_MR") : 0;
    if (period && ++domain->device_attempts % period == 0) {
        leave(fid);
        return -FI_ENOMEM;
    }
    domain->device_regions += allocation != 0;
    struct region *region = object_new(sizeof *region, FI_CLASS_MR, "memory region",
                                       &domain->object, NULL, attr->context);
    region->start = (uintptr_t)attr->mr_iov->iov_base;
    region->end = region->start + attr->mr_iov->iov_len;
    region->access = attr->access;
    region->allocation = allocation;
    *out = &region->object.handle.mr;

    pthread_mutex_lock(&all.lock);
    size_t index = all.region_count++;
    if (!(index & (index + 1)))
        all.regions = reallocarray(all.regions, 2 * index + 1, sizeof *all.regions);
    if (!all.regions)
        violation("setup", "out of memory");
    all.regions[index] = region;
    pthread_mutex_unlock(&all.lock);
    (*out)->key = FIRST_DESCRIPTOR + index;
    (*out)->mem_desc = (void *)(FIRST_DESCRIPTOR + index);
    leave(fid);
    return 0;
}

static int region_open_plainly(struct fid *fid, const void *buffer, size_t length, uint64_t access,
                               uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **out,
                               void *context)
{
    (void)key; /* FI_MR_PROV_KEY */
    struct fi_mr_attr attr = { .mr_iov = &(struct iovec){ (void *)buffer, length },
                               .iov_count = 1,
                               .access = access,
                               .offset = offset,
                               .context = context };
    return region_open(fid, &attr, flags, out);
}

struct region *region_find(const void *descriptor)
{
    size_t index = (uintptr_t)descriptor - FIRST_DESCRIPTOR;
    pthread_mutex_lock(&all.lock);
    struct region *region = index < all.region_count ? all.regions[index] : NULL;
    pthread_mutex_unlock(&all.lock);
    return region;
}

static struct fi_ops_mr region_ops = { .reg = region_open_plainly, .regattr = region_open };
static struct fi_ops_domain domain_ops = { .av_open = av_open,
                                           .cq_open = queue_open,
                                           .endpoint = endpoint_open };

static int domain_open(struct fid_fabric *handle, struct fi_info *info, struct fid_domain **out,
                       void *context)
{
    struct object *fabric = enter(handle);
    require_full_fabric(info->fabric_attr);
    if (info->mode & FI_MSG_PREFIX)
        violation("prefix", "offering FI_MSG_PREFIX makes EFA take the head of every buffer");
    if (!nic_exists(info->domain_attr->name))
        return -FI_EINVAL;
    struct fid_domain *real_domain;
    require_success(fi_domain(fabric->real, real_provider_info(), &real_domain, NULL), "fi_domain");
    struct domain *domain =
        object_new(sizeof *domain, FI_CLASS_DOMAIN, "domain", fabric, real_domain, context);
    domain->object.domain = domain;
    domain->info = real.dupinfo(info);
    domain->random = (uint64_t)setting("EFA_DOUBLE_SEED") << 24 ^ setting("PMI_RANK");
    domain->failing_send = setting("EFA_DOUBLE_FAIL_AFTER");
    domain->cuda = cuda_hooks_find();
    pthread_mutex_init(&domain->lock, NULL);
    *out = &domain->object.handle.domain;
    (*out)->ops = &domain_ops;
    (*out)->mr = &region_ops;
    return 0;
}

static int fabric_trywait(struct fid_fabric *handle, struct fid **fids, int count)
{
    struct object *fabric = enter(handle);
    int rc = 0;
    for (int i = 0; i < count && !rc; i++) {
        struct object *object = enter(fids[i]);
        if (fids[i]->fclass != FI_CLASS_CQ || ((struct queue *)object)->wait_fd < 0)
            violation("sleep", "fi_trywait on a %s that has no wait object", object->kind);
        if (object->parent->parent != fabric)
            violation("mixed NICs", "fi_trywait on a queue of another fabric");
        rc = queue_trywait((struct queue *)object, fabric->real);
        leave(object);
    }
    return rc;
}

static ssize_t events_read_error(struct fid_eq *handle, struct fi_eq_err_entry *entry,
                                 uint64_t flags)
{
    (void)flags;
    struct event_queue *events = enter(handle);
    entry->err = entry->prov_errno = events->error;
    events->error = 0;
    leave(handle);
    return entry->err ? (ssize_t)sizeof *entry : -FI_EAGAIN;
}

static struct fi_ops_eq event_ops = { .readerr = events_read_error };

static int events_open(struct fid_fabric *handle, struct fi_eq_attr *attr, struct fid_eq **out,
                       void *context)
{
    struct object *fabric = enter(handle);
    if (attr->wait_obj != FI_WAIT_NONE)
        violation("unsupported", "an event queue with a wait object");
    *out =
        object_new(sizeof(struct event_queue), FI_CLASS_EQ, "event queue", fabric, NULL, context);
    (*out)->ops = &event_ops;
    return 0;
}

static struct fi_ops_fabric fabric_ops = { .domain = domain_open,
                                           .eq_open = events_open,
                                           .trywait = fabric_trywait };

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    note_call();
    require_full_fabric(attr);
    if (!attr->name || strcmp(attr->name, "efa") != 0 || !real_provider_info())
        return -FI_ENODEV;
    struct fid_fabric *real_fabric;
    require_success(real.fabric(real_provider_info()->fabric_attr, &real_fabric, NULL),
                    "fi_fabric");
    *fabric =
        object_new(sizeof(struct object), FI_CLASS_FABRIC, "fabric", NULL, real_fabric, context);
    (*fabric)->ops = &fabric_ops;
    (*fabric)->api_version = attr->api_version;
    return 0;
}

__attribute__((constructor)) static void complete_tables(void)
{
    handle_ops =
        (struct fi_ops){ .close = object_close, .bind = endpoint_bind, .control = object_control };
    refuse_the_rest(&handle_ops, sizeof handle_ops);
    refuse_the_rest(&fabric_ops, sizeof fabric_ops);
    refuse_the_rest(&domain_ops, sizeof domain_ops);
    refuse_the_rest(&region_ops, sizeof region_ops);
    refuse_the_rest(&av_ops, sizeof av_ops);
    refuse_the_rest(&name_ops, sizeof name_ops);
    refuse_the_rest(&no_ops, sizeof no_ops);
    refuse_the_rest(&endpoint_ops, sizeof endpoint_ops);
    refuse_the_rest(&message_ops, sizeof message_ops);
    refuse_the_rest(&tagged_ops, sizeof tagged_ops);
    refuse_the_rest(&queue_ops, sizeof queue_ops);
    refuse_the_rest(&event_ops, sizeof event_ops);
}
