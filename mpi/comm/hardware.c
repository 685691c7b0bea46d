#include "mpi/comm/hardware.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "common/alloc.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/comm/create.h"

#define HWLOC "hwloc://"

enum { HOST = SYSFS_KIND_COUNT, SPANS_SEVERAL = -2 };

/* From the largest to the smallest, as machines usually nest them. */
static const struct {
    int kind;
    const char *name, *aliases; /* hwloc's name, and the others that MPIs take */
} resources[] = {
    { HOST, "Machine", "host node board mpi_shared_memory muster://host" },
    { LEVEL_PACKAGE, "Package", "socket" },
    { LEVEL_NUMA, "NUMANode", "numa" },
    { LEVEL_L3, "L3Cache", "l3 l3dcache l3ucache" },
    { LEVEL_L2, "L2Cache", "l2 l2dcache l2ucache" },
    { LEVEL_L1, "L1Cache", "l1 l1dcache l1ucache" },
    { LEVEL_CORE, "Core", "" },
    { LEVEL_HWTHREAD, "PU", "hwthread" },
};

/* Returns the lowest CPU of the object that holds all of this thread's, SPANS_SEVERAL, or
 * SYSFS_NONE if the machine has no such object. A program may bind itself at any time. */
static int find_object(int kind)
{
    static struct sysfs_cpu *cpus; /* the machine's, and so the same for the whole process */
    struct cpus allowed;
    if (kind == HOST)
        return 0;
    if (sched_getaffinity(0, sizeof allowed.mask, allowed.mask) < 0)
        return SPANS_SEVERAL;
    if (!cpus) { /* mpirun's hwloc takes the machine from the same place */
        char *sysfs = alloc_format("%s/sys", getenv("HWLOC_FSROOT") ? getenv("HWLOC_FSROOT") : "");
        cpus = sysfs_cpus_read(sysfs, &allowed);
        free(sysfs);
    }
    int found = SYSFS_NONE;
    for (int cpu = 0, seen = 0; cpu < MAX_CPUS; cpu++)
        if (cpus_has(&allowed, cpu) && cpus[cpu].is_online)
            found = !seen++ || found == cpus[cpu].objects[kind] ? cpus[cpu].objects[kind]
                                                                : SPANS_SEVERAL;
    return found == SYSFS_NONE && kind == LEVEL_NUMA ? 0 : found; /* a kernel without NUMA */
}

int hardware_describe(struct info **out)
{
    info_put(*out = info_new(), "muster://Host", "true");
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        int object = find_object(resources[i].kind);
        char *key = alloc_format(HWLOC "%s", resources[i].name);
        if (object != SYSFS_NONE)
            info_put(*out, key, "%s", object == SPANS_SEVERAL ? "false" : "true");
        free(key);
    }
    return MPI_SUCCESS;
}

static int color_of(const struct comm *comm, int kind)
{
    int object = find_object(kind), host = hierarchy_own_host(comm);
    return object < 0 ? MPI_UNDEFINED : host * MAX_CPUS + object;
}

int hardware_color(const struct comm *parent, const char *resource)
{
    char name[32] = ""; /* longer than any that is known */
    for (size_t i = 0; resource[i] && i < sizeof name - 1; i++)
        name[i] = (char)tolower((unsigned char)resource[i]);
    const char *word = text_starts_with(name, HWLOC) ? name + sizeof HWLOC - 1 : name;
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        if (strcasecmp(word, resources[i].name) == 0 || text_has_word(resources[i].aliases, word))
            return color_of(parent, resources[i].kind);
    return MPI_UNDEFINED;
}

int hardware_color_or_own(const struct comm *parent, int level)
{
    int color = color_of(parent, level);
    return color == MPI_UNDEFINED ? parent->local.rank : comm_member_count(parent) + color;
}

/* Outputs the first of the resources that divides the ranks, or else their count. */
static int choose_resource(struct comm *comm, size_t *chosen)
{
    int count = comm_member_count(comm);
    int(*colors)[COUNT_OF(resources)] = alloc_zeroed((size_t)count, sizeof *colors);
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        colors[comm->local.rank][i] = color_of(comm, resources[i].kind);
    int rc = COLL_RUN_AS(COLL_COMM_SPLIT, comm, coll_plan_allgather_bytes, colors, sizeof *colors);
    for (int member = 1; member < count; member++)
        for (size_t i = 0; i < *chosen; i++)
            *chosen = colors[member][i] != colors[0][i] ? i : *chosen;
    free(colors);
    return rc;
}

/* Ranks that gave MPI_UNDEFINED as the type take part in one split, so the first drops them. */
int hardware_split_unguided(struct comm *parent, int key, struct info *hints, struct comm **out)
{
    struct comm *willing;
    size_t chosen = COUNT_OF(resources);
    int rc = comm_split(parent, 0, key, &willing);
    if (willing && !(rc = choose_resource(willing, &chosen)) && chosen < COUNT_OF(resources))
        rc = comm_split(willing, color_of(willing, resources[chosen].kind), 0, out);
    if (rc == MPI_SUCCESS && *out && hints)
        info_put(hints, "mpi_hw_resource_type", HWLOC "%s", resources[chosen].name);
    object_release(willing);
    return rc;
}
