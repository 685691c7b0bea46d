/* Groups, the communicators that are made from them, and topologies. */
#include "harness.h"

enum { MOST_RANKS = 64 };

/* Ranks in the world. */
struct list {
    int count, ranks[MOST_RANKS];
};

static int place_in(const struct list *list, int wanted)
{
    for (int i = 0; i < list->count; i++)
        if (list->ranks[i] == wanted)
            return i;
    return MPI_UNDEFINED;
}

static void add_if(struct list *out, const struct list *from, const struct list *other,
                   bool in_other)
{
    for (int i = 0; i < from->count; i++)
        if ((place_in(other, from->ranks[i]) != MPI_UNDEFINED) == in_other)
            out->ranks[out->count++] = from->ranks[i];
}

static struct list range(int first, int last, int stride)
{
    struct list list = { 0 };
    CHECK(size <= MOST_RANKS);
    for (int i = first; stride > 0 ? i <= last : i >= last; i += stride)
        list.ranks[list.count++] = i;
    return list;
}

static struct list random_list(uint64_t *state)
{
    struct list list = { 0 };
    for (int tries = random_below(state, 2 * size); tries > 0; tries--) {
        int chosen = random_below(state, size);
        if (place_in(&list, chosen) == MPI_UNDEFINED)
            list.ranks[list.count++] = chosen;
    }
    return list;
}

static MPI_Group world_group(void)
{
    static MPI_Group world = MPI_GROUP_NULL;
    if (world == MPI_GROUP_NULL)
        MPI_Comm_group(WORLD, &world);
    return world;
}

static MPI_Group group_of(const struct list *list)
{
    MPI_Group group;
    MPI_Group_incl(world_group(), list->count, list->ranks, &group);
    return group;
}

/* These two free what they check. */
static void check_group(MPI_Group group, const struct list *expected)
{
    struct list got = { 0 };
    int own;
    MPI_Group_size(group, &got.count);
    MPI_Group_rank(group, &own);
    CHECK(got.count == expected->count && own == place_in(expected, rank));
    MPI_Group_translate_ranks(group, got.count, range(0, size - 1, 1).ranks, world_group(),
                              got.ranks);
    CHECK(memcmp(got.ranks, expected->ranks, got.count * sizeof(int)) == 0);
    MPI_Group_free(&group);
}

static void check_comm(MPI_Comm comm, const struct list *expected)
{
    CHECK((comm == MPI_COMM_NULL) == (place_in(expected, rank) == MPI_UNDEFINED));
    if (comm == MPI_COMM_NULL)
        return;
    MPI_Group group;
    int got[MOST_RANKS];
    MPI_Comm_group(comm, &group);
    check_group(group, expected);
    MPI_Allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, comm);
    CHECK(memcmp(got, expected->ranks, expected->count * sizeof(int)) == 0);
    MPI_Comm_free(&comm);
}

static void set_operations(void)
{
    uint64_t state = (uint64_t)number_from("SEED");
    struct list all = range(0, size - 1, 1);
    for (int turn = 0; turn < 200; turn++) {
        struct list a = random_list(&state), b = random_list(&state);
        struct list either = a, both = { 0 }, only = { 0 }, rest = { 0 }, between = { 0 };
        MPI_Group first = group_of(&a), second = group_of(&b), result;
        add_if(&either, &b, &a, false);
        MPI_Group_union(first, second, &result);
        check_group(result, &either);
        add_if(&both, &a, &b, true);
        MPI_Group_intersection(first, second, &result);
        check_group(result, &both);
        add_if(&only, &a, &b, false);
        MPI_Group_difference(first, second, &result);
        check_group(result, &only);
        add_if(&rest, &all, &a, false);
        MPI_Group_excl(world_group(), a.count, a.ranks, &result);
        check_group(result, &rest);

        int likeness, ends[1][3] = { { turn % size, random_below(&state, size) } };
        MPI_Group_compare(first, second, &likeness);
        CHECK(likeness == (either.count != both.count      ? MPI_UNEQUAL
                           : memcmp(&a, &b, sizeof a) != 0 ? MPI_SIMILAR
                                                           : MPI_IDENT));
        check_group(first, &a);
        check_group(second, &b);

        ends[0][2] = (1 + turn % 3) * (ends[0][1] < ends[0][0] ? -1 : 1);
        struct list steps = range(ends[0][0], ends[0][1], ends[0][2]);
        MPI_Group_range_incl(world_group(), 1, ends, &result);
        check_group(result, &steps);
        add_if(&between, &all, &steps, false);
        MPI_Group_range_excl(world_group(), 1, ends, &result);
        check_group(result, &between);
    }
}

