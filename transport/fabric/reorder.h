/* reorder.h - what the fabrics add to a frame, since their libraries promise neither its order nor
 * that its sender belongs to the job. A rank has one fabric at most. */
#pragma once

#include "common/list.h"
#include "transport/transport.h"

/* It goes before the payload, in the sender's byte order. */
struct reorder_header {
    uint64_t key; /* the receiver's */
    int32_t source;
    uint32_t number;
    unsigned char header[TRANSPORT_HEADER_SIZE];
};

/* Tells a sender how many of its frames have been delivered. It is shorter than any frame. */
struct reorder_ack {
    uint64_t key;
    int32_t source;
    uint32_t delivered;
};

/* The start of each fabric's link. */
struct reorder_link {
    int peer;
    bool is_known; /* its address has been fetched */
    uint64_t key;
    uint32_t sent, delivered; /* counts of frames */
    uint32_t acked;           /* of those sent, by acks */
    struct list early;        /* those that came out of turn, in order */
    bool is_paused;
};

/* Starts the address with this rank's key. Links are of `link_size`. Returns 0 or -errno. */
int reorder_init(struct transport_user *user, size_t link_size, struct transport_address *out,
                 struct cause *cause);
void reorder_free(void);
/* Makes the link, with all zeros after its link, if need be. */
void *reorder_get_link(int peer);
/* Returns NULL if it has not been made. */
void *reorder_find_link(int peer);
/* Fetches what the peer's fabric appended to its address. On failure it reports the peer as lost.
 */
bool reorder_fetch_address(const char *name, struct reorder_link *link,
                           struct transport_address *out);
/* The same part of an address that has been fetched; or NULL if it is shorter than `least`. */
const void *reorder_fabric_address(const struct transport_address *address, size_t least);

/* For the next frame. Count it in `sent` once it has gone. */
struct reorder_header reorder_make_header(const struct reorder_link *link, const void *header);
/* Delivers a frame, with any that it held up; or keeps a copy until its turn; or drops a
 * stranger's.
 * Returns the sender's link, or NULL. */
void *reorder_receive(const void *sequence_header, const void *payload, size_t length);
struct reorder_ack reorder_make_ack(const struct reorder_link *link);
void reorder_receive_ack(const void *ack);
/* While a link is paused its frames are kept. reorder_deliver_backlog delivers them afterwards. */
void reorder_resume(struct reorder_link *link);
bool reorder_deliver_backlog(void);
bool reorder_has_backlog(void);

/* A fresh tag of 48 bits for a bulk transfer to this rank, which is also put in the bulk
 * descriptor. */
uint64_t reorder_issue_tag(struct bulk_descriptor *out);
uint64_t reorder_tag_of(const struct bulk_descriptor *descriptor);
