/* comm_create.h - new communicators from old. A rank that is left out gets NULL. */
#pragma once

#include "mpi/core/comm.h"

int comm_dup(struct comm *parent, struct comm **out);
int comm_split(struct comm *parent, int color, int key, struct comm **out);
int comm_split_type(struct comm *parent, int type, int key, MPI_Info hints, struct comm **out);
