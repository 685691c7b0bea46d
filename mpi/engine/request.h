/* request.h - an operation in flight, of any kind. Each kind's struct starts with this one.
 * A request may be a part of another. Once all its parts are done, the whole is advanced: not at
 * once, since parts complete inside transports' upcalls, but by the next poll. */
#pragma once

#include "mpi/core/object.h"

struct request;

/* Only `destroy` is required. Those that return a value return an error class. */
struct request_kind {
    int (*start)(struct request *request);                       /* a persistent one */
    void (*advance)(struct request *request);                    /* by default, completes it */
    int (*outcome)(struct request *request, MPI_Status *status); /* by default, an empty status */
    int (*cancel)(struct request *request);
    int (*destroy)(struct request *request);
};

struct request {
    /* Each start sets these */
    bool done;
    bool abandoned; /* nobody waits for it, so it is destroyed when done */
    bool cancelled;
    struct request *parent;

    bool persistent, inactive;
    bool must_finish;    /* MPI_Finalize waits for it, even if it is abandoned */
    bool runs_callbacks; /* so the helper thread must not advance it */
    int children;
    const struct request_kind *kind;
    MPI_Request handle;
    struct object *owner; /* whose handler gets its error; a reference, or NULL */
    struct list_node in_ready;
};

/* Stands for every operation that was complete by the time that its call returned. */
extern struct request request_already_done;

void requests_open(void);

/* Returns `size` bytes of zeros that start with a request. */
void *request_create(size_t size, const struct request_kind *kind, void *owner);
/* A `destroy` for a kind that owns nothing more. */
int request_deallocate(struct request *request);

static inline void request_begin(struct request *request)
{
    request->done = request->abandoned = request->cancelled = false;
    request->parent = NULL;
}

static inline struct request *request_make_persistent(struct request *request)
{
    request->done = request->persistent = request->inactive = true;
    return request;
}

void request_complete(struct request *request);

/* Hold the whole while its parts are started, or an early one could seem to be the last. */
static inline void request_hold(struct request *parent)
{
    parent->children++;
}

void request_release_hold(struct request *parent);

/* Call it straight after starting the part. */
static inline void request_add_child(struct request *parent, struct request *part)
{
    if (!part->done) {
        part->parent = parent;
        parent->children++;
    }
}

/* Returns false if none was ready. */
bool requests_advance(bool may_run_callbacks);
bool requests_have_unfinished_sends(void);

/* Gives the program a handle. */
MPI_Request request_publish(struct request *request);
/* Fills in the status of a request that is done, and returns its error class. */
int request_outcome(struct request *request, MPI_Status *status);
/* MPI_Request_free, and how any request ends. */
int request_free(struct request *request);
/* Ends one that the program still has when MPI ends. */
void request_discard(void *any);

int request_cancel(struct request *request);
