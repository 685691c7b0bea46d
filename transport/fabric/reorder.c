#include "transport/fabric/reorder.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/token.h"

struct early_frame {
    struct list_node node;
    struct reorder_header sequence_header;
    size_t length;
    char payload[];
};

static struct {
    struct transport_user *user;
    uint64_t key, last_tag;
    size_t link_size;
    struct reorder_link **links; /* by peer; NULL until used */
    bool has_backlog;
} reorder;

int reorder_init(struct transport_user *user, size_t link_size, struct transport_address *out,
                 struct cause *cause)
{
    struct token secret;
    if (token_create(&secret) < 0)
        return cause_from_errno(cause, "getrandom");
    memcpy(&reorder.key, secret.bytes, sizeof reorder.key);
    memcpy(&reorder.last_tag, secret.bytes + sizeof reorder.key, sizeof reorder.last_tag);
    reorder.user = user;
    reorder.link_size = link_size;
    reorder.links = alloc_zeroed((size_t)user->procs->count, sizeof(struct reorder_link *));
    memcpy(out->bytes, &reorder.key, out->length = sizeof reorder.key);
    return 0;
}

void reorder_free(void)
{
    for (int peer = 0; reorder.links && peer < reorder.user->procs->count; peer++) {
        if (reorder.links[peer])
            LIST_EACH (node, &reorder.links[peer]->early)
                free(node);
        free(reorder.links[peer]);
    }
    free(reorder.links);
    memset(&reorder, 0, sizeof reorder);
}

void *reorder_get_link(int peer)
{
    if (UNLIKELY(!reorder.links[peer])) {
        reorder.links[peer] = alloc_zeroed(1, reorder.link_size);
        reorder.links[peer]->peer = peer;
    }
    return reorder.links[peer];
}

void *reorder_find_link(int peer)
{
    return reorder.links[peer];
}

const void *reorder_fabric_address(const struct transport_address *address, size_t least)
{
    return address->length < sizeof reorder.key + least ? NULL
                                                        : address->bytes + sizeof reorder.key;
}

bool reorder_fetch_address(const char *name, struct reorder_link *link,
                           struct transport_address *out)
{
    link->is_known = true;
    if (reorder.user->address_of(reorder.user, name, link->peer, out) < 0 ||
        !reorder_fabric_address(out, 1)) {
        reorder.user->failed(reorder.user, link->peer, "it has no address on this fabric");
        return false;
    }
    memcpy(&link->key, out->bytes, sizeof link->key);
    memmove(out->bytes, out->bytes + sizeof link->key, out->length -= sizeof link->key);
    return true;
}

struct reorder_header reorder_make_header(const struct reorder_link *link, const void *header)
{
    struct reorder_header sequence_header = {
        link->key, reorder.user->procs->self, link->sent, { 0 }
    };
    memcpy(sequence_header.header, header, sizeof sequence_header.header);
    return sequence_header;
}

static uint32_t turn_of(const struct reorder_link *link, const struct list_node *node)
{
    return ((const struct early_frame *)node)->sequence_header.number - link->delivered;
}

COLD static void keep(struct reorder_link *link, const struct reorder_header *sequence_header,
                      const void *payload, size_t length)
{
    struct early_frame *frame = alloc_resize(NULL, 1, sizeof *frame + length);
    frame->sequence_header = *sequence_header;
    frame->length = length;
    if (length)
        memcpy(frame->payload, payload, length);
    struct list_node *before = link->early.last;
    while (before && turn_of(link, before) > turn_of(link, &frame->node))
        before = before->previous;
    list_insert_after(&link->early, before, &frame->node);
}

static void deliver_kept(struct reorder_link *link)
{
    LIST_EACH (node, &link->early) {
        if (link->is_paused || turn_of(link, node) != 0)
            break;
        struct early_frame *frame = (struct early_frame *)node;
        list_remove(&link->early, node);
        link->delivered++;
        reorder.user->frame(reorder.user, link->peer, frame->sequence_header.header, frame->payload,
                            frame->length);
        free(frame);
    }
}

static struct reorder_link *link_from(uint64_t key, int source)
{
    return key == reorder.key && source >= 0 && source < reorder.user->procs->count
               ? reorder_get_link(source)
               : NULL;
}

void *reorder_receive(const void *raw_header, const void *payload, size_t length)
{
    struct reorder_header sequence_header;
    memcpy(&sequence_header, raw_header, sizeof sequence_header);
    struct reorder_link *link = link_from(sequence_header.key, sequence_header.source);
    if (!link || length > TRANSPORT_MAX_FRAME)
        return NULL;
    if (UNLIKELY(sequence_header.number != link->delivered || link->is_paused)) {
        keep(link, &sequence_header, payload, length);
        return link;
    }
    link->delivered++;
    reorder.user->frame(reorder.user, sequence_header.source, sequence_header.header, payload,
                        length);
    deliver_kept(link);
    return link;
}

struct reorder_ack reorder_make_ack(const struct reorder_link *link)
{
    return (struct reorder_ack){ link->key, reorder.user->procs->self, link->delivered };
}

/* Acks may overtake each other too. */
void reorder_receive_ack(const void *raw_ack)
{
    struct reorder_ack ack;
    memcpy(&ack, raw_ack, sizeof ack);
    struct reorder_link *link = link_from(ack.key, ack.source);
    if (link && ack.delivered - link->acked <= link->sent - link->acked)
        link->acked = ack.delivered;
}

void reorder_resume(struct reorder_link *link)
{
    link->is_paused = false;
    reorder.has_backlog |= link->early.first != NULL;
}

bool reorder_has_backlog(void)
{
    return reorder.has_backlog;
}

bool reorder_deliver_backlog(void)
{
    if (!reorder.has_backlog)
        return false;
    reorder.has_backlog = false;
    for (int peer = 0; peer < reorder.user->procs->count; peer++)
        if (reorder.links[peer])
            deliver_kept(reorder.links[peer]);
    return true;
}

uint64_t reorder_issue_tag(struct bulk_descriptor *out)
{
    uint64_t tag = ++reorder.last_tag & ((UINT64_C(1) << 48) - 1);
    memcpy(out->bytes, &tag, out->length = sizeof tag);
    return tag;
}

uint64_t reorder_tag_of(const struct bulk_descriptor *descriptor)
{
    uint64_t tag = 0;
    memcpy(&tag, descriptor->bytes, min_size(descriptor->length, sizeof tag));
    return tag;
}
