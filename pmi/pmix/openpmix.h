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
#define OPENPMIX_VERSION_4_CALLS(X) X(server_generate_locality_string)

#define OPENPMIX_POINTER(name) __typeof__(PMIx_##name) *(name);
extern struct openpmix_calls {
    OPENPMIX_CLIENT_CALLS(OPENPMIX_POINTER)
    OPENPMIX_SERVER_CALLS(OPENPMIX_POINTER)
    OPENPMIX_VERSION_4_CALLS(OPENPMIX_POINTER)
    char path[PATH_MAX]; /* by which it was loaded */
    bool is_version_3;   /* It is the server in Open MPI 4, which lacks the calls of version 4. */
} openpmix;

enum openpmix_role { OPENPMIX_CLIENT, OPENPMIX_ONLY_SERVER, OPENPMIX_ONE_OF_SERVERS };

/* Loads the library that the setting pmix_library names, or else the system's. If the system has
 * none, it loads the file that the other side has mapped: a server looks at its descendants, and a
 * client at its ancestors. That may be a library of Open MPI 4 with libpmix inside.
 *
 * Servers of different versions cannot read each other's data. So one of several servers prefers
 * the ranks' copy, which is the same on every host, to the system's. Returns 0 or -ENOENT. */
int openpmix_load(enum openpmix_role role, struct cause *cause);

/* Makes an attribute. It does not copy what the value points to. */
pmix_info_t openpmix_info(const char *key, pmix_value_t value);
#define OPENPMIX_VALUE(kind, member, content)                                                      \
    ((pmix_value_t){ .type = PMIX_##kind, .data.member = (content) })

pmix_proc_t openpmix_process(const char *job_name, pmix_rank_t rank);
