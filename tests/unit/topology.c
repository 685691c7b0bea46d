/* The topology from sysfs, held to hwloc's on this machine and on generated trees. */
#include "tests/unit/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "launcher/os/host_info.h"
#include "launcher/os/lazy_hwloc.h"
#include "launcher/os/sysfs_topology.h"

#define BIT(cpu) (UINT64_C(1) << (cpu))
#define BITS(first, count) ((BIT(count) - 1) << (first))

/* Each size counts hardware threads, and 0 means that sysfs has no such object. */
struct machine {
    const char *name;
    int count, core, l1, l2, l3, cluster, die, node, package;
    int strides[3];    /* the numbering deals the threads out in turns of each of these sizes */
    uint64_t offline;  /* these CPUs have no files, and are in no list */
    uint64_t uncached; /* these have no folder for their caches */
    uint64_t no_l3;    /* these lack only the L3 cache's lists */
};

static const struct machine machines[] = {
    { "one CPU", 1, 1, 1, 1, 1, 0, 0, 1, 1, .strides = { 0 } },
    { "adjacent threads", 8, 2, 2, 2, 4, 2, 4, 4, 4, .strides = { 0 } },
    { "Linux's usual numbering", 16, 2, 2, 2, 8, 2, 8, 8, 8, .strides = { 2 } },
    { "packages take turns", 16, 2, 2, 2, 8, 0, 0, 8, 8, .strides = { 2, -8 } },
    { "two nodes share an L3", 16, 2, 2, 2, 8, 0, 0, 4, 8, .strides = { 2, -4 } },
    { "a node has two L3s", 32, 2, 2, 2, 4, 0, 0, 8, 16, .strides = { 2, -4 } },
    { "one node for two packages", 8, 1, 1, 2, 4, 0, 0, 8, 4, .strides = { -4 } },
    { "only clusters and dies give the order", 16, 1, 1, 1, 0, 2, 8, 16, 16, .strides = { 2, -8 } },
    { "two cores share an L1", 16, 4, 8, 8, 8, 0, 0, 0, 16, .strides = { 0 } },
    { "offline CPUs", 16, 2, 2, 2, 8, 0, 0, 4, 8, .strides = { 2 },
      .offline = BIT(1) | BIT(2) | BIT(10) | BIT(15) },
    { "an offline package", 12, 2, 2, 2, 4, 0, 0, 4, 4, .strides = { 0 }, .offline = BITS(4, 4) },
    { "no caches", 8, 2, 0, 0, 0, 0, 0, 4, 4, .strides = { 2 } },
    { "no L2 and no nodes", 8, 2, 2, 0, 4, 0, 0, 0, 8, .strides = { 2 } },
    { "some caches are missing", 16, 2, 2, 4, 4, 0, 0, 8, 8, .strides = { 2 },
      .uncached = BIT(2) | BIT(9), .no_l3 = BIT(4) | BIT(6) | BIT(7) },
};

enum { MAX_THREADS = 32 };

static char root[] = "/dev/shm/muster-sysfs.XXXXXX";
static int numbers[MAX_THREADS]; /* the kernel's, in the order in which threads are built */

/* A positive stride numbers each group's first thread before any second. A negative one does that
 * for groups of its size with what is left, so that the groups take turns. */
static void number_threads(const struct machine *machine)
{
    for (int i = 0; i < machine->count; i++) {
        int number = 0, index = i, left = machine->count, unit = 1;
        for (const int *stride = machine->strides; *stride; stride++) {
            int size = abs(*stride) / unit;
            if (*stride > 0) {
                number += index % size * (left /= size);
                index /= size;
                unit *= size;
            } else {
                index = index % size * (left / size) + index / size;
            }
        }
        numbers[i] = number + index;
    }
}

