/* pmi1_connection.h - the client's end of a PMI-1 socket. It sends a line and waits for the answer,
 * and notes the answers that come later. Functions return 0 or -errno. */
#pragma once

#include <stdbool.h>

#include "common/buffer.h"
#include "pmi/pmi1_line.h"

struct pmi1_connection {
    int fd;
    struct buffer input, request;
    struct pmi1_line answer; /* points into `input` */
    bool fence_released;     /* barrier_out has arrived since the last barrier_in */
    bool has_fetched;        /* the same for muster_fetched, since the owner cleared this */
    bool has_spawned;        /* the same for spawn_result, */
    bool spawn_has_failed;   /* which has said this, */
    char *spawn_value;       /* and given the counts of ranks, or the cause */
};

/* It leaves `request` alone, so it may interrupt that one's user. */
int pmi1_connection_send_text(const struct pmi1_connection *connection, const char *text);
/* Sends `request`, and clears it. */
int pmi1_connection_send(struct pmi1_connection *connection);
/* Reads one line. Unless it is told to wait, it returns -EAGAIN if none has come. */
int pmi1_connection_read(struct pmi1_connection *connection, bool wait);
/* Reads the answers that come unasked, until they have set `*flag`. */
int pmi1_connection_await(struct pmi1_connection *connection, const bool *flag, bool wait);
/* Sends `request` and reads its answer. Returns -ENOENT if the launcher refuses it. */
int pmi1_connection_call(struct pmi1_connection *connection, const char *expected);
/* The first and the last exchange of a program. The last also frees the connection's memory. */
int pmi1_connection_init(struct pmi1_connection *connection);
int pmi1_connection_finalize(struct pmi1_connection *connection);
/* It is safe in a signal handler. */
void pmi1_connection_abort(const struct pmi1_connection *connection, int code);
