/* reorder.h - delivers a fabric's frames in order, and drops those of strangers.
 *
 * libfabric and UCX deliver each message once, but not in the order that transport.h promises, and
 * they accept messages from anyone. So each frame starts with a sequence header. This module makes
 * and reads those headers, and keeps the links. It does no I/O, and it never retransmits.
 *
 * Order. Each link numbers its frames from 0. A frame that is next in sequence is delivered in
 * place. One that is early is copied to the link's backlog, and delivered once the gap is filled.
 *
 *   sender                        receiver
 *   frame 0 ------------------->  delivers 0
 *   frame 1 --------.
 *   frame 2 ---------\--------->  keeps 2 in the backlog
 *                     `-------->  delivers 1, and then 2
 *           <-------------------  ack: 3 frames delivered
 *
 * Split frames. A fabric may send the end of a payload ahead, in a message of its own, to keep the
 * rest under a limit of its provider. The two have consecutive numbers, and are delivered as one.
 *
 * Acks. They serve only for flow control: a fabric may limit `sent - acked`, as ofi.c does. Acks
 * are cumulative, so one that is repeated or has been overtaken is ignored. All counts wrap at
 * 2^32, and are compared by subtraction.
 *
 * Senders. Each process has a random 64-bit key, which it publishes at the start of its address, so
 * only those who can fetch that address know it. A header or an ack proves that its sender knows
 * the receiver's key, and gives the sender's name. To keep the header to 32 bytes, which count
 * against the provider's inject size, the key and the name's job are XORed into one word. The
 * receiver XORs its key out again, and must be left with a job that is in its process table. So a
 * stranger still has 64 bits to guess, and a process must add a job before that job sends to it. */
#pragma once

#include "common/list.h"
#include "common/peer_map.h"
#include "transport/transport.h"

enum { REORDER_MAX_TAIL = 32 }; /* the most that can be sent ahead */

/* What precedes a frame's payload. Like the ack, it is in the sender's byte order. */
struct reorder_header {
    uint64_t keyed_job; /* the receiver's key XOR the sender's job */
    int32_t rank;       /* the sender's rank in that job; its complement marks a tail */
    uint32_t sequence;
    unsigned char user_header[TRANSPORT_HEADER_SIZE];
};

struct reorder_ack {
    uint64_t keyed_job; /* these two name the ack's sender, as in a header */
    int32_t rank;
    uint32_t delivered; /* how many of the other side's frames it has delivered */
};

/* One fabric's state. The fabric embeds it in its own object. */
struct reorder {
    struct transport_user *user;
    struct proc_name self;
    uint64_t key;
    size_t link_size;
    struct peer_map links;
    char *joined; /* room for a split frame's payload, once there has been one */
};

/* The first member of each fabric's link. The fabric finds its own object through `reorder`. */
struct reorder_link {
    struct reorder *reorder;
    int peer;
    bool is_fetched;     /* reorder_fetch_address has succeeded or failed */
    uint64_t key;        /* the peer's, once its address has been fetched */
    uint32_t sent;       /* frames sent to the peer; the fabric counts them */
    uint32_t acked;      /* how many of those the peer has acknowledged */
    uint32_t delivered;  /* frames from the peer that have been given to the user */
    struct list backlog; /* frames from the peer that are waiting, in sequence order */
    size_t tail_length;  /* of the end of the next frame, if that has come ahead */
    char tail[REORDER_MAX_TAIL];
};

/* Makes a key and puts it in `address`, to which the fabric then appends its own part. `link_size`
 * is the size of the fabric's link. Returns 0 or -errno. */
int reorder_init(struct reorder *reorder, struct transport_user *user, size_t link_size,
                 struct transport_address *address, struct cause *cause);
/* Frees the links and their backlogs. It also accepts a struct of all zeros. */
void reorder_free(struct reorder *reorder);
/* Returns the link to a peer. In a new one, the fabric's part is all zeros. */
void *reorder_get_link(struct reorder *reorder, int peer);

/* Returns the fabric's part of a published address, or NULL if it is shorter than `min_length`. */
const void *reorder_fabric_address(const struct transport_address *address, size_t min_length);
/* Fetches the peer's address for the transport of this name, keeps its key, and gives the fabric's
 * part. On failure it reports the peer through the `failed` upcall, and returns false. It also
 * returns false, and reports nothing, while the address is on its way. */
bool reorder_fetch_address(struct reorder_link *link, const char *name,
                           struct transport_address *out);

/* Returns the header for the link's next frame. Increment `sent` once the library has taken it. */
struct reorder_header reorder_make_header(const struct reorder_link *link, const void *user_header);
/* The same, for the end of a payload whose frame is sent next. */
struct reorder_header reorder_make_tail_header(const struct reorder_link *link);
/* Takes a frame off the wire, and delivers it or adds it to the backlog. Its header may be
 * unaligned. Returns the sender's link, or NULL if the frame was dropped. */
void *reorder_receive(struct reorder *reorder, const void *raw_header, const void *payload,
                      size_t length);

/* Returns an ack of all the frames that have been delivered from this link. */
struct reorder_ack reorder_make_ack(const struct reorder_link *link);
/* Takes an ack off the wire, and advances its link's `acked`. The ack may be unaligned. */
void reorder_receive_ack(struct reorder *reorder, const void *raw_ack);
