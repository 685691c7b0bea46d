/* transport.h - moves bytes between ranks, knowing nothing of MPI.
 *
 * A transport carries frames: a fixed header and a payload. They reach one upcall reliably and,
 * from each peer, in the order sent. It may also have a bulk path for contiguous data.
 * Nothing here blocks once `start` has returned. The caller serialises all calls, and upcalls
 * never call back into a transport, except that `frame` may call `connect` and `accept`. */
#pragma once

#include <stdbool.h>

#include "common/message.h"

enum { TRANSPORT_HEADER_SIZE = 16, TRANSPORT_MAX_FRAME = 65536 };

/* What `arm` returns if the transport can only be polled. */
enum { TRANSPORT_NO_DESCRIPTOR = INT32_MAX };

/* What a peer needs in order to connect. Only the transport that made it can read it. */
struct transport_address {
    size_t length;
    unsigned char bytes[4096];
};

/* What one end of a bulk transfer tells the other, in the layer above's own frames. */
struct bulk_descriptor {
    uint8_t length;
    unsigned char bytes[103];
};

/* One end of a bulk transfer. It stays in place until the transfer is over. */
struct bulk_transfer {
    void *data;
    size_t length;
    struct gpu *gpu;    /* NULL for the host's memory */
    struct cached *pin; /* the transport's */
};

enum bulk_result {
    BULK_DECLINED, /* frames must carry the data */
    BULK_PULLED,   /* the data has arrived; the sender only needs to be told */
    BULK_POSTED,   /* the sender must push; transfer_done follows */
};

/* What the layer above gives to a transport. */
struct transport_user {
    int rank, size;
    const int *host_of;
    bool fabric_is_forced;   /* the user asked for it, so it need not have special hardware */
    bool fabric_serves_host; /* for want of shared memory */
    /* Fetches the address that `peer` got from opening the named transport. 0 or -errno. */
    int (*address_of)(const char *name, int peer, struct transport_address *out);
    /* The header and payload are valid only during the call, and may be unaligned. Returns
     * whether receives are waiting, so that the next frame too is worth delivering at once. */
    bool (*frame)(int peer, const void *header, const void *payload, size_t length);
    void (*transfer_done)(struct bulk_transfer *transfer);
    /* Nothing more will pass to or from this peer. */
    void (*failed)(int peer, const char *why);
};

struct transport {
    const char *name;
    /* The words that select it in the settings of these names; NULL where any value will do */
    const char *pml, *mtl, *btl;
    size_t max_frame;   /* the longest payload */
    size_t eager_limit; /* beyond this a round trip costs less than an extra copy */
    bool shares_gpus;   /* with its peers, which are on this host */

    bool (*reaches)(const struct transport_user *user, int peer); /* NULL if it reaches any */
    /* `open` and `start` return 0 or -errno. `start`, optional, runs once all have opened. */
    int (*open)(const struct transport_user *user, struct transport_address *out,
                struct cause *cause);
    int (*start)(struct cause *cause);
    /* Call these only when no peer needs anything more from this rank. `drain`, optional, returns
     * true once it has let go of its peers, all of which must make progress until then. */
    bool (*drain)(void);
    void (*close)(void);

    /* Returns the link to a peer, on first use. Trouble is reported through `failed`. If the
     * link was never made, calling this again tries, or fails, again. */
    void *(*connect)(int peer);
    /* Returns 0 once the frame will arrive with no more help from this process; or, for a short
     * one, once libfabric has it. -EAGAIN means busy: a part may have gone, so the next send or
     * push on this link must be the same again. So does -EINPROGRESS, but the payload has been
     * copied. */
    int (*send)(void *link, const void *header, const void *payload, size_t length);
    /* Optional. As `send`, but deep in a burst the frame may linger in the kernel, to share a
     * packet with the next. It then goes at the next `send` or `flush`, or else on a timer. */
    int (*send_in_burst)(void *link, const void *header, const void *payload, size_t length);
    void (*flush)(void);
    /* Delivers some of what has arrived. Returns false if there was nothing to do. Optional. */
    bool (*progress)(void);
    /* Returns a descriptor that will be readable when progress, or a busy send, is worth trying
     * again, or -EAGAIN if that is so already. It lowers `*milliseconds` if that is not to be
     * relied on for longer. Needed by a transport that has `progress`. */
    int (*arm)(int *milliseconds);

    /* Only a fabric has these. Returns the name of a device that is worth its library, or NULL. */
    const char *(*find_device)(void);
    /* Whether a peer with this address can be reached. The peer comes to the same answer. */
    bool (*agrees)(const struct transport_address *peer);
    /* What it runs on, once it is open. */
    const char *(*describe)(void);

    /* The bulk path, which is optional. The sender offers, the receiver accepts, and the sender
     * pushes if asked to. Either end may decline, and frames then carry the data. */
    bool pushes_late; /* a push may be done only after its receiver has the data */
    /* Declines by leaving the ticket empty. */
    void (*offer)(void *link, const struct bulk_transfer *from, struct bulk_descriptor *out);
    enum bulk_result (*accept)(void *link, const struct bulk_descriptor *offer,
                               struct bulk_transfer *into, struct bulk_descriptor *out);
    /* Returns 0 or -EAGAIN, as `send` does. transfer_done follows, perhaps before it returns. */
    int (*push)(void *link, const struct bulk_descriptor *accepted, struct bulk_transfer *from);

    /* Optional, for a bulk path that may take a GPU's memory. Each end of such a transfer must be
     * pinned first, which may be refused, and unpinned after. */
    bool (*takes_gpu_memory)(void);
    bool (*pin)(struct bulk_transfer *transfer);
    void (*unpin)(struct bulk_transfer *transfer);
};

extern const struct transport self_transport, shm_transport, ofi_transport, ucx_transport,
    tcp_transport;
