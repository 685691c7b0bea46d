/* trial.h - one collective call on the simulator, checked in two ways.
 *
 * trial.c runs it, and compares every word of every rank's buffers with what MPI says that they
 * must hold. trial_cost.c predicts its messages from each algorithm's formula. Neither asks the
 * library which algorithm it chose, so the counts also show that the right one ran. */
#pragma once

#include "mpi/coll/algorithm.h"
#include "mpi/coll/buffer_layout.h"
#include "tests/sim/sim.h"

/* Those from CALL_REDUCE on are reductions. */
enum call_kind {
    CALL_BARRIER,
    CALL_BCAST,
    CALL_GATHER,
    CALL_SCATTER,
    CALL_ALLGATHER,
    CALL_ALLTOALL,
    CALL_NEIGHBOUR_ALLGATHER,
    CALL_NEIGHBOUR_ALLTOALL,
    CALL_REDUCE,
    CALL_ALLREDUCE,
    CALL_REDUCE_SCATTER,
    CALL_SCAN,
    CALL_EXSCAN,
    CALL_KINDS
};

/* A nonblocking trial has two calls in flight at once, and a persistent one starts its request
 * twice. The two have different data. */
enum call_mode { MODE_BLOCKING, MODE_NONBLOCKING, MODE_PERSISTENT, MODES };

enum host_layout {
    HOSTS_ONE,
    HOSTS_ONE_RANK_EACH,
    HOSTS_UNEVEN,      /* runs of 3, 1, 8, 2 and 5 ranks, over and over */
    HOSTS_ROUND_ROBIN, /* dealt to 3 hosts, or to 7 from 50 ranks */
    HOSTS_LONE_RANK,   /* all share a host but one in the middle */
    HOST_LAYOUTS
};

enum {
    ELEMENT_SIZE = sizeof(uint64_t),
    NO_ALGORITHM = ALGORITHM_COUNT,
    EVERYONE = -1 /* the destination of a block that is the same for all who get it */
};

/* Ranks are numbered from 0 to size - 1, through both groups if it is an intercommunicator. */
struct trial {
    enum call_kind kind;
    int size;
    enum host_layout hosts;
    int count;        /* elements, in the buffer or in a block; in a v or w form, the most */
    int root;         /* in an intercommunicator, it is in the first group */
    int second_group; /* if this is not 0, the ranks from here on are the other group */
    int form;         /* BUFFER_FORM_UNIFORM, or another that the kind has */
    enum call_mode mode;
    bool is_forced; /* whether the setting coll_algorithms names `algorithm` */
    enum algorithm algorithm;
    bool is_in_place, is_noncommutative, is_oversubscribed, has_outboxes;
    bool area_is_taken; /* only for trial_cost: a broadcast's root finds it so */
    bool overlaps;      /* by mistake, most ranks have their two buffers in the same memory */
    bool is_cartesian;  /* the topology is a grid, and not a distributed graph */
    bool has_no_credit; /* every message goes by rendezvous, so none is buffered */
    uint64_t seed;      /* for the simulator, the datatypes, and which rank comes late */
};

struct algorithm_facts {
    const char *name; /* as the manual has it */
    enum call_kind kind;
    unsigned needs; /* TRAIT_ bits */
};

extern const struct algorithm_facts algorithm_facts[ALGORITHM_COUNT];

/* What one call sends, summed over all ranks. */
struct cost {
    int64_t messages, bytes;
    int64_t between_hosts; /* of the messages, or -1 where the algorithm promises nothing */
    int algorithm;         /* the outermost, or NO_ALGORITHM if the call has no choice */
};

/* cmocka's fixtures, for before the first trial and after the last. */
int trial_setup(void **state);
int trial_teardown(void **state);
/* Runs it, and fails the test unless its results and its cost are right. Returns that cost. */
struct cost trial_run(const struct trial *t);
struct cost trial_cost(const struct trial *t);

int trial_host_of(const struct trial *t, int rank);
/* The elements in the block that goes from one rank to another, or to EVERYONE. In a neighbourhood
 * alltoall, `to` is the block's index at the sender. */
int trial_block_count(const struct trial *t, int from, int to);
/* The elements that a rank gets from a reduce-scatter. */
int trial_scattered_count(const struct trial *t, int rank);
/* Every rank has this many sources, and as many destinations. Either may be MPI_PROC_NULL. */
int trial_degree(const struct trial *t);
int trial_destination(const struct trial *t, int rank, int index);

/* Makes a communicator whose rank i is the world's rank (i + shift) modulo its size. If
 * `second_group` is not 0, it is an intercommunicator that is divided there. */
struct comm *trial_make_comm(struct comm *world, int shift, int second_group);
