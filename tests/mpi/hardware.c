/* Splits by hardware, for four ranks on one host. Ranks 0 and 1 bind themselves to the first CPU,
 * rank 2 to the second, and rank 3 to both. SHARED says how many of `levels` those two CPUs share.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sched.h>

#include "harness.h"

static const struct {
    const char *key, *other_name;
} levels[] = { { "hwloc://Machine", "mpi_shared_memory" },
               { "hwloc://Package", "socket" },
               { "hwloc://NUMANode", "NUMANode" },
               { "hwloc://L3Cache", "L3Cache" },
               { "hwloc://L2Cache", "l2cache" },
               { "hwloc://L1Cache", "l1dcache" },
               { "hwloc://Core", "core" },
               { "hwloc://PU", "hwthread" } };

static void bind_ranks(void)
{
    cpu_set_t allowed, own;
    CHECK(size == 4 && sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    CPU_ZERO(&own);
    for (int cpu = 0, seen = 0; seen < 2 && cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && (seen++ ? rank >= 2 : rank != 2))
            CPU_SET(cpu, &own);
    CHECK(sched_setaffinity(0, sizeof own, &own) == 0);
}

/* Returns the size of this rank's part, or 0 if it has none. */
static int split(int type, MPI_Info hints)
{
    MPI_Comm part;
    int count = 0, own;
    MPI_Comm_split_type(WORLD, type, -rank, hints, &part);
    if (part != MPI_COMM_NULL) {
        MPI_Comm_size(part, &count);
        MPI_Comm_rank(part, &own);
        CHECK(rank || own == count - 1);
        MPI_Comm_free(&part);
    }
    return count;
}

static int split_by(int type, const char *resource)
{
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "mpi_hw_resource_type", resource);
    int count = split(type, hints);
    MPI_Info_free(&hints);
    return count;
}

static int size_at(int level)
{
    return level < number_from("SHARED") ? 4 : (int[]){ 2, 2, 1, 0 }[rank];
}

static bool has(MPI_Info info, const char *key, const char *wanted)
{
    char value[64];
    int found;
    MPI_Info_get(info, key, sizeof value - 1, value, &found);
    return found && strcmp(value, wanted) == 0;
}

static void a_rank_has_what_it_is_bound_within(void)
{
    MPI_Info resources;
    MPI_Get_hw_resource_info(&resources);
    for (int i = 0; i < COUNT_OF(levels); i++)
        CHECK(has(resources, levels[i].key, size_at(i) ? "true" : "false"));
    MPI_Info_free(&resources);
}

static void guided_splits(void)
{
    for (int i = 0; i < COUNT_OF(levels); i++) {
        CHECK(split_by(MPI_COMM_TYPE_HW_GUIDED, levels[i].key) == size_at(i));
        CHECK(split_by(MPI_COMM_TYPE_HW_GUIDED, levels[i].other_name) == size_at(i));
#ifndef OPEN_MPI
        CHECK(split_by(MPI_COMM_TYPE_RESOURCE_GUIDED, levels[i].key) == size_at(i));
#else
        int type = (int[]){ OMPI_COMM_TYPE_HOST,    OMPI_COMM_TYPE_SOCKET,  OMPI_COMM_TYPE_NUMA,
                            OMPI_COMM_TYPE_L3CACHE, OMPI_COMM_TYPE_L2CACHE, OMPI_COMM_TYPE_L1CACHE,
                            OMPI_COMM_TYPE_CORE,    OMPI_COMM_TYPE_HWTHREAD }[i];
        CHECK(split(type, MPI_INFO_NULL) == (size_at(i) ? size_at(i) : 1));
#endif
    }
    CHECK(split_by(MPI_COMM_TYPE_HW_GUIDED, "muster://Host") == 4);
    CHECK(!split_by(MPI_COMM_TYPE_HW_GUIDED, "hwloc://") &&
          !split_by(MPI_COMM_TYPE_HW_GUIDED, "l"));
}

static void an_unguided_split_takes_the_largest_resource_that_divides(void)
{
    MPI_Info hints;
    int level = number_from("SHARED");
    MPI_Info_create(&hints);
    CHECK(split(MPI_COMM_TYPE_HW_UNGUIDED, hints) == size_at(level));
    CHECK(has(hints, "mpi_hw_resource_type", levels[level].key) == (rank != 3));
    CHECK(split(rank < 2 ? MPI_COMM_TYPE_HW_UNGUIDED : MPI_UNDEFINED, MPI_INFO_NULL) == 0);
    MPI_Info_free(&hints);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(bind_ranks),
        CASE(a_rank_has_what_it_is_bound_within),
        CASE(guided_splits),
        CASE(an_unguided_split_takes_the_largest_resource_that_divides),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
