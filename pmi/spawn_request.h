/* spawn_request.h - a rank's request for a new job: the body of REQUEST_SPAWN. */
#pragma once

#include "common/wire.h"

/* The PMI-1 key in which a spawned job finds its parent's port, and the variable that says so. */
#define SPAWN_PORT_KEY "PARENT_ROOT_PORT_NAME"
#define SPAWN_VARIABLE "PMI_SPAWNED"

enum { SPAWN_MAX_BYTES = 4 << 20, SPAWN_MAX_LINE = 1 << 20 }; /* of a request in PMI-1 */

struct pmi_program {
    int rank_count;
    struct strings argv;
    struct strings hints;     /* the keys and values of its info, in turn */
    struct strings variables; /* NAME=VALUE */
};

/* Who asks. A child must speak the same protocol, and only Muster's library takes fewer ranks. */
enum spawn_client { SPAWN_BY_PMI1, SPAWN_BY_MUSTER, SPAWN_BY_PMIX, SPAWN_CLIENTS };

/* All zeros is a request with no program yet. */
struct spawn_request {
    int rank; /* that asks */
    enum spawn_client client;
    char *directory;     /* that rank's working directory; NULL or "" if it is unknown */
    struct strings keys; /* PMI-1 keys and values, in turn, that the new job starts with */
    struct pmi_program *programs;
    int program_count;
};

/* Returns a new, empty program at the end. */
struct pmi_program *spawn_request_add_program(struct spawn_request *request);
/* Whether it has a program, each has a command, and each key has a value. */
bool spawn_request_is_whole(const struct spawn_request *request);
void spawn_request_encode(const struct spawn_request *request, struct buffer *out);
/* Leaves the reader failed if the request is malformed. Call spawn_request_free either way. */
void spawn_request_decode(struct wire_reader *in, struct spawn_request *out);
/* Leaves it all zeros. */
void spawn_request_free(struct spawn_request *request);
