/* create.h - new communicators from all the ranks of an old one. One that is left out gets NULL. */
#pragma once

#include "mpi/comm/group.h"
#include "mpi/core/info.h"
#include "mpi/engine/request.h"

/* For the library's own use: it has no attributes, hints or topology. */
int comm_dup_internal(struct comm *parent, struct comm **out);

/* Blocks if `request` is NULL. */
int comm_dup(struct comm *parent, const struct info *hints, struct comm **out,
             struct request **request);
int comm_split(struct comm *parent, int color, int key, struct comm **out);
int comm_split_type(struct comm *parent, int type, int key, struct info *hints, struct comm **out);
int comm_create(struct comm *parent, const struct group *group, struct comm **out);
int comm_merge(struct comm *inter, int high, struct comm **out);
