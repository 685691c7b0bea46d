/* post.h - lets a collective's data go by a post on a rank's board, in place of messages.
 *
 * A call has one key on each board, which says where its post will be. So a reader polls one cache
 * line, and a short post moves just that line. No line ever has two writers.
 *
 * The writer alone decides, and sends messages if the place is taken or the call has failed. So a
 * reader starts an ordinary receive and also watches the board, and whichever comes first completes
 * that receive. Waiting, cancelling and all checks thus work as for any message. A post must not be
 * followed by a message that such a receive could match, except to report a mismatch.
 *
 * A post stays until its readers are done. Either it is held, until the writer knows that by other
 * means. Or it is counted: each reader adds one to a count on its own board, and the writer sums
 * those only when it needs a place again. Ranks here are places in the stage's team. */
#pragma once

#include "mpi/coll/coll.h"
#include "transport/shm/board.h"

/* A receive that a post may complete. */
struct post_watch {
    struct p2p_request *receive;
    struct board *board;
    uint64_t key;
    unsigned part;
    _Atomic uint32_t *acknowledged; /* NULL unless the post is counted */
    bool was_posted;                /* the data came by the post, and not by a message */
};

/* Returns TRAIT_BOARDS if the team has that, or else 0. */
unsigned post_traits(struct comm *comm, const struct team *team);
/* Posts the data, and returns where that is, or NULL if messages must be sent instead. With no
 * `readers` the post is held. Data beyond BOARD_PAYLOAD must be held, and passes through the area
 * in parts, of which this copies the first. */
char *post_write(struct coll *c, const struct data *data, size_t part_size, int readers);
/* Publishes a later part, which the caller has put in the area. */
void post_write_part(struct coll *c, unsigned part);
/* Ends a held post. After a mismatch it may yet be read, so a short one then keeps its place. */
void post_release(struct coll *c);
/* Call it after reading a part. It is false if the writer has given up, and may have moved on. */
bool post_is_intact(const struct post_watch *watch);
/* A post wakes nobody, so call this after writing or reading one that the rank may wait for. */
void post_wake(const struct coll *c, int rank);
/* Lets a part of the writer's post complete the receive that was started last. A post in parts
 * gives the receive only its length. A round's watches must be consecutive, and end with it.
 * `counts` says whether a short post would be a counted one. */
void post_watch(struct coll *c, struct post_watch *watch, int writer, unsigned part, bool counts);
void post_end_watches(struct coll *c);
/* These are for a long wait. The first shows the call on this rank's board, and wakes the ranks
 * that it awaits, so that they look. The second gives what a member shows or has posted, if
 * anything. */
void post_show_call(const struct coll *c);
bool post_peek(const struct coll *c, const struct member *member, uint32_t *signature);
