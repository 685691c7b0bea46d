#include "transport/fabric/reorder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/token.h"

_Static_assert(sizeof(struct reorder_header) == 32, "the header has no padding");
_Static_assert(sizeof(struct reorder_ack) == 16, "an ack has no padding");

enum { KEY_SIZE = sizeof(uint64_t) };

/* A frame in a backlog. */
struct held_frame {
    struct list_node node;
    struct reorder_header header;
    size_t length;
    char payload[];
};

static struct held_frame *frame_at(struct list_node *node)
{
    return CONTAINER_OF(node, struct held_frame, node);
}

/* Links and addresses */

int reorder_init(struct reorder *reorder, struct transport_user *user, size_t link_size,
                 struct transport_address *address, struct cause *cause)
{
    ASSERT(link_size >= sizeof(struct reorder_link));
    struct token secret;
    if (token_create(&secret) < 0)
        return cause_from_errno(cause, "getrandom");
    *reorder = (struct reorder){ .user = user,
                                 .self = proc_name_of(user->procs, user->procs->self),
                                 .link_size = link_size };
    memcpy(&reorder->key, secret.bytes, KEY_SIZE);
    memcpy(address->bytes, &reorder->key, KEY_SIZE);
    address->length = KEY_SIZE;
    return 0;
}

void reorder_free(struct reorder *reorder)
{
    for (int peer = 0; peer < reorder->links.capacity; peer++) {
        struct reorder_link *link = peer_map_get(&reorder->links, peer);
        if (!link)
            continue;
        LIST_EACH (node, &link->backlog)
            free(frame_at(node));
        free(link);
    }
    peer_map_free(&reorder->links);
    free(reorder->joined);
}

void *reorder_get_link(struct reorder *reorder, int peer)
{
    ASSERT(peer < reorder->user->procs->count);
    struct reorder_link *link = peer_map_get(&reorder->links, peer);
    if (UNLIKELY(!link)) {
        link = alloc_zeroed(1, reorder->link_size);
        link->reorder = reorder;
        link->peer = peer;
        peer_map_put(&reorder->links, peer, link);
    }
    return link;
}

const void *reorder_fabric_address(const struct transport_address *address, size_t min_length)
{
    return address->length < KEY_SIZE + min_length ? NULL : address->bytes + KEY_SIZE;
}

bool reorder_fetch_address(struct reorder_link *link, const char *name,
                           struct transport_address *out)
{
    struct transport_user *user = link->reorder->user;
    int rc = user->address_of(user, name, link->peer, out);
    if (!(link->is_fetched = rc != -EAGAIN))
        return false;
    if (rc < 0 || !reorder_fabric_address(out, 1)) {
        user->failed(user, link->peer, "it has no address on this fabric");
        return false;
    }
    memcpy(&link->key, out->bytes, KEY_SIZE);
    out->length -= KEY_SIZE;
    memmove(out->bytes, out->bytes + KEY_SIZE, out->length);
    return true;
}

/* Returns the link of whoever sent a header or an ack, or NULL if that is a stranger. */
static struct reorder_link *identify_sender(struct reorder *reorder, uint64_t keyed_job,
                                            int32_t rank)
{
    uint64_t job = keyed_job ^ reorder->key;
    if (job > UINT32_MAX)
        return NULL;
    int peer = proc_table_find(reorder->user->procs, (struct proc_name){ (uint32_t)job, rank });
    return peer == PROC_UNKNOWN ? NULL : reorder_get_link(reorder, peer);
}

/* Frames */

struct reorder_header reorder_make_header(const struct reorder_link *link, const void *user_header)
{
    ASSERT(link->is_fetched);
    struct proc_name self = link->reorder->self;
    struct reorder_header header = { link->key ^ self.job, self.rank, link->sent, { 0 } };
    memcpy(header.user_header, user_header, sizeof header.user_header);
    return header;
}

struct reorder_header reorder_make_tail_header(const struct reorder_link *link)
{
    struct reorder_header header = reorder_make_header(link, (char[TRANSPORT_HEADER_SIZE]){ 0 });
    header.rank = ~header.rank;
    return header;
}

