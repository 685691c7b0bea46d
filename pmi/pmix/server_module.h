/* server_module.h - the server library's callbacks, which turn what it asks for into queued
 * upcalls. libpmix answers "not supported" itself for each callback that is left out. */
#pragma once

#include "pmi/pmix/openpmix.h"
#include "pmi/pmix/server.h"

pmix_server_module_t *server_module_open(const char *job_name, int job_size, void (*wake)(void));
/* These three are as in struct openpmix_server. */
void server_module_fetch(int rank);
struct upcall *server_module_take(void);
void server_module_complete(struct upcall *upcall, int error, struct wire_reader *answer);
/* Once the library has stopped: frees those that were never completed. */
void server_module_close(void);
