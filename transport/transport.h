/* transport.h - the interface to whatever moves bytes between processes. It knows nothing of MPI.
 *
 * A transport carries frames, each a fixed header and a payload. They reach one upcall reliably,
 * and those from one peer arrive in the order in which they were sent. A transport may also have a
 * bulk path, which moves contiguous data without frames and promises no order relative to them.
 *
 * A bulk transfer is the data phase of the user's rendezvous protocol:
 *
 *   sender                                  receiver
 *   offer  --- descriptor, in the RTS --->  accept
 *   push   <-- descriptor, in the CTS ----  (if that returned BULK_POSTED)
 *          =========== the data =========>
 *   transfer_done                           transfer_done
 *
 * Nothing here blocks once `start` has returned. The caller serialises all calls. An upcall never
 * calls back into a transport, except that `frame` may call `connect` and `accept`.
 *
 * Peers are indices into the user's process table, and differ from one process to the next. So a
 * transport never sends one; it identifies a process by its name (see common/proc_table.h). */
#pragma once

#include <stdbool.h>

#include "common/message.h"
#include "common/proc_table.h"

enum { TRANSPORT_HEADER_SIZE = 16, TRANSPORT_MAX_FRAME = 65536 };

/* A burst that goes on lets its held frames go this often. */
enum { TRANSPORT_HOLD_NS = 900000 };

/* What `arm` returns if the transport can only be polled. */
enum { TRANSPORT_NO_DESCRIPTOR = INT32_MAX };

/* What a peer needs in order to connect. Only the same kind of transport can read it. */
struct transport_address {
    size_t length;
    unsigned char bytes[4096];
};

/* What one end of a bulk transfer tells the other. The user carries it in its own frames, which
 * are the RTS and the CTS of a rendezvous. */
struct bulk_descriptor {
    uint8_t length;
    unsigned char bytes[103];
};

/* One end of a bulk transfer. It stays in place until the transfer is over. */
struct bulk_transfer {
    void *data;
    size_t length;
    struct gpu *gpu;             /* NULL for the host's memory */
    struct reg_cache_entry *pin; /* the transport's own record of a pinned GPU buffer */
};

enum bulk_result {
    BULK_DECLINED, /* the user must move the data, in frames or from one GPU to another */
    BULK_PULLED,   /* the data has arrived, or there is none; the sender only needs to be told */
    BULK_POSTED,   /* the sender must push; transfer_done follows */
};

/* The layer above, as a transport sees it. It stays in place until the transport is destroyed,
 * so the layer can embed it in its own object and find that again in an upcall. */
struct transport_user {
    const struct proc_table *procs;
    bool fabric_is_forced;   /* the settings ask for a fabric, so it may lack special hardware */
    bool fabric_serves_host; /* shared memory is off, so a fabric must reach local peers too */
    /* It needs nothing more from any peer. So a failed link need not be reported, unless something
     * that this process sent may have been lost. */
    bool is_finishing;
    /* Another thread is polling while the program computes. An outage holds nothing up meanwhile,
     * so this time should not count towards giving up on a peer. */
    bool program_is_away;
    struct outboxes *outboxes; /* the host's (shm/outbox.h); a transport that has them sets this */
    /* Set while the user waits for entries in the outboxes. It looks at some of those, or at all
     * before a sleep, and returns false if none has come. */
    bool (*poll_outboxes)(struct transport_user *user, bool all);
    /* Fetches the address that the peer's transport of this name has. Returns 0 or -errno. -EAGAIN
     * means that it is on its way, and that the user will call `connect` again once it is here. */
    int (*address_of)(struct transport_user *user, const char *name, int peer,
                      struct transport_address *out);
    /* Delivers a frame. The header and payload are valid only during the call, and may be
     * unaligned. Returns true if receives are still posted, in which case the next frame is worth
     * delivering at once. */
    bool (*frame)(struct transport_user *user, int peer, const void *header, const void *payload,
                  size_t length);
    /* This end of a bulk transfer is over, so its buffer is the user's again. */
    void (*transfer_done)(struct transport_user *user, struct bulk_transfer *transfer);
    /* Only for `send_in_burst`. The transport has let all its held frames go, and may hold new ones
     * for the next TRANSPORT_HOLD_NS. Unless it then calls this again, the user must `flush`. */
    void (*holding)(struct transport_user *user);
    /* Nothing more will pass to or from this peer. If the peer is this process, the transport
     * itself has failed. */
    void (*failed)(struct transport_user *user, int peer, const char *why);
};

/* Each transport's own object starts with this. */
struct transport {
    const struct transport_ops *ops;
};

/* Sending frames. A link is the transport's state for one peer. It lasts until `forget` or
 * `destroy`. */
struct transport_frame_ops {
    /* `send` takes a payload up to the greater of these two. Neither exceeds TRANSPORT_MAX_FRAME.
     */
    size_t max_payload; /* the best length for the fragments of a long message */
    size_t eager_limit; /* beyond this length, a round trip costs less than an extra copy */
    /* Returns the link to a peer, and starts to connect it. A failure is reported through `failed`.
     * If the link was never established, another call tries again or reports the failure again. */
    void *(*connect)(struct transport *transport, int peer);
    /* Returns 0 once the frame will arrive with no more help from this process. A transport that
     * has `has_unsent` may still need polling, for as long as that returns true.
     *
     * -EAGAIN means that the link is busy. A part of the frame may have gone, so the next send or
     * push on this link must be the same frame again. */
    int (*send)(void *link, const void *header, const void *payload, size_t length);
    /* Optional. As `send`, but deep in a burst the frame may be held, to share a packet with the
     * next. It then leaves at the next `send` or `flush`, or at a `poll` if the link was busy. */
    int (*send_in_burst)(void *link, const void *header, const void *payload, size_t length);
    void (*flush)(struct transport *transport);
};

