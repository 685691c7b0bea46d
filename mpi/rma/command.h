/* command.h - what an origin asks of a target's server, and the asking.
 * A command is followed by its datatype's sketch, if it has one, and then by data that is too long
 * to go inside it. A server takes commands one at a time, so it replies in order. */
#pragma once

#include "mpi/datatype/op.h"
#include "mpi/engine/request.h"
#include "mpi/rma/window.h"

enum command_kind {
    COMMAND_PUT,
    COMMAND_GET,
    COMMAND_ACCUMULATE,
    COMMAND_FETCH, /* and accumulate */
    COMMAND_SWAP,  /* its data is the new value, and then the one to compare with */
    COMMAND_FLUSH, /* this and the rest have no data, and are answered with an error class */
    COMMAND_UNLOCK,
    COMMAND_LOCK_SHARED,
    COMMAND_LOCK_EXCLUSIVE,
};

enum { COMMAND_MOST_INSIDE = 4096, COMMAND_WIDEST_SWAP = 16 };

struct command {
    uint16_t kind, op, basic; /* the last two are predefined handles */
    uint16_t unused;
    uint64_t length; /* of the origin's data */
    uint64_t sketch_length;
    int64_t offset;
    int64_t count; /* of the sketched type, or else of bytes */
};

struct whole_command {
    struct command head;
    char data[COMMAND_MOST_INSIDE];
};

/* One access, checked. The target's base is an offset in its window. */
struct access {
    enum command_kind kind;
    struct data origin, result, target; /* those that it has no use for are empty */
    const struct op *op;
    struct datatype *basic;
};

/* Does it, now that the target's base is an address. */
void access_apply(const struct access *access);

/* `out` may be NULL. Either way, the target's `in_flight` counts it until it is locally complete.
 */
int command_access(struct win *win, int rank, const struct access *access, struct request **out);
void command_control(struct win *win, int rank, enum command_kind kind);
