/* session.h - sessions, and their process sets: mpi://WORLD and mpi://SELF. */
#pragma once

#include "mpi/comm/group.h"
#include "mpi/comm/lifetime.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/info.h"

/* Takes handles and the lock itself, since threads may call it before there is any locking. */
int session_init(MPI_Info hints, MPI_Errhandler handler, MPI_Session *out);
int session_finalize(struct session *session);
int session_count_psets(int *count);
int session_name_pset(int index, int *length, char *name);
int session_describe_pset(const char *name, struct info **out);
int session_group(struct session *session, const char *name, struct group **out);