/* Receiving, and waiting. A transport that delivers inside `send` has neither. */
struct transport_progress_ops {
    /* Delivers some of what has arrived. Returns false if there was nothing to do. */
    bool (*poll)(struct transport *transport);
    /* Prepares for sleep. Returns a descriptor that becomes readable when `poll`, or a send that
     * was busy, is worth trying again; or -EAGAIN if that is so already. It lowers `*milliseconds`
     * if the descriptor cannot be relied on for so long. */
    int (*arm)(struct transport *transport, int *milliseconds);
    /* Optional. Whether frames that `send` has taken may be waiting for this process to poll. */
    bool (*has_unsent)(const struct transport *transport);
};

/* The bulk path, which is optional. The sender offers, the receiver accepts, and the sender pushes
 * if it is asked to. Either end may decline, and frames then carry the data. */
struct transport_bulk_ops {
    bool
        completes_late; /* the sender may hear transfer_done only after the receiver has the data */
    /* Describes the sender's buffer. It declines by leaving `out` empty. */
    void (*offer)(void *link, const struct bulk_transfer *from, struct bulk_descriptor *out);
    /* Takes an offer into the receiver's buffer. For BULK_POSTED, `out` goes back to the sender. */
    enum bulk_result (*accept)(void *link, const struct bulk_descriptor *offer,
                               struct bulk_transfer *into, struct bulk_descriptor *out);
    /* Starts to send the data. Returns 0, or -EAGAIN if the link is busy. After 0, transfer_done
     * follows, perhaps before this returns. */
    int (*push)(void *link, const struct bulk_descriptor *accepted, struct bulk_transfer *from);
};

/* Another way to take an offer, which is optional, and comes in place of `accept` and `push`. The
 * receiver copies the data by itself. That is slower than frames, but needs no help from a sender
 * that has gone on to other work. */
struct transport_pull_ops {
    /* Whether the sender has polled since its last offer, and is not asleep. It is only a hint. */
    bool (*sender_is_polling)(void *link);
    /* Copies a range of the offered data. Returns false if frames must carry the data after all. */
    bool (*copy)(void *link, const struct bulk_descriptor *offer, size_t offset, void *into,
                 size_t length);
};

/* GPU memory on the bulk path, which is optional. Each end of such a transfer must be pinned first,
 * which may be refused, and unpinned afterwards. */
struct transport_gpu_ops {
    bool (*takes_memory)(const struct transport *transport);
    bool (*pin)(struct transport *transport, struct bulk_transfer *transfer);
    void (*unpin)(struct transport *transport, struct bulk_transfer *transfer);
};

/* What only a fabric has, which is to say libfabric and UCX. */
struct transport_fabric_ops {
    /* Returns the name of a device for which the fabric's library is worth loading, or NULL. */
    const char *(*find_device)(void);
    /* Whether a peer with this address can be reached. The peer comes to the same answer. */
    bool (*agrees)(const struct transport *transport, const struct transport_address *peer);
    /* The provider and the device in use, for messages. */
    const char *(*describe)(const struct transport *transport);
};

struct transport_ops {
    const char *name;
    /* What a user calls it in each of the settings pml, mtl and btl. NULL means that the setting
     * has no say over this transport. */
    const char *pml, *mtl, *btl;
    bool is_local; /* its peers are on this host, so they can map each other's GPU memory */

    /* Whether it can serve this peer. The function is NULL if the answer is always yes. */
    bool (*reaches)(const struct proc_table *procs, int peer);
    /* Makes the transport, and gives the address for the user to publish. Returns 0 or -errno. */
    int (*create)(struct transport_user *user, struct transport **out,
                  struct transport_address *address, struct cause *cause);
    /* Optional. Runs once every process's address can be fetched. Returns 0 or -errno. */
    int (*start)(struct transport *transport, struct cause *cause);
    /* Only for a transport that serves foreign peers. Closes the link to one, if there is any, and
     * frees its state, so that the peer may be connected afresh or stand for another process. */
    void (*forget)(struct transport *transport, int peer);
    /* Optional. If a link is still connecting, and its attempts have met with more than silence, it
     * says with what, and returns true. */
    bool (*explain)(struct transport *transport, int peer, struct cause *cause);
    /* Call these two only when no peer needs anything more from this process. `drain` is optional.
     * It returns true once all links are closed, and the peers must make progress until then. */
    bool (*drain)(struct transport *transport);
    void (*destroy)(struct transport *transport);

    /* Only for a transport that has outboxes. The second makes the peer poll, if it is asleep. */
    uint32_t (*outbox_index)(void *link);
    void (*wake)(void *link);

    struct transport_frame_ops frames;
    struct transport_progress_ops progress;
    struct transport_bulk_ops bulk;
    struct transport_pull_ops pull;
    struct transport_gpu_ops gpu;
    struct transport_fabric_ops fabric;
};

extern const struct transport_ops self_transport, shm_transport, shm_channel_transport,
    ofi_transport, ucx_transport, tcp_transport;
