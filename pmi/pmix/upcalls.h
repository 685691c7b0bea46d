/* upcalls.h - the server library's callbacks, which turn what it asks for into queued upcalls.
 * libpmix answers "not supported" itself for each callback that is left out. */
#pragma once

#include "pmi/pmix/library.h"
#include "pmi/pmix/server.h"

pmix_server_module_t *upcalls_open(const char *job_name, int job_size, void (*wake)(void));
/* These three are as in struct openpmix_server. */
void upcalls_fetch(int rank);
struct upcall *upcalls_take(void);
void upcalls_complete(struct upcall *upcall, int error, struct wire_reader *answer);
/* Once the library has stopped: frees those that were never completed. */
void upcalls_close(void);
