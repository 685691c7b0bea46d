/* efa_traffic.c - posts and completions: the checks on each, the refusals and the shuffling.
 * Time is counted in reads of the queue, so a caller that polls is slowed very little. */
#include "efa.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

enum {
    REFUSAL_ODDS = 16,
    SPIN_LIMIT = 10000, /* fruitless calls in a row that count as spinning */
    CHECKED_BYTES = 65536,
    SAMPLE_BYTES = 64,
    MEDIUM_SIZE = 65536, /* EFA sends a longer message only once the receiver has asked for it */
};

struct operation {
    struct fi_context2 real_context;
    struct operation *next;
    struct endpoint *endpoint; /* NULL once that is closed */
    const char *call;
    uint64_t flags; /* FI_SEND or FI_RECV, FI_MSG or FI_TAGGED, and perhaps FI_INJECT */
    void *buffer, *descriptor, *context;
    size_t length;
    fi_addr_t peer;
    uint64_t tag, ignore, checksum;
    struct region *region;
    struct fi_cq_err_entry result;
    uint64_t arrival, due; /* arrival is 0 until the real completion has come */
};

/* SplitMix64, which is as good from neighbouring seeds as from distant ones. */
static uint64_t random_below(struct domain *domain, uint64_t limit)
{
    uint64_t x = domain->random += UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return (x ^ x >> 31) % limit;
}

static enum direction direction_of(const struct operation *op)
{
    return op->flags & FI_SEND ? SENDING : RECEIVING;
}

static uint64_t add_bytes(uint64_t sum, const unsigned char *bytes, size_t length)
{
    uint64_t word;
    for (; length >= sizeof word; bytes += sizeof word, length -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        sum = (sum << 5 | sum >> 59) * 31 + word;
    }
    while (length--)
        sum = sum * 31 + *bytes++;
    return sum;
}

/* A long buffer is sampled, ends included, so that gigabytes cost no more than kilobytes. */
static uint64_t checksum(const unsigned char *bytes, size_t length)
{
    if (length <= CHECKED_BYTES)
        return add_bytes(0, bytes, length);
    size_t last = length - SAMPLE_BYTES, stride = length / (CHECKED_BYTES / SAMPLE_BYTES);
    uint64_t sum = add_bytes(0, bytes + last, SAMPLE_BYTES);
    for (size_t at = 0; at < last; at += stride)
        sum = add_bytes(sum, bytes + at, SAMPLE_BYTES);
    return sum;
}

static size_t context_size(const struct domain *domain)
{
    if (domain->info->mode & FI_CONTEXT2)
        return sizeof(struct fi_context2);
    return domain->info->mode & FI_CONTEXT ? sizeof(struct fi_context) : 0;
}

static struct operation **bucket(struct domain *domain, const void *context)
{
    return &domain->in_flight[(uintptr_t)context % CONTEXT_BUCKETS];
}

static struct operation *find_operation(struct domain *domain, const void *context)
{
    struct operation *op = *bucket(domain, context);
    while (op && op->context != context)
        op = op->next;
    return op;
}

/* What the double writes in a context that it owns. The pattern differs by operation and by word,
 * so that overlapping contexts are caught too. */
static struct fi_context2 context_pattern(const struct operation *op)
{
    struct fi_context2 pattern;
    for (size_t i = 0; i < count_of(pattern.internal); i++)
        pattern.internal[i] = (void *)~((uintptr_t)op + i);
    return pattern;
}

static void check_new_context(struct domain *domain, const struct operation *op)
{
    if (!context_size(domain))
        return;
    if (!op->context)
        violation("missing context", "%s needs one, since the hints offered it", op->call);
    const struct operation *owner = find_operation(domain, op->context);
    if (owner)
        violation("shared context", "%s was given that of an unfinished %s", op->call, owner->call);
}

