/* publish.h - lets a collective's data go by an entry in a rank's outbox, in place of messages.
 *
 * A call has one key in each outbox, which says where its entry will be. So a reader polls one
 * cache line, and a short entry moves just that line. No line ever has two writers.
 *
 * The writer alone decides, and sends messages if the place is taken or the call has failed. So a
 * reader starts an ordinary receive and also watches the outbox, and whichever comes first
 * completes that receive. Waiting, cancelling and all checks thus work as for any message. An entry
 * must not be followed by a message that such a receive could match, except to report a mismatch.
 *
 * An entry stays until its readers are done. Either it is held, until the writer knows that by
 * other means. Or it is counted: each reader adds one to a count in its own outbox, and the writer
 * sums those only when it needs a place again. Ranks here are places in the stage's team. */
#pragma once

#include "mpi/coll/coll.h"
#include "transport/shm/outbox.h"

/* A receive that an entry may complete. */
struct publish_watch {
    struct p2p_request *receive;
    struct outbox *outbox;
    uint64_t key;
    unsigned part;
    _Atomic uint32_t *acknowledged; /* NULL unless the entry is counted */
    bool was_published;             /* the data came by the entry, and not by a message */
};

/* Returns TRAIT_OUTBOXES if the team has that, or else 0. */
unsigned publish_traits(struct comm *comm, const struct team *team);
/* Publishes the data, and returns where that is, or NULL if messages must be sent instead. With no
 * `readers` the entry is held. Data beyond OUTBOX_PAYLOAD must be held, and passes through the area
 * in parts, of which this copies the first. */
char *publish_data(struct coll *c, const struct data *data, size_t part_size, int readers);
/* Publishes a later part, which the caller has put in the area. */
void publish_part(struct coll *c, unsigned part);
/* Ends a held entry. After a mismatch it may yet be read, so a short one then keeps its place. */
void publish_release(struct coll *c);
/* Call it after reading a part. It is false if the writer has given up, and may have moved on. */
bool publish_is_intact(const struct publish_watch *watch);
/* An entry wakes nobody, so call this after writing or reading one that the rank may wait for. */
void publish_wake(const struct coll *c, int rank);
/* Lets a part of the writer's entry complete the receive that was started last. An entry in parts
 * gives the receive only its length. A round's watches must be consecutive, and end with it.
 * `counts` says whether a short entry would be a counted one. */
void publish_watch(struct coll *c, struct publish_watch *watch, int writer, unsigned part,
                   bool counts);
void publish_end_watches(struct coll *c);
/* These are for a long wait. The first shows the call in this rank's outbox, and wakes the ranks
 * that it awaits, so that they look. The second gives what a member shows or has published, if
 * anything. */
void publish_show_call(const struct coll *c);
bool publish_peek(const struct coll *c, const struct member *member, uint32_t *signature);
