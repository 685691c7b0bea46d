/* am_protocol.h - the messages of an active-message window, from am_origin.c to am_server.c.
 *
 * They are ordinary messages on the window's own communicator, told apart by their tags. Each
 * operation starts with an RMA header, which carries up to RMA_MAX_INLINE bytes of data. If the
 * target datatype has gaps, the flattened type comes after that data. A long type follows as a BODY
 * instead, and long data as another.
 *
 *     origin                                 target's server
 *       |                                       |
 *       |-- HEADER (PUT, short data) ---------->|  Copies the data into the window.
 *       |                                       |
 *       |-- HEADER (PUT) ---------------------->|
 *       |-- BODY (long type, if any) ---------->|
 *       |-- BODY (long data) ------------------>|  Receives it straight into the window.
 *       |                                       |
 *       |-- HEADER (GET) ---------------------->|
 *       |<------------------------ REPLY (data)-|  Sends it straight from the window.
 *       |                                       |
 *       |-- HEADER (FLUSH) -------------------->|  All earlier puts have been applied by now.
 *       |<----------------- REPLY (error class)-|
 *       |                                       |
 *       |-- HEADER (PUT, wants_answer) -------->|  Is both a put and a flush.
 *       |<----------------- REPLY (error class)-|
 *       |                                       |
 *       |-- HEADER (LOCK_SHARED or _EXCLUSIVE)->|  Queues the origin until the lock is free,
 *       |<----------------- GRANT (error class)-|  and serves others meanwhile.
 *       |   ... operations ...                  |
 *       |-- HEADER (UNLOCK) ------------------->|  Also acts as a flush.
 *       |<----------------- REPLY (error class)-|
 *
 * Writers get the lock in the order of their requests, and all the waiting readers get it after
 * each writer. A reader that could share the lock at once, but would overtake a writer, may be held
 * back for a time (lock_fairness.h). The server has no timer, so the origin keeps that time:
 *
 *       |-- HEADER (LOCK_SHARED) -------------->|
 *       |<----------------------- GRANT (delay)-|  Queues the origin.
 *       |-- HEADER (OVERTAKE) ----------------->|  Sent after the delay, if no grant has come.
 *       |<----------------- REPLY (error class)-|
 *       |<----------------- GRANT (error class)-|
 *
 * An accumulate travels like a put. A get-accumulate or a compare-and-swap travels like a put, and
 * is answered like a get.
 *
 * Messages do not overtake each other, and a server finishes one operation before it takes the next
 * header. That gives MPI's ordering and atomicity of accumulates. It also means that replies come
 * in the order of their headers, so they need no ids. A grant may come out of turn, which is why it
 * has a tag of its own.
 *
 * Programs tend to make the same number of writes, which are puts and accumulates, before each
 * flush. So the origin counts them, and asks for an answer with the one that was the last before.
 * If it is the last again, the flush sends nothing, and the answer is already on its way. A wrong
 * guess costs one message. Holding the write back until the flush would save as much, but would
 * delay it if no flush came.
 *
 * Most writes get no answer, so the server keeps an origin's error and sends it with the next one.
 * An operation that fetches and fails gets an empty reply. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { RMA_MAX_INLINE = 4096, RMA_MAX_INLINE_TYPE = 1024 };

/* A control message sets only `kind`. The header is kept short, so that it fits in
 * one slot of a shared-memory ring together with a word of data. */
struct rma_header {
    uint64_t kind : 4;                  /* an enum rma_kind */
    uint64_t wants_answer : 1;          /* the operation also acts as a flush */
    uint64_t reduction : 8, basic : 12; /* predefined handles, the same in every process; or 0 */
    uint64_t type_length : 39; /* of the flattened type, or 0 if the target buffer is contiguous */
    uint64_t length;           /* of the origin's data */
    int64_t offset;            /* of the target buffer, in bytes from the window's base */
    int64_t count;             /* of the flattened type if there is one, and otherwise of bytes */
};

/* The answer to a control message, or to an operation that wants one. */
struct rma_answer {
    int64_t error;    /* an error class */
    int64_t delay_ns; /* if it is not 0, a shared lock is not granted yet */
};

/* What is sent with TAG_HEADER. Only the used part of `data` travels. */
struct rma_message {
    struct rma_header header;
    char data[RMA_MAX_INLINE + RMA_MAX_INLINE_TYPE];
};

/* These two return how many bytes of each travel in the header's message. */
static inline size_t rma_inline_length(const struct rma_header *header)
{
    return header->length <= RMA_MAX_INLINE ? header->length : 0;
}

static inline size_t rma_inline_type_length(const struct rma_header *header)
{
    return header->type_length <= RMA_MAX_INLINE_TYPE ? header->type_length : 0;
}