static struct region *check_descriptor(const struct domain *domain, const struct operation *op)
{
    bool required = domain->info->domain_attr->mr_mode & FI_MR_LOCAL;
    if (!op->descriptor && required && op->length)
        violation("descriptor", "%s needs one, since the hints offered FI_MR_LOCAL", op->call);
    if (!op->descriptor)
        return NULL;
    struct region *region = region_find(op->descriptor);
    if (!region || region->object.closed)
        violation("descriptor", "that of %s is of no open region", op->call);
    if (region->object.domain != domain)
        violation("mixed NICs", "%s on %s was given a descriptor of %s", op->call,
                  domain->info->domain_attr->name, region->object.domain->info->domain_attr->name);
    uintptr_t start = (uintptr_t)op->buffer;
    if (start < region->start || start > region->end || op->length > region->end - start)
        violation("descriptor", "that of %s does not cover its %zu bytes", op->call, op->length);
    if (!(region->access & op->flags & (FI_SEND | FI_RECV)))
        violation("descriptor", "that of %s was not registered for this direction", op->call);
    return region;
}

static void check_post(struct endpoint *endpoint, struct operation *op)
{
    struct domain *domain = endpoint->object.domain;
    if (!endpoint->enabled)
        violation("state", "%s before fi_enable", op->call);
    if (op->flags & ~FI_INJECT & ~endpoint->caps)
        violation("capability", "the hints did not ask for what %s needs", op->call);
    if (op->flags & FI_RECV && !(endpoint->caps & FI_DIRECTED_RECV))
        op->peer = FI_ADDR_UNSPEC;
    if (op->peer >= endpoint->av->count && (op->flags & FI_SEND || op->peer != FI_ADDR_UNSPEC))
        violation("address", "%s names a peer that is not in the address vector", op->call);
    if (op->flags & FI_INJECT) {
        if (op->length > INJECT_SIZE)
            violation("inject size", "%zu bytes, where the limit is %d", op->length, INJECT_SIZE);
        hmem_reach(domain, op->call, op->flags, op->buffer, op->length, NULL);
        return;
    }
    if (op->flags == (FI_SEND | FI_MSG) && op->length > MEDIUM_SIZE && setting("EFA_DOUBLE_MEDIUM"))
        violation("medium size", "an fi_send of %zu bytes takes an extra round trip", op->length);
    check_new_context(domain, op);
    op->region = check_descriptor(domain, op);
    op->buffer = hmem_reach(domain, op->call, op->flags, op->buffer, op->length, op->region);
    if (endpoint->queue->outstanding == endpoint->queue->size)
        violation("overrun", "more operations are outstanding than the queue's %zu",
                  endpoint->queue->size);
}

static bool is_busy(struct endpoint *endpoint, enum direction direction)
{
    size_t limit = direction == SENDING ? SEND_QUEUE_SIZE : RECEIVE_QUEUE_SIZE;
    return endpoint->queue->refusals[direction] || endpoint->outstanding[direction] == limit ||
           random_below(endpoint->object.domain, REFUSAL_ODDS) == 0;
}

static ssize_t post_real(struct fid_ep *ep, struct operation *op)
{
    switch (op->flags) {
    case FI_SEND | FI_MSG:
        return fi_send(ep, op->buffer, op->length, NULL, op->peer, op);
    case FI_SEND | FI_TAGGED:
        return fi_tsend(ep, op->buffer, op->length, NULL, op->peer, op->tag, op);
    case FI_RECV | FI_MSG:
        return fi_recv(ep, op->buffer, op->length, NULL, op->peer, op);
    default:
        return fi_trecv(ep, op->buffer, op->length, NULL, op->peer, op->tag, op->ignore, op);
    }
}

/* Most completions are a little late, and a few are overtaken by whole exchanges. */
static void hold(struct queue *queue, struct operation *op)
{
    struct domain *domain = queue->object.domain;
    op->arrival = ++queue->arrivals;
    op->due = queue->reads + random_below(domain, random_below(domain, 32) ? 4 : 64);
    queue->held[queue->held_count++] = op;
}

/* One thread may be asleep while another takes a completion from the real queue. */
static void wake_sleeper(struct queue *queue)
{
    if (queue->may_have_sleeper && (queue->held_count || queue->failed)) {
        eventfd_write(queue->held_fd, 1);
        queue->may_have_sleeper = false;
    }
}

