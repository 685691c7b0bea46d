/* pmi1_server.h - answers a rank's PMI-1 requests from the store.
 * It does no I/O: the caller moves the bytes and acts on the events. */
#pragma once

#include "pmi/store.h"

struct pmi1_server {
    struct store *store;
    const char *job_name;
    int universe_size;
    int program_number; /* of the rank being served */
};

enum pmi1_event {
    PMI1_IDLE = 0, /* no whole request is waiting */
    PMI1_ANSWERED, /* nothing for the caller to do */
    PMI1_INIT,
    PMI1_FENCE, /* the answer is due once all ranks are in: see pmi1_server_release */
    PMI1_FINALIZE,
    PMI1_ABORT,
    PMI1_MALFORMED,
};

/* Consumes one request from `input` and appends its answer to `output`. */
enum pmi1_event pmi1_server_step(const struct pmi1_server *server, struct buffer *input,
                                 struct buffer *output, int *abort_code);
/* Appends the answer that lets a rank out of a fence. */
void pmi1_server_release(struct buffer *output);
