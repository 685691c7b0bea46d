/* session.h - sessions, and their process sets: mpi://WORLD and mpi://SELF. */
#pragma once

#include "mpi/comm/group.h"
#include "mpi/comm/lifetime.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/info.h"

/* Threads may call this at once, before the library's lock is on. So it has a mutex of its own, and
 * resolves its handles and enters the library's lock only once it holds that. */
int session_init(MPI_Info hints, MPI_Errhandler handler, MPI_Session *out);
int session_finalize(struct session *session);
int session_count_psets(int *count);
int session_name_pset(int index, int *length, char *name);
int session_describe_pset(const char *name, struct info **out);
int session_group(struct session *session, const char *name, struct group **out);
