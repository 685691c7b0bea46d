/* self.c - a process's frames to itself, which are delivered inside `send`.
 * It has one link, so the transport serves as that too. */
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "transport/transport.h"

struct self {
    struct transport transport;
    struct transport_user *user;
};

static bool self_reaches(const struct proc_table *procs, int peer)
{
    return peer == procs->self;
}

static int self_create(struct transport_user *user, struct transport **out,
                       struct transport_address *address, struct cause *cause)
{
    struct self *self = alloc_zeroed(1, sizeof *self);
    *self = (struct self){ { &self_transport }, user };
    *out = &self->transport;
    address->length = 0;
    return 0;
}

static void self_destroy(struct transport *transport)
{
    free(transport);
}

static void *self_connect(struct transport *transport, int peer)
{
    return transport;
}

static int self_send(void *link, const void *header, const void *payload, size_t length)
{
    struct transport_user *user = ((struct self *)link)->user;
    user->frame(user, user->procs->self, header, payload, length);
    return 0;
}

/* The offer is just the buffer's address, so that the receiver can copy from it. */
static void self_offer(void *link, const struct bulk_transfer *from, struct bulk_descriptor *out)
{
    out->length = sizeof from->data;
    memcpy(out->bytes, &from->data, sizeof from->data);
}

static enum bulk_result self_accept(void *link, const struct bulk_descriptor *offer,
                                    struct bulk_transfer *into, struct bulk_descriptor *out)
{
    const void *source;
    memcpy(&source, offer->bytes, sizeof source);
    memmove(into->data, source, into->length);
    return BULK_PULLED;
}

const struct transport_ops self_transport = {
    .name = "self",
    .is_local = true,
    .reaches = self_reaches,
    .create = self_create,
    .destroy = self_destroy,
    .frames = { .max_payload = TRANSPORT_MAX_FRAME,
                .eager_limit = TRANSPORT_MAX_FRAME,
                .connect = self_connect,
                .send = self_send },
    .bulk = { .offer = self_offer, .accept = self_accept },
};
