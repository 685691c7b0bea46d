/* pmi1_server.h - answers a rank's PMI-1 requests from the store.
 * It does no I/O: the caller moves the bytes and acts on the events. */
#pragma once

#include "pmi/abort.h"
#include "pmi/request.h"
#include "pmi/store.h"

/* The server's side of one rank's connection. */
struct pmi1_server {
    struct store *store;
    const char *job_name;
    int universe_size;
    int rank, program_number;
    struct buffer input, output;

    int abort_code;                 /* after PMI1_ABORT */
    enum error_report error_report; /* after PMI1_ERROR_REPORT, with the next two */
    int peer;
    const char *detail;             /* it lies in `input` */
    enum request_kind request_kind; /* after PMI1_REQUEST, with its body */
    struct buffer request;

    bool in_spawn_block; /* the one request of several lines */
    int spawn_blocks, spawn_blocks_seen;
};

enum pmi1_event {
    PMI1_IDLE = 0, /* no whole request is waiting */
    PMI1_ANSWERED, /* nothing for the caller to do */
    PMI1_INIT,
    PMI1_FENCE,   /* the answer is due once all ranks are in: see pmi1_server_release */
    PMI1_REQUEST, /* the answer is the job's to give: see pmi1_server_complete */
    PMI1_FINALIZE,
    PMI1_ABORT,
    PMI1_ERROR_REPORT,
    PMI1_MALFORMED,
};

/* Consumes one request from `input` and appends its answer to `output`. */
enum pmi1_event pmi1_server_step(struct pmi1_server *server);
/* Appends the answer that lets a rank out of a fence. */
void pmi1_server_release(struct pmi1_server *server);
/* Appends the answer to the last PMI1_REQUEST, from one in request.h's form. */
void pmi1_server_complete(struct pmi1_server *server, int error, struct wire_reader *answer);
void pmi1_server_free(struct pmi1_server *server);