static void track(struct endpoint *endpoint, struct operation *op)
{
    struct domain *domain = endpoint->object.domain;
    op->endpoint = endpoint;
    op->next = *bucket(domain, op->context);
    *bucket(domain, op->context) = op;
    endpoint->outstanding[direction_of(op)]++;
    endpoint->queue->outstanding++;
    if (op->region)
        op->region->object.users++;
    domain->device_posts += op->region && op->region->allocation;
    struct fi_context2 pattern = context_pattern(op);
    if (context_size(domain))
        memcpy(op->context, &pattern, context_size(domain));
    if (op->flags & FI_SEND) {
        op->checksum = checksum(op->buffer, op->length);
        ++*(op->flags & FI_TAGGED ? &domain->tagged_sends : &domain->sends);
    }
}

/* Gives the context and the buffer back to the caller, who must have left them alone. */
static void untrack(struct operation *op)
{
    struct endpoint *endpoint = op->endpoint;
    struct domain *domain = endpoint->object.domain;
    struct fi_context2 pattern = context_pattern(op);
    if (context_size(domain) && memcmp(op->context, &pattern, context_size(domain)) != 0)
        violation("modified context", "that of an unfinished %s was written to", op->call);
    if (op->flags & FI_SEND && checksum(op->buffer, op->length) != op->checksum)
        violation("send buffer", "the %zu bytes of %s changed before its completion was read",
                  op->length, op->call);
    struct operation **link = bucket(domain, op->context);
    while (*link != op)
        link = &(*link)->next;
    *link = op->next;
    endpoint->outstanding[direction_of(op)]--;
    endpoint->queue->outstanding--;
    if (op->region)
        op->region->object.users--;
}

static ssize_t start(struct endpoint *endpoint, const struct operation *request)
{
    struct domain *domain = endpoint->object.domain;
    if (request->flags & FI_INJECT) {
        ssize_t rc =
            fi_inject(endpoint->object.real, request->buffer, request->length, request->peer);
        domain->injects += rc == 0;
        return rc;
    }
    bool fails = request->flags & FI_SEND &&
                 domain->sends + domain->tagged_sends + 1 == domain->failing_send;
    if (fails && endpoint->queue->held_count == MAX_HELD)
        return -FI_EAGAIN;
    struct operation *op = allocate(sizeof *op);
    *op = *request;
    ssize_t rc = fails ? 0 : post_real(endpoint->object.real, op);
    if (rc) {
        free(op);
        return rc;
    }
    track(endpoint, op);
    if (fails) {
        op->result.err = FI_EIO;
        hold(endpoint->queue, op);
        wake_sleeper(endpoint->queue);
    }
    return 0;
}

static ssize_t post(struct fid_ep *ep, struct operation *request)
{
    struct endpoint *endpoint = enter(ep);
    enum direction direction = direction_of(request);
    check_post(endpoint, request);
    ssize_t rc = is_busy(endpoint, direction) ? -FI_EAGAIN : start(endpoint, request);
    if (rc == -FI_EAGAIN) {
        endpoint->object.domain->eagains++;
        if (++endpoint->queue->refusals[direction] == SPIN_LIMIT)
            violation("spin", "%s was refused %d times, and the queue was not read", request->call,
                      SPIN_LIMIT);
    }
    leave(ep);
    return rc;
}

static ssize_t post_inject(struct fid_ep *ep, const void *buffer, size_t length, fi_addr_t peer)
{
    struct operation op = { .call = "fi_inject",
                            .flags = FI_SEND | FI_MSG | FI_INJECT,
                            .buffer = (void *)buffer,
                            .length = length,
                            .peer = peer };
    return post(ep, &op);
}

static struct operation describe_post(const char *call, uint64_t flags, const void *buffer,
                                      size_t length, void *descriptor, fi_addr_t peer,
                                      void *context)
{
    return (struct operation){ .call = call,
                               .flags = flags,
                               .buffer = (void *)buffer,
                               .length = length,
                               .descriptor = descriptor,
                               .peer = peer,
                               .context = context };
}

static ssize_t post_send(struct fid_ep *ep, const void *buffer, size_t length, void *descriptor,
                         fi_addr_t peer, void *context)
{
    struct operation op =
        describe_post("fi_send", FI_SEND | FI_MSG, buffer, length, descriptor, peer, context);
    return post(ep, &op);
}

