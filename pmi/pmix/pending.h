/* pending.h - the upcalls that libpmix's thread has queued, and the agent's has yet to complete.
 * libpmix passes its callbacks no context, so the queue is static. */
#pragma once

#include "common/list.h"
#include "pmi/pmix/openpmix.h"
#include "pmi/pmix/upcall.h"
#include "pmi/request.h"

/* An upcall, with the callback that gives libpmix its answer. */
struct pending {
    struct upcall upcall;
    /* Turns the answer into a call of `callback`. NULL stands for a call of `done`, if any. */
    void (*deliver)(const struct pending *pending, int error, struct wire_reader *answer);
    union {
        pmix_op_cbfunc_t done;
        pmix_modex_cbfunc_t data;
        pmix_lookup_cbfunc_t names;
        pmix_info_cbfunc_t infos;
        pmix_spawn_cbfunc_t job;
    } callback;
    void *context;
    pmix_data_array_t members; /* of a group; libpmix keeps them until it has the answer */
    struct list_node node;
};

/* `wake` is called, on any thread, when an upcall has been queued. */
void pending_open(void (*wake)(void *context), void *context);
/* Frees the upcalls that were never completed. Call it once libpmix has stopped. */
void pending_close(void);

/* Makes an upcall that takes over `body`. */
static inline struct upcall pending_request(enum request_kind kind, struct buffer body)
{
    return (struct upcall){ .kind = UPCALL_REQUEST, .number = kind, .body = body };
}

/* Queues a copy, and returns PMIX_SUCCESS. */
pmix_status_t pending_post(struct pending model);
/* Makes an UPCALL_REFUSED. `what` follows the words "a rank asked PMIx". */
struct upcall pending_refusal(const char *what);
/* Queues one that needs no answer, and returns PMIX_ERR_NOT_SUPPORTED. */
pmix_status_t pending_refuse(const char *what);

/* These two are as in struct openpmix_server. */
struct upcall *pending_take(void);
void pending_complete(struct upcall *upcall, int error, struct wire_reader *answer);
/* Converts the errno value of an answer. */
pmix_status_t pending_status(int error);