static bool is_tail(const struct reorder_header *header)
{
    return header->rank < 0;
}

/* Returns a copy of the payload with the link's tail after it, and adds that to `*length`. */
static const void *join_tail(struct reorder_link *link, const void *payload, size_t *length)
{
    struct reorder *reorder = link->reorder;
    if (*length + link->tail_length > TRANSPORT_MAX_FRAME)
        message_fatal("rank %d sent a frame that is too long",
                      proc_name_of(reorder->user->procs, link->peer).rank);
    if (!reorder->joined)
        reorder->joined = alloc_resize(NULL, 1, TRANSPORT_MAX_FRAME);
    memcpy(reorder->joined, payload, *length);
    memcpy(reorder->joined + *length, link->tail, link->tail_length);
    *length += link->tail_length;
    link->tail_length = 0;
    return reorder->joined;
}

/* How many frames must be delivered before this one. */
static uint32_t frames_before(const struct reorder_link *link, const struct reorder_header *header)
{
    return header->sequence - link->delivered;
}

static void deliver(struct reorder_link *link, const struct reorder_header *header,
                    const void *payload, size_t length)
{
    ASSERT(frames_before(link, header) == 0);
    struct transport_user *user = link->reorder->user;
    link->delivered++;
    if (UNLIKELY(is_tail(header))) {
        memcpy(link->tail, payload, length);
        link->tail_length = length;
        return;
    }
    if (UNLIKELY(link->tail_length))
        payload = join_tail(link, payload, &length);
    user->frame(user, link->peer, header->user_header, payload, length);
}

COLD static void add_to_backlog(struct reorder_link *link, const struct reorder_header *header,
                                const void *payload, size_t length)
{
    struct held_frame *frame = alloc_resize(NULL, 1, sizeof *frame + length);
    frame->header = *header;
    frame->length = length;
    if (length)
        memcpy(frame->payload, payload, length);
    /* Frames arrive nearly in order, so the search starts at the end. */
    struct list_node *before = link->backlog.last;
    while (before && frames_before(link, &frame_at(before)->header) > frames_before(link, header))
        before = before->previous;
    list_insert_after(&link->backlog, before, &frame->node);
}

/* Delivers the backlog up to its first gap. */
static void deliver_backlog(struct reorder_link *link)
{
    LIST_EACH (node, &link->backlog) {
        struct held_frame *frame = frame_at(node);
        if (frames_before(link, &frame->header) != 0)
            break;
        list_remove(&link->backlog, node);
        deliver(link, &frame->header, frame->payload, frame->length);
        free(frame);
    }
}

void *reorder_receive(struct reorder *reorder, const void *raw_header, const void *payload,
                      size_t length)
{
    struct reorder_header header;
    memcpy(&header, raw_header, sizeof header);
    struct reorder_link *link =
        identify_sender(reorder, header.keyed_job, is_tail(&header) ? ~header.rank : header.rank);
    if (!link || length > (is_tail(&header) ? REORDER_MAX_TAIL : TRANSPORT_MAX_FRAME))
        return NULL;
    if (UNLIKELY(frames_before(link, &header) != 0)) {
        add_to_backlog(link, &header, payload, length);
    } else {
        deliver(link, &header, payload, length);
        deliver_backlog(link);
    }
    return link;
}

/* Acks */

struct reorder_ack reorder_make_ack(const struct reorder_link *link)
{
    ASSERT(link->is_fetched);
    struct proc_name self = link->reorder->self;
    return (struct reorder_ack){ link->key ^ self.job, self.rank, link->delivered };
}

void reorder_receive_ack(struct reorder *reorder, const void *raw_ack)
{
    struct reorder_ack ack;
    memcpy(&ack, raw_ack, sizeof ack);
    struct reorder_link *link = identify_sender(reorder, ack.keyed_job, ack.rank);
    /* The count must lie between `acked` and `sent`. One below that is an overtaken ack. */
    if (link && ack.delivered - link->acked <= link->sent - link->acked)
        link->acked = ack.delivered;
}
