/* request.h - an operation in flight, of any kind. Each kind's struct starts with this one.
 *
 * A request may be the child of another: a collective, for instance, has a child for each send and
 * receive of its current round. When the last child completes, the parent goes on the engine's
 * ready list, and the next poll advances it. That is not done at once because children complete
 * inside a transport's upcall, where the parent could not send. */
#pragma once

#include "mpi/core/object.h"
#include "mpi/engine/engine.h"

struct request;

/* Only `destroy` is required. Those that return a value return an error class. */
struct request_kind {
    /* MPI_Start, for a persistent request. */
    int (*start)(struct request *request);
    /* Runs when all the children are done. By default the request completes. */
    void (*advance)(struct request *request);
    /* Fills in the status of a request that is done. By default the status is empty. */
    int (*outcome)(struct request *request, MPI_Status *status);
    int (*cancel)(struct request *request);
    int (*destroy)(struct request *request);
};

struct request {
    /* request_begin resets these four. */
    bool done;
    bool abandoned; /* it was freed while active, so it is destroyed when it is done */
    bool cancelled;
    struct request *parent;

    bool persistent, inactive;
    bool must_finish;    /* MPI_Finalize waits for it, even if it is abandoned */
    bool runs_callbacks; /* advancing it may run the program's code, so no progress thread may */
    int children;        /* those that are not done, plus any holds */
    struct engine *engine;
    const struct request_kind *kind;
    MPI_Request handle;   /* NULL until the program is given one */
    struct object *owner; /* whose error handler gets its error; a reference, or NULL */
    struct list_node in_ready;
};

/* Stands for every operation that was complete by the time that its call returned. */
extern struct request request_already_done;

/* Gives request_already_done its handle, whenever MPI starts. */
void request_predefine(struct engine *engine);

/* Returns `size` bytes of zeros that start with a request. */
void *request_create(struct engine *engine, size_t size, const struct request_kind *kind,
                     void *owner);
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

/* An abandoned request is destroyed inside this. */
void request_complete(struct request *request);

/* Hold a parent while its children are being started, so that it is not advanced when the first
 * of them completes before the second has been added. */
static inline void request_hold(struct request *parent)
{
    parent->children++;
}

void request_release_hold(struct request *parent);

/* Call it straight after starting the child. */
static inline void request_add_child(struct request *parent, struct request *child)
{
    if (!child->done) {
        child->parent = parent;
        parent->children++;
    }
}

/* Advances at most one request of each ready list. Returns false if none was ready. */
bool request_advance_ready(struct engine *engine, bool may_run_callbacks);

/* Gives the program a handle. */
MPI_Request request_publish(struct request *request);
/* Fills in the status of a request that is done, and returns its error class. */
int request_outcome(struct request *request, MPI_Status *status);
/* MPI_Request_free, and how any other request ends too. */
int request_free(struct request *request);
/* Ends a request that the program still holds when MPI ends. */
void request_discard(void *any);

int request_cancel(struct request *request);
