/* openpmix.h - libpmix, loaded when it is first needed. Only the calls below are used, and none of
 * its macros, which call other functions in some versions. */
#pragma once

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
    X(server_setup_fork) X(server_dmodex_request) X(server_generate_locality_string)

#define OPENPMIX_POINTER(name) __typeof__(PMIx_##name) *(name);
extern struct openpmix_calls {
    OPENPMIX_CLIENT_CALLS(OPENPMIX_POINTER)
    OPENPMIX_SERVER_CALLS(OPENPMIX_POINTER)
} openpmix;

/* Loads the library that the setting pmix_library names, or the system's. Failing that, it borrows
 * the one of a process that it is to talk to: a descendant for a server, an ancestor for a client.
 * Returns 0 or -ENOENT. */
int openpmix_load(bool as_server, struct cause *cause);

/* An attribute that borrows whatever its value points to. */
pmix_info_t openpmix_info(const char *key, pmix_value_t value);
#define OPENPMIX_VALUE(kind, member, content)                                                      \
    ((pmix_value_t){ .type = PMIX_##kind, .data.member = (content) })

pmix_proc_t openpmix_process(const char *job_name, pmix_rank_t rank);
