/* am_protocol.h - the messages of an active-message window, from am_origin.c to am_server.c.
 *
 * They are ordinary messages on the window's own communicator, told apart by their tags. Each
 * operation starts with an RMA header, which carries up to RMA_MAX_INLINE bytes of data. If the
 * target datatype has gaps, the flattened type follows as a BODY. Longer data follows as another.
 *
 *     origin                                 target's server
 *       |                                       |
 *       |-- HEADER (PUT, short data) ---------->|  Copies the data into the window.
 *       |                                       |
 *       |-- HEADER (PUT) ---------------------->|
 *       |-- BODY (flattened type, if any) ----->|
 *       |-- BODY (long data) ------------------>|  Receives it straight into the window.
 *       |                                       |
 *       |-- HEADER (GET) ---------------------->|
 *       |<------------------------ REPLY (data)-|  Sends it straight from the window.
 *       |                                       |
 *       |-- HEADER (FLUSH) -------------------->|  All earlier puts have been applied by now.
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
 * Nothing answers a put, so the server keeps an origin's error and sends it with the next answer to
 * a control message. An operation that fetches and fails gets an empty reply. */
#pragma once

#include <stdint.h>

enum { RMA_MAX_INLINE = 4096 };

/* A control message sets only `kind`. */
struct rma_header {
    uint16_t kind;             /* an enum rma_kind */
    uint16_t reduction, basic; /* predefined handles, which are the same in every process; or 0 */
    uint16_t unused;
    uint64_t length;      /* of the origin's data */
    uint64_t type_length; /* of the flattened type, or 0 if the target buffer is contiguous */
    int64_t offset;       /* of the target buffer, in bytes from the window's base */
    int64_t count;        /* of the flattened type if there is one, and otherwise of bytes */
};

/* The answer to a control message. */
struct rma_answer {
    int64_t error;    /* an error class */
    int64_t delay_ns; /* if it is not 0, a shared lock is not granted yet */
};

/* What is sent with TAG_HEADER. Only the used part of `data` travels. */
struct rma_message {
    struct rma_header header;
    char data[RMA_MAX_INLINE];
};
