#include "transport/fabric/courier.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/token.h"

struct early_frame {
    struct list_node node;
    struct docket docket;
    size_t length;
    char payload[];
};

static struct {
    struct transport_user *user;
    uint64_t key, last_tag;
    size_t link_size;
    struct route **routes; /* by peer; NULL until used */
    bool is_behind;
} courier;

int courier_open(struct transport_user *user, size_t link_size, struct transport_address *out,
                 struct cause *cause)
{
    struct token secret;
    if (token_create(&secret) < 0)
        return cause_from_errno(cause, "getrandom");
    memcpy(&courier.key, secret.bytes, sizeof courier.key);
    memcpy(&courier.last_tag, secret.bytes + sizeof courier.key, sizeof courier.last_tag);
    courier.user = user;
    courier.link_size = link_size;
    courier.routes = alloc_zeroed((size_t)user->procs->count, sizeof(struct route *));
    memcpy(out->bytes, &courier.key, out->length = sizeof courier.key);
    return 0;
}

void courier_close(void)
{
    for (int peer = 0; courier.routes && peer < courier.user->procs->count; peer++) {
        if (courier.routes[peer])
            LIST_EACH (node, &courier.routes[peer]->early)
                free(node);
        free(courier.routes[peer]);
    }
    free(courier.routes);
    memset(&courier, 0, sizeof courier);
}

void *courier_link(int peer)
{
    if (UNLIKELY(!courier.routes[peer])) {
        courier.routes[peer] = alloc_zeroed(1, courier.link_size);
        courier.routes[peer]->peer = peer;
    }
    return courier.routes[peer];
}

void *courier_find_link(int peer)
{
    return courier.routes[peer];
}

const void *courier_rest_of(const struct transport_address *address, size_t least)
{
    return address->length < sizeof courier.key + least ? NULL
                                                        : address->bytes + sizeof courier.key;
}

bool courier_look_up(const char *name, struct route *route, struct transport_address *out)
{
    route->is_known = true;
    if (courier.user->address_of(courier.user, name, route->peer, out) < 0 ||
        !courier_rest_of(out, 1)) {
        courier.user->failed(courier.user, route->peer, "it has no address on this fabric");
        return false;
    }
    memcpy(&route->key, out->bytes, sizeof route->key);
    memmove(out->bytes, out->bytes + sizeof route->key, out->length -= sizeof route->key);
    return true;
}

struct docket courier_docket(const struct route *route, const void *header)
{
    struct docket docket = { route->key, courier.user->procs->self, route->sent, { 0 } };
    memcpy(docket.header, header, sizeof docket.header);
    return docket;
}

static uint32_t turn_of(const struct route *route, const struct list_node *node)
{
    return ((const struct early_frame *)node)->docket.number - route->delivered;
}

COLD static void keep(struct route *route, const struct docket *docket, const void *payload,
                      size_t length)
{
    struct early_frame *frame = alloc_resize(NULL, 1, sizeof *frame + length);
    frame->docket = *docket;
    frame->length = length;
    if (length)
        memcpy(frame->payload, payload, length);
    struct list_node *before = route->early.last;
    while (before && turn_of(route, before) > turn_of(route, &frame->node))
        before = before->previous;
    list_insert_after(&route->early, before, &frame->node);
}

static void deliver_kept(struct route *route)
{
    LIST_EACH (node, &route->early) {
        if (route->is_paused || turn_of(route, node) != 0)
            break;
        struct early_frame *frame = (struct early_frame *)node;
        list_remove(&route->early, node);
        route->delivered++;
        courier.user->frame(courier.user, route->peer, frame->docket.header, frame->payload,
                            frame->length);
        free(frame);
    }
}

static struct route *route_from(uint64_t key, int source)
{
    return key == courier.key && source >= 0 && source < courier.user->procs->count
               ? courier_link(source)
               : NULL;
}

void *courier_receive(const void *raw_docket, const void *payload, size_t length)
{
    struct docket docket;
    memcpy(&docket, raw_docket, sizeof docket);
    struct route *route = route_from(docket.key, docket.source);
    if (!route || length > TRANSPORT_MAX_FRAME)
        return NULL;
    if (UNLIKELY(docket.number != route->delivered || route->is_paused)) {
        keep(route, &docket, payload, length);
        return route;
    }
    route->delivered++;
    courier.user->frame(courier.user, docket.source, docket.header, payload, length);
    deliver_kept(route);
    return route;
}

struct receipt courier_receipt(const struct route *route)
{
    return (struct receipt){ route->key, courier.user->procs->self, route->delivered };
}

/* Receipts may overtake each other too. */
void courier_take_receipt(const void *raw_receipt)
{
    struct receipt receipt;
    memcpy(&receipt, raw_receipt, sizeof receipt);
    struct route *route = route_from(receipt.key, receipt.source);
    if (route && receipt.delivered - route->confirmed <= route->sent - route->confirmed)
        route->confirmed = receipt.delivered;
}

void courier_resume(struct route *route)
{
    route->is_paused = false;
    courier.is_behind |= route->early.first != NULL;
}

bool courier_is_behind(void)
{
    return courier.is_behind;
}

bool courier_catch_up(void)
{
    if (!courier.is_behind)
        return false;
    courier.is_behind = false;
    for (int peer = 0; peer < courier.user->procs->count; peer++)
        if (courier.routes[peer])
            deliver_kept(courier.routes[peer]);
    return true;
}

uint64_t courier_issue_tag(struct bulk_descriptor *out)
{
    uint64_t tag = ++courier.last_tag & ((UINT64_C(1) << 48) - 1);
    memcpy(out->bytes, &tag, out->length = sizeof tag);
    return tag;
}

uint64_t courier_tag_of(const struct bulk_descriptor *descriptor)
{
    uint64_t tag = 0;
    memcpy(&tag, descriptor->bytes, min_size(descriptor->length, sizeof tag));
    return tag;
}