static void communicators_from_groups(void)
{
    uint64_t state = (uint64_t)number_from("SEED");
    for (int turn = 0; turn < 10; turn++) {
        struct list list = random_list(&state);
        MPI_Group group = group_of(&list);
        MPI_Comm comm;
        MPI_Comm_create(WORLD, group, &comm);
        check_comm(comm, &list);
        if (place_in(&list, rank) != MPI_UNDEFINED) {
            MPI_Comm_create_group(WORLD, group, turn % 2, &comm);
            check_comm(comm, &list);
            MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
            check_comm(comm, &list);
        }
        MPI_Group_free(&group);
    }
}

static void duplicates_in_flight_together(void)
{
    MPI_Comm comms[4];
    MPI_Request requests[4];
    struct list all = range(0, size - 1, 1);
    for (int i = 0; i < 4; i++)
        MPI_Comm_idup(WORLD, &comms[i], &requests[i]);
    for (int i = 3, likeness; i >= 0; i--) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Comm_compare(WORLD, comms[i], &likeness);
        CHECK(likeness == MPI_CONGRUENT);
        check_comm(comms[i], &all);
    }
}

static void intercommunicators(void)
{
    if (size == 1)
        return;
    struct list sides[2] = { range(0, size - 1, 2), range(1, size - 1, 2) }, merged = sides[1];
    const struct list *ours = &sides[rank % 2], *theirs = &sides[1 - rank % 2];
    MPI_Group local = group_of(ours), remote = group_of(theirs), got;
    MPI_Comm inter, twin, leaders, whole;
    MPI_Intercomm_create_from_groups(local, 0, remote, 0, "test", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &inter);
    MPI_Comm_dup(inter, &twin);
    MPI_Comm_remote_group(twin, &got);
    check_group(got, theirs);

    MPI_Comm_split(twin, rank < 2 ? 0 : MPI_UNDEFINED, 0, &leaders);
    CHECK((leaders == MPI_COMM_NULL) == (rank >= 2));
    if (rank < 2) {
        int value = rank;
        MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, leaders, MPI_STATUS_IGNORE);
        CHECK(value == 1 - rank);
        MPI_Comm_disconnect(&leaders);
    }
    add_if(&merged, &sides[0], &sides[1], false);
    MPI_Intercomm_merge(twin, rank % 2 == 0, &whole);
    check_comm(whole, &merged);
    MPI_Comm_free(&twin);
    MPI_Comm_free(&inter);
    MPI_Group_free(&local);
    MPI_Group_free(&remote);
}

static void balanced_dimensions(void)
{
    for (int nodes = 1; nodes <= 500; nodes++) {
        int sizes[3] = { 0 }, spread = nodes;
        MPI_Dims_create(nodes, 3, sizes);
        CHECK(sizes[0] * sizes[1] * sizes[2] == nodes && sizes[0] >= sizes[1] &&
              sizes[1] >= sizes[2]);
        for (int c = 1; c * c * c <= nodes; c++)
            for (int b = c; b * b * c <= nodes; b++)
                if (nodes % (b * c) == 0 && nodes / (b * c) - c < spread)
                    spread = nodes / (b * c) - c;
        CHECK(sizes[0] - sizes[2] == spread);
    }
    int given[3] = { 0, 3, 0 }, prime[2] = { 0 };
    MPI_Dims_create(72, 3, given);
    CHECK(given[0] == 6 && given[1] == 3 && given[2] == 4);
    MPI_Dims_create(INT32_MAX, 2, prime);
    CHECK(prime[0] == INT32_MAX && prime[1] == 1);
}

