/* group.h - groups, which are ordered sets of processes.
 * A group lists peers, so it means something only in its own process. It never changes once it is
 * made, and no function here sends a message. */
#pragma once

#include "mpi/comm/lifetime.h"

/* A group's ranks by peer, so that an operation on two groups takes linear time. */
struct rank_map {
    int limit; /* above the group's highest peer */
    int *ranks;
};

struct group {
    struct object object;
    struct engine *engine;   /* whose process table has the peers; NULL in MPI_GROUP_EMPTY */
    struct session *session; /* the one that it derives from, or NULL */
    struct rank_map map;     /* made when ranks are first translated to this group */
    int size;
    int rank;    /* this process's rank, or MPI_UNDEFINED */
    int peers[]; /* by rank */
};

enum group_operation { GROUP_UNION, GROUP_INTERSECTION, GROUP_DIFFERENCE };

/* Gives MPI_GROUP_EMPTY its handle, whenever MPI starts. */
void group_predefine(void);

/* To make a group, begin it, add up to `capacity` distinct peers in rank order, and finish it. */
struct group *group_begin(struct engine *engine, int capacity, struct session *session);
void group_add(struct group *group, int peer);
/* Takes over the reference. Outputs MPI_GROUP_EMPTY in place of a group with no members. */
int group_finish(struct group *group, struct group **out);

/* Outputs an array, which the caller frees, of each member's rank in the communicator's local
 * group. Fails if one is not in it. `what` names the communicator in that error. */
int group_ranks_in(const struct group *group, const struct comm *comm, const char *what, int **out);

int group_of_comm(const struct comm *comm, bool remote, struct group **out);
int group_size(const struct group *group, int *size);
int group_rank(const struct group *group, int *rank);
int group_translate(const struct group *from, int count, const int ranks[], struct group *to,
                    int out[]);
int group_compare(const struct group *a, const struct group *b, int *result);
/* MPI_Comm_compare. */
int group_compare_comms(const struct comm *a, const struct comm *b, int *result);
int group_combine(const struct group *a, const struct group *b, struct group **out,
                  enum group_operation operation);
/* MPI_Group_incl and MPI_Group_range_incl if `includes`, and otherwise the two that exclude. */
int group_select(const struct group *group, int count, const int ranks[], struct group **out,
                 bool includes);
int group_select_ranges(const struct group *group, int count, int ranges[][3], struct group **out,
                        bool includes);