static void write_file(const char *folder, const char *name, const char *text)
{
    char *path = alloc_format("%s/sys/devices/system/%s/%s", root, folder, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        assert_true(mkdir(path, S_IRWXU) == 0 || errno == EEXIST);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", text);
    assert_int_equal(fclose(file), 0);
    free(path);
}

/* The kernel gives each set twice. hwloc reads the masks, and Muster the lists. */
static void write_set(const char *folder, const char *mask_name, const char *list_name,
                      uint64_t set)
{
    struct buffer text = { 0 };
    for (int cpu = 0; cpu < MAX_THREADS; cpu++)
        if (set & BIT(cpu))
            buffer_printf(&text, "%s%d", text.memory ? "," : "", cpu);
    write_file(folder, list_name, buffer_bytes(&text));
    buffer_clear(&text);
    buffer_printf(&text, "%08x", (unsigned)set);
    if (mask_name)
        write_file(folder, mask_name, buffer_bytes(&text));
    buffer_free(&text);
}

static uint64_t group(const struct machine *machine, int thread, int size)
{
    uint64_t set = 0;
    for (int i = 0; i < size; i++)
        set |= BIT(numbers[thread / size * size + i]);
    return set & ~machine->offline;
}

static void write_cpu(const struct machine *machine, int thread)
{
    const struct {
        const char *mask, *list;
        int size;
    } sets[] = { { "thread_siblings", "thread_siblings_list", machine->core },
                 { "core_cpus", "core_cpus_list", machine->core },
                 { "core_siblings", "core_siblings_list", machine->package },
                 { "package_cpus", "package_cpus_list", machine->package },
                 { "cluster_cpus", "cluster_cpus_list", machine->cluster },
                 { "die_cpus", "die_cpus_list", machine->die } };
    const struct {
        const char *level, *type;
        int size;
    } caches[] = { { "1", "Instruction", machine->l1 ? machine->l2 : 0 },
                   { "1", "Data", machine->l1 },
                   { "2", "Unified", machine->l2 },
                   { "3", "Unified", machine->l3 } };
    char folder[64];
    int cpu = numbers[thread];
    snprintf(folder, sizeof folder, "cpu/cpu%d/topology", cpu);
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        if (sets[i].size)
            write_set(folder, sets[i].mask, sets[i].list, group(machine, thread, sets[i].size));
    for (size_t i = 0; i < COUNT_OF(caches) && !(machine->uncached & BIT(cpu)); i++) {
        if (!caches[i].size)
            continue;
        snprintf(folder, sizeof folder, "cpu/cpu%d/cache/index%zu", cpu, i);
        write_file(folder, "level", caches[i].level);
        write_file(folder, "type", caches[i].type);
        if (*caches[i].level != '3' || !(machine->no_l3 & BIT(cpu)))
            write_set(folder, "shared_cpu_map", "shared_cpu_list",
                      group(machine, thread, caches[i].size));
    }
}

static void write_machine(const struct machine *machine)
{
    number_threads(machine);
    write_set("cpu", NULL, "online", group(machine, 0, machine->count));
    for (int thread = 0; thread < machine->count; thread++)
        if (!(machine->offline & BIT(numbers[thread])))
            write_cpu(machine, thread);
    int nodes = machine->node ? machine->count / machine->node : 0;
    if (nodes)
        write_set("node", NULL, "online", BITS(0, nodes));
    for (int node = 0; node < nodes; node++) {
        char folder[32];
        snprintf(folder, sizeof folder, "node/node%d", nodes - 1 - node); /* in no useful order */
        write_set(folder, "cpumap", "cpulist", group(machine, node * machine->node, machine->node));
    }
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return place->level ? remove(path) : 0;
}

static int empty_root(void **state)
{
    return nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Writes each CPU's number, and its `starts` in hexadecimal. It frees the topology. */
static char *spell(const char *name, struct topology *topology)
{
    struct buffer text = { 0 };
    buffer_printf(&text, "%s:", name);
    for (int i = 0; i < topology->count; i++)
        buffer_printf(&text, " %d/%x", topology->cpus[i].number, topology->cpus[i].starts);
    topology_free(topology);
    return text.memory;
}

static char *spell_sysfs(const char *name, const char *folder, const struct cpus *allowed)
{
    struct topology topology;
    char *sysfs = alloc_format("%s/sys", folder);
    sysfs_topology_read(sysfs, allowed, &topology);
    free(sysfs);
    return spell(name, &topology);
}

static void check_against_hwloc(const char *name, const char *folder, const struct cpus *allowed)
{
    struct host_info host;
    struct cause cause;
    if (lazy_hwloc_load(NULL, &cause) < 0 || host_info_gather(&host, &cause) < 0) {
        fail_msg("%s", cause.text);
        return;
    }
    bool chosen[MAX_CPUS];
    for (int i = 0; i < host.topology.count; i++)
        chosen[i] = cpus_has(allowed, host.topology.cpus[i].number);
    struct topology narrowed;
    topology_narrow(&host.topology, chosen, &narrowed);
    char *theirs = spell(name, &narrowed), *ours = spell_sysfs(name, folder, allowed);
    assert_string_equal(ours, theirs);
    free(ours);
    free(theirs);
    host_info_free(&host);
}

static void sysfs_agrees_with_hwloc_on_this_machine(void **state)
{
    struct cpus allowed;
    assert_int_equal(sched_getaffinity(0, sizeof allowed.mask, allowed.mask), 0);
    check_against_hwloc("this machine", "", &allowed);
}

static void sysfs_agrees_with_hwloc_on_generated_machines(void **state)
{
    static const char *const lists[] = { "0-63", "0,3-4,6-7,9,14-63", "1,5,8,11-12" };
    assert_int_equal(setenv("HWLOC_FSROOT", root, 1), 0);
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        write_machine(&machines[i]);
        for (size_t j = 0; j < COUNT_OF(lists) - (machines[i].count == 1); j++) {
            struct cpus allowed;
            assert_true(cpus_parse(lists[j], &allowed));
            check_against_hwloc(machines[i].name, root, &allowed);
        }
        assert_int_equal(empty_root(NULL), 0);
    }
    assert_int_equal(unsetenv("HWLOC_FSROOT"), 0);
}

static void expect_topology(const char *list, const char *expected)
{
    struct cpus allowed;
    assert_true(cpus_parse(list, &allowed));
    char *text = spell_sysfs("", root, &allowed);
    assert_string_equal(text + strlen(": "), expected);
    free(text);
}

static void the_order_is_the_machines_own(void **state)
{
    write_machine(&machines[3]);
    expect_topology("0-3,8-9", "0/7f 8/1 2/f 1/7f 9/1 3/f");
}

static void without_usable_files_each_cpu_is_a_core(void **state)
{
    const char *cores = "1/7f 2/f 8191/f";
    expect_topology("1-2,8191", cores);
    write_file("cpu", "online", "4-5");
    expect_topology("1-2,8191", cores);
    write_file("cpu", "online", "0-99999");
    write_file("cpu/cpu1/topology", "thread_siblings_list", "2-1");
    write_file("cpu/cpu1/cache/index0", "level", "9");
    write_file("cpu/cpu1/cache/index0", "shared_cpu_list", "1-2");
    write_file("node", "online", "0-1");
    write_file("node/node0", "cpulist", "1,x");
    expect_topology("1-2,8191", cores);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sysfs_agrees_with_hwloc_on_this_machine),
        cmocka_unit_test_teardown(sysfs_agrees_with_hwloc_on_generated_machines, empty_root),
        cmocka_unit_test_teardown(the_order_is_the_machines_own, empty_root),
        cmocka_unit_test_teardown(without_usable_files_each_cpu_is_a_core, empty_root),
    };
    if (!mkdtemp(root)) {
        perror(root);
        return 1;
    }
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return remove(root) < 0 ? 1 : failures;
}