static ssize_t post_receive(struct fid_ep *ep, void *buffer, size_t length, void *descriptor,
                            fi_addr_t peer, void *context)
{
    struct operation op =
        describe_post("fi_recv", FI_RECV | FI_MSG, buffer, length, descriptor, peer, context);
    return post(ep, &op);
}

static ssize_t post_tagged_send(struct fid_ep *ep, const void *buffer, size_t length,
                                void *descriptor, fi_addr_t peer, uint64_t tag, void *context)
{
    struct operation op =
        describe_post("fi_tsend", FI_SEND | FI_TAGGED, buffer, length, descriptor, peer, context);
    op.tag = tag;
    return post(ep, &op);
}

static ssize_t post_tagged_receive(struct fid_ep *ep, void *buffer, size_t length, void *descriptor,
                                   fi_addr_t peer, uint64_t tag, uint64_t ignore, void *context)
{
    struct operation op =
        describe_post("fi_trecv", FI_RECV | FI_TAGGED, buffer, length, descriptor, peer, context);
    op.tag = tag;
    op.ignore = ignore;
    return post(ep, &op);
}

static ssize_t cancel(fid_t fid, void *context)
{
    struct endpoint *endpoint = enter(fid);
    struct operation *op = find_operation(endpoint->object.domain, context);
    ssize_t rc = 0;
    if (op && op->endpoint == endpoint && op->flags & FI_RECV && !op->arrival)
        rc = fi_cancel(endpoint->object.real, op);
    leave(fid);
    return rc;
}

/* The real queue may yet name these operations, so they are kept until the domain is closed. */
void operations_abandon(struct endpoint *endpoint)
{
    struct domain *domain = endpoint->object.domain;
    struct queue *queue = endpoint->queue;
    if (!queue)
        return;
    for (size_t i = queue->held_count; i--;)
        if (queue->held[i]->endpoint == endpoint)
            queue->held[i] = queue->held[--queue->held_count];
    if (queue->failed && queue->failed->endpoint == endpoint)
        queue->failed = NULL;
    for (size_t i = 0; i < CONTEXT_BUCKETS; i++) {
        for (struct operation *op = domain->in_flight[i], *next; op; op = next) {
            next = op->next;
            if (op->endpoint != endpoint)
                continue;
            untrack(op);
            op->endpoint = NULL;
            op->next = domain->abandoned;
            domain->abandoned = op;
        }
    }
}

void operations_free_abandoned(struct domain *domain)
{
    while (domain->abandoned) {
        struct operation *op = domain->abandoned;
        domain->abandoned = op->next;
        free(op);
    }
}

static void arrive(struct queue *queue, const struct fi_cq_err_entry *entry)
{
    struct operation *op = entry->op_context;
    if (!op) { /* an inject has failed, which is reported with no context */
        op = allocate(sizeof *op);
        op->flags = FI_SEND | FI_MSG | FI_INJECT;
    } else if (!op->endpoint) {
        return;
    }
    op->result.err = abs(entry->err);
    if (op->flags & FI_RECV) { /* for a send, these mean nothing */
        op->result.len = entry->len;
        op->result.olen = entry->olen;
        op->result.tag = op->flags & FI_TAGGED ? entry->tag : 0;
    }
    hold(queue, op);
}

static void collect(struct queue *queue)
{
    struct fi_cq_tagged_entry entries[MAX_HELD];
    ssize_t count = fi_cq_read(queue->object.real, entries, MAX_HELD - queue->held_count);
    for (ssize_t i = 0; i < count; i++)
        arrive(queue, &(struct fi_cq_err_entry){ .op_context = entries[i].op_context,
                                                 .len = entries[i].len,
                                                 .tag = entries[i].tag });
    struct fi_cq_err_entry error = { 0 };
    if (count == -FI_EAVAIL && queue->held_count < MAX_HELD &&
        fi_cq_readerr(queue->object.real, &error, 0) == 1)
        arrive(queue, &error);
}