static void grids(void)
{
    int columns = size > 3 ? 3 : 1, rows = size / columns, kind, found, source, dest;
    int sizes[2], periods[2], at[2];
    MPI_Comm grid, twin, line;
    MPI_Cart_create(WORLD, 2, (int[]){ rows, columns }, (int[]){ false, true }, false, &grid);
    CHECK((grid == MPI_COMM_NULL) == (rank >= rows * columns));
    if (grid == MPI_COMM_NULL)
        return;
    MPI_Comm_dup(grid, &twin);
    MPI_Comm_free(&grid);
    MPI_Topo_test(twin, &kind);
    MPI_Cart_get(twin, 2, sizes, periods, at);
    CHECK(kind == MPI_CART && sizes[0] == rows && sizes[1] == columns && !periods[0] && periods[1]);
    CHECK(at[0] == rank / columns && at[1] == rank % columns);
    MPI_Cart_rank(twin, (int[]){ at[0], at[1] - 2 * columns }, &found);
    CHECK(found == rank);
    MPI_Cart_shift(twin, 0, 1, &source, &dest);
    CHECK(source == (at[0] ? rank - columns : MPI_PROC_NULL));
    CHECK(dest == (at[0] < rows - 1 ? rank + columns : MPI_PROC_NULL));
    MPI_Cart_shift(twin, 1, -4, &source, &dest);
    CHECK(source == rank - at[1] + (at[1] + 4) % columns &&
          dest == rank - at[1] + (at[1] + 2) % columns);

    struct list column = range(at[1], rows * columns - 1, columns), alone = range(rank, rank, 1);
    MPI_Cart_sub(twin, (int[]){ true, false }, &line);
    MPI_Cartdim_get(line, &found);
    CHECK(found == 1);
    check_comm(line, &column);
    if (is_muster()) { /* MPICH gives only one rank a grid of no dimensions */
        MPI_Cart_sub(twin, (int[]){ false, false }, &line);
        check_comm(line, &alone);
    }
    MPI_Comm_free(&twin);
}

static void a_star_as_a_graph(void)
{
    int index[MOST_RANKS], edges[2 * MOST_RANKS] = { 0 }, nodes, count, got[2 * MOST_RANKS];
    for (int i = 0; i < size; i++) {
        index[i] = size - 1 + i;
        edges[i] = (i + 1) % size;
    }
    MPI_Comm graph;
    MPI_Graph_create(WORLD, size, index, edges, false, &graph);
    MPI_Graphdims_get(graph, &nodes, &count);
    CHECK(nodes == size && count == 2 * (size - 1));
    MPI_Graph_neighbors_count(graph, rank, &count);
    CHECK(count == (rank ? 1 : size - 1));
    MPI_Graph_neighbors(graph, 0, size - 1, got);
    CHECK(memcmp(got, edges, (size - 1) * sizeof(int)) == 0);
    memset(got, -1, sizeof got);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, graph);
    for (int i = 0; i < count; i++)
        CHECK(got[i] == (rank ? 0 : i + 1));
    MPI_Comm_free(&graph);
}

/* Each rank names an edge that is not its own: from the next rank to rank 0. */
static void a_graph_from_other_ranks_edges(void)
{
    MPI_Comm graph;
    int ins, outs, is_weighted, sources[MOST_RANKS], weights[MOST_RANKS], destination, weight;
    MPI_Dist_graph_create(WORLD, 1, &next, (int[]){ 1 }, (int[]){ 0 }, (int[]){ next + 10 },
                          MPI_INFO_NULL, false, &graph);
    MPI_Dist_graph_neighbors_count(graph, &ins, &outs, &is_weighted);
    CHECK(ins == (rank ? 0 : size) && outs == 1 && is_weighted);
    MPI_Dist_graph_neighbors(graph, ins, sources, weights, 1, &destination, &weight);
    CHECK(destination == 0 && weight == rank + 10);
    int got[MOST_RANKS];
    MPI_Neighbor_alltoall(&rank, 1, MPI_INT, got, 1, MPI_INT, graph);
    for (int i = 0; i < ins; i++)
        CHECK(weights[i] == sources[i] + 10 && got[i] == sources[i]);
    MPI_Comm_free(&graph);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(set_operations),
        CASE(communicators_from_groups),
        CASE(duplicates_in_flight_together),
        CASE(intercommunicators),
        CASE(balanced_dimensions),
        CASE(grids),
        CASE(a_star_as_a_graph),
        CASE(a_graph_from_other_ranks_edges),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
