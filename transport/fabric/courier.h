/* courier.h - what the fabrics add to a frame, since their libraries promise neither its order nor
 * that its sender belongs to the job. A rank has one fabric at most. */
#pragma once

#include "common/list.h"
#include "transport/transport.h"

/* It goes before the payload, in the sender's byte order. */
struct docket {
    uint64_t key; /* the receiver's */
    int32_t source;
    uint32_t number;
    unsigned char header[TRANSPORT_HEADER_SIZE];
};

/* Tells a sender how many of its frames have been delivered. It is shorter than any frame. */
struct receipt {
    uint64_t key;
    int32_t source;
    uint32_t delivered;
};

/* The start of each fabric's link. */
struct route {
    int peer;
    bool is_known; /* its address has been fetched */
    uint64_t key;
    uint32_t sent, delivered; /* counts of frames */
    uint32_t confirmed;       /* of those sent, by receipts */
    struct list early;        /* those that came out of turn, in order */
    bool is_paused;
};

/* Starts the address with this rank's key. Links are of `link_size`. Returns 0 or -errno. */
int courier_open(struct transport_user *user, size_t link_size, struct transport_address *out,
                 struct cause *cause);
void courier_close(void);
/* Makes the link, with all zeros after its route, if need be. */
void *courier_link(int peer);
/* Returns NULL if it has not been made. */
void *courier_find_link(int peer);
/* Fetches what the peer's fabric appended to its address. On failure it reports the peer as lost.
 */
bool courier_look_up(const char *name, struct route *route, struct transport_address *out);
/* The same part of an address that has been fetched; or NULL if it is shorter than `least`. */
const void *courier_rest_of(const struct transport_address *address, size_t least);

/* For the next frame. Count it in `sent` once it has gone. */
struct docket courier_docket(const struct route *route, const void *header);
/* Delivers a frame, with any that it held up; or keeps a copy until its turn; or drops a
 * stranger's.
 * Returns the sender's link, or NULL. */
void *courier_receive(const void *docket, const void *payload, size_t length);
struct receipt courier_receipt(const struct route *route);
void courier_take_receipt(const void *receipt);
/* While a route is paused its frames are kept. courier_catch_up delivers them afterwards. */
void courier_resume(struct route *route);
bool courier_catch_up(void);
bool courier_is_behind(void);

/* A fresh tag of 48 bits for a bulk transfer to this rank, which is also put in the ticket. */
uint64_t courier_issue_tag(struct bulk_descriptor *out);
uint64_t courier_tag_of(const struct bulk_descriptor *descriptor);