static struct operation *take_any_due(struct queue *queue)
{
    size_t count = queue->held_count, first = count ? random_below(queue->object.domain, count) : 0;
    for (size_t i = 0; i < count; i++) {
        struct operation **slot = &queue->held[(first + i) % count], *op = *slot;
        if (op->due <= queue->reads) {
            *slot = queue->held[--queue->held_count];
            return op;
        }
    }
    return NULL;
}

static struct fi_cq_err_entry deliver(struct queue *queue, struct operation *op)
{
    hmem_check_alive(queue->object.domain, op->call, op->region);
    if (!(op->flags & FI_INJECT))
        untrack(op);
    if (op->arrival < queue->latest_delivered)
        queue->object.domain->reordered++;
    else
        queue->latest_delivered = op->arrival;
    struct fi_cq_err_entry entry = op->result;
    entry.op_context = op->context;
    entry.flags = op->flags & ~FI_INJECT;
    entry.prov_errno = entry.err;
    free(op);
    return entry;
}

static ssize_t queue_read(struct fid_cq *cq, void *entries, size_t room)
{
    struct queue *queue = enter(cq);
    queue->reads++;
    queue->refusals[SENDING] = queue->refusals[RECEIVING] = 0;
    collect(queue);
    size_t count = 0;
    for (struct operation *op; count < room && !queue->failed && (op = take_any_due(queue));) {
        if (op->result.err) {
            queue->failed = op;
            queue->ignored_errors = 0;
        } else {
            struct fi_cq_err_entry entry = deliver(queue, op); /* every format is a prefix of it */
            memcpy((char *)entries + count++ * queue->entry_size, &entry, queue->entry_size);
        }
    }
    if (queue->failed && ++queue->ignored_errors == SPIN_LIMIT)
        violation("unread error", "-FI_EAVAIL was not followed by fi_cq_readerr");
    ssize_t rc = count ? (ssize_t)count : queue->failed ? -FI_EAVAIL : -FI_EAGAIN;
    wake_sleeper(queue);
    leave(cq);
    return rc;
}

static ssize_t queue_read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
    (void)flags;
    struct queue *queue = enter(cq);
    struct operation *op = queue->failed;
    ssize_t rc = op ? 1 : -FI_EAGAIN;
    queue->failed = NULL;
    if (op) {
        void *callers_data = entry->err_data_size ? entry->err_data : NULL;
        *entry = deliver(queue, op);
        entry->err_data = callers_data;
    }
    leave(cq);
    return rc;
}

static const char *queue_strerror(struct fid_cq *cq, int error, const void *data, char *text,
                                  size_t size)
{
    (void)data;
    leave(enter(cq));
    if (!text || !size)
        return real.strerror(error);
    snprintf(text, size, "%s", real.strerror(error));
    return text;
}

/* This waits for the first fi_trywait, so a caller that makes none is never woken. */
static void watch_real_fd(struct queue *queue)
{
    int fd;
    struct epoll_event event = { .events = EPOLLIN };
    if (fi_control(queue->object.real, FI_GETWAIT, &fd) ||
        epoll_ctl(queue->wait_fd, EPOLL_CTL_ADD, fd, &event))
        violation("setup", "cannot watch the real queue's descriptor");
    queue->watches_real_fd = true;
}

int queue_trywait(struct queue *queue, struct fid_fabric *real_fabric)
{
    if (queue->held_count || queue->failed)
        return -FI_EAGAIN;
    if (!queue->watches_real_fd)
        watch_real_fd(queue);
    eventfd_t wakes;
    eventfd_read(queue->held_fd, &wakes);
    struct fid *real_cq = queue->object.real;
    int rc = fi_trywait(real_fabric, &real_cq, 1);
    queue->may_have_sleeper |= rc == 0;
    return rc;
}

struct fi_ops_msg message_ops = { .inject = post_inject, .send = post_send, .recv = post_receive };
struct fi_ops_tagged tagged_ops = { .send = post_tagged_send, .recv = post_tagged_receive };
struct fi_ops_ep endpoint_ops = { .cancel = cancel };
struct fi_ops_cq queue_ops = { .read = queue_read,
                               .readerr = queue_read_error,
                               .strerror = queue_strerror };
