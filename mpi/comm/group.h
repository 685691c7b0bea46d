/* group.h - groups: lists of the job's ranks. */
#pragma once

#include "mpi/comm/lifetime.h"

struct group {
    struct object object;
    struct session *session; /* that it comes from, or NULL */
    int size;
    int rank; /* this process's place, or MPI_UNDEFINED */
    int peers[];
};

enum group_operation { GROUP_UNION, GROUP_INTERSECTION, GROUP_DIFFERENCE };

void group_predefine(void);

struct group *group_begin(int most, struct session *session);
void group_add(struct group *group, int peer);
/* Gives MPI_GROUP_EMPTY in place of a group with no members. */
int group_finish(struct group *group, struct group **out);
/* For each rank of the job, its place in the group or MPI_UNDEFINED. The caller frees it. */
int *group_places(const struct group *group);

int group_of_comm(const struct comm *comm, bool remote, struct group **out);
int group_size(const struct group *group, int *size);
int group_rank(const struct group *group, int *rank);
int group_translate(const struct group *from, int count, const int ranks[], const struct group *to,
                    int out[]);
int group_compare(const struct group *a, const struct group *b, int *result);
int group_compare_comms(const struct comm *a, const struct comm *b, int *result);
int group_combine(const struct group *a, const struct group *b, struct group **out,
                  enum group_operation operation);
int group_select(const struct group *group, int count, const int ranks[], struct group **out,
                 bool includes);
int group_select_ranges(const struct group *group, int count, int ranges[][3], struct group **out,
                        bool includes);
