/* self.c - a rank's messages to itself. Frames are delivered inside `send`. */
#include <string.h>

#include "transport/transport.h"

static const struct transport_user *user;

static bool self_reaches(const struct transport_user *asker, int peer)
{
    return peer == asker->rank;
}

static int self_open(const struct transport_user *opener, struct transport_address *out,
                     struct cause *cause)
{
    user = opener;
    out->length = 0;
    return 0;
}

static void self_close(void)
{
    user = NULL;
}

static void *self_connect(int peer)
{
    return NULL;
}

static int self_send(void *link, const void *header, const void *payload, size_t length)
{
    user->frame(user->rank, header, payload, length);
    return 0;
}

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

const struct transport self_transport = {
    .name = "self",
    .max_frame = TRANSPORT_MAX_FRAME,
    .eager_limit = TRANSPORT_MAX_FRAME,
    .shares_gpus = true,
    .reaches = self_reaches,
    .open = self_open,
    .close = self_close,
    .connect = self_connect,
    .send = self_send,
    .offer = self_offer,
    .accept = self_accept,
};
