/* openpmix.h - libpmix, which is loaded only when a job needs it, and then stays for the life of
 * the process. Call it as openpmix.Get(...) and so on. Do not use its macros: in some versions they
 * expand to calls, which would not link. */
#pragma once

#include <limits.h>
#include <pmix.h>
#include <pmix_server.h>

#include "common/message.h"

#define OPENPMIX_CLIENT_CALLS(X)                                                                   \
    X(Init) X(Finalize) X(Abort) X(Put) X(Commit) X(Fence_nb) X(Get) X(Error_string)
#define OPENPMIX_SERVER_CALLS(X)                                                                   \
    X(Get_version)                                                                                 \
    X(server_init)                                                                                 \
    X(server_finalize)                                                                             \
    X(server_register_nspace)                                                                      \
    X(server_register_client)                                                                      \
    X(server_setup_fork) X(server_dmodex_request)
#define OPENPMIX_VERSION_4_CALLS(X) X(server_generate_locality_string) X(Data_pack) X(Data_unpack)

#define OPENPMIX_POINTER(name) __typeof__(PMIx_##name) *(name);
extern struct openpmix_calls {
    OPENPMIX_CLIENT_CALLS(OPENPMIX_POINTER)
    OPENPMIX_SERVER_CALLS(OPENPMIX_POINTER)
    OPENPMIX_VERSION_4_CALLS(OPENPMIX_POINTER)
    void (*Value_destruct)(pmix_value_t *value); /* only from version 6 on */
    char path[PATH_MAX];                         /* by which it was loaded */
    /* A server's major version. 3 is the one in Open MPI 4, which lacks the calls of version 4. */
    int version;
} openpmix;

enum openpmix_role { OPENPMIX_CLIENT, OPENPMIX_SERVER };

/* Loads the library that the setting pmix_library names. Without that, it takes the system's, or
 * the file that the other side has mapped: a server looks at its descendants, and a client at its
 * ancestors. That may be a library of Open MPI 4 with libpmix inside.
 *
 * A client prefers the system's, and a server the ranks' copy. That is because servers of different
 * versions cannot read each other's data, and a client cannot read another version's answer about a
 * group. Returns 0 or -ENOENT. */
int openpmix_load(enum openpmix_role role, struct cause *cause);

/* Makes an attribute. It does not copy what the value points to. */
pmix_info_t openpmix_info(const char *key, pmix_value_t value);
#define OPENPMIX_VALUE(kind, member, content)                                                      \
    ((pmix_value_t){ .type = PMIX_##kind, .data.member = (content) })

pmix_proc_t openpmix_process(const char *job_name, pmix_rank_t rank);

/* Returns NULL if no attribute has that key. */
const pmix_value_t *openpmix_find(const pmix_info_t *infos, size_t count, const char *key);
/* Returns 0 if the value is NULL, or is anything but a positive integer. */
int openpmix_count(const pmix_value_t *value);
