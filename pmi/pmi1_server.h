/* pmi1_server.h - the server's side of one rank's PMI-1 connection.
 *
 * It does no I/O, so that tests and the fuzzer can drive it. The caller appends what the rank sent
 * to `input`, calls pmi1_server_step until that returns PMI1_IDLE, acts on each event, and sends
 * `output` to the rank. Puts and gets are answered from the host's key-value store.
 *
 * Muster's library may add two fields. A put with `scope=host` is for this host's ranks alone. A
 * get with `wait=no` fails with `msg=pending` while its key is being fetched. The line
 * `cmd=muster_fetched` then says when it is worth repeating. Its spawns have the line
 * `library=muster`, after which texts are in hexadecimal, and other requests may pass a spawn that
 * is unanswered. */
#pragma once

#include "pmi/abort.h"
#include "pmi/pmi1_line.h"
#include "pmi/request.h"
#include "pmi/spawn_request.h"
#include "pmi/store.h"

/* What the server tells its rank. The store and the name must outlive the server. */
struct pmi1_config {
    struct store *store;  /* shared by the host's ranks */
    const char *job_name; /* the kvsname */
    int universe_size;
    int rank, program_number;
};

struct pmi1_server {
    struct pmi1_config config;
    struct buffer input, output;

    /* Set, whatever the event, by the one request of each program that shows which library it has
     */
    bool shows_library;
    const char
        *abi; /* the one that Muster's library presents, in `input`; NULL for other clients */
    /* Set by a get of a key that the store lacks. The caller clears it, and has the key fetched. */
    bool lacks_key;
    bool awaits_key;            /* That get is unanswered, and holds up the rest of `input`. */
    bool was_pending;           /* It did not wait, and the rank has yet to be told of a fetch. */
    char key[PMI1_MAX_KEY + 2]; /* One that is cut short is still too long to be found. */
    /* Set by PMI1_ABORT */
    int abort_code;
    /* Set by PMI1_ERROR_REPORT */
    enum error_report error_report;
    int peer_rank;      /* the rank that is blamed; the caller must check its range */
    const char *detail; /* it points into `input` */
    /* Set by PMI1_REQUEST, and the second by PMI1_SPAWN too */
    enum request_kind request_kind;
    struct buffer request; /* the request's body */

    bool awaits_library; /* A program has initialized, and has not yet shown its library. */
    /* A spawn is the only request of several lines. It has a block of lines for each program. */
    bool in_spawn_block;
    int spawn_blocks;
    size_t spawn_bytes;
    struct spawn_request spawn;
};

enum pmi1_event {
    PMI1_IDLE = 0, /* no whole line is waiting */
    PMI1_ANSWERED, /* the caller has nothing to do */
    PMI1_INIT,
    PMI1_FENCE,   /* call pmi1_server_release once all ranks have entered the fence */
    PMI1_REQUEST, /* send the request to the head, and give its answer to pmi1_server_complete */
    PMI1_SPAWN,   /* the same with REQUEST_SPAWN, and pmi1_server_complete_spawn */
    PMI1_FINALIZE,
    PMI1_ABORT,
    PMI1_ERROR_REPORT,
    PMI1_MALFORMED, /* the caller should close the connection */
};

struct pmi1_server *pmi1_server_create(struct pmi1_config config);
void pmi1_server_destroy(struct pmi1_server *server);

/* Consumes one line of `input`. If the answer is known at once, it appends that to `output`. */
enum pmi1_event pmi1_server_step(struct pmi1_server *server);
/* Call it when any fetch has ended, and then step again. */
void pmi1_server_note_fetched(struct pmi1_server *server);
/* Appends the answer that lets a rank out of a fence. */
void pmi1_server_release(struct pmi1_server *server);
/* Appends the answer to the last PMI1_REQUEST. `error` and `answer` are the head's. */
void pmi1_server_complete(struct pmi1_server *server, int error, struct wire_reader *answer);
void pmi1_server_complete_spawn(struct pmi1_server *server, int error, struct wire_reader *answer);
