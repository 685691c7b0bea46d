#include "launcher/os/lazy_hwloc.h"

#include <hwloc.h>

#include "common/dynamic.h"

/* clang-format off */
#define CALLS(X, VOID)                                                                             \
    X(hwloc_bitmap_t, bitmap_alloc, (void), ())                                                    \
    VOID(void, bitmap_free, (hwloc_bitmap_t bitmap), (bitmap))                                     \
    X(int, bitmap_isset, (hwloc_const_bitmap_t bitmap, unsigned id), (bitmap, id))                 \
    X(int, bitmap_list_sscanf, (hwloc_bitmap_t bitmap, const char *string), (bitmap, string))      \
    X(int, get_cpubind, (hwloc_topology_t topology, hwloc_cpuset_t set, int flags),                \
      (topology, set, flags))                                                                      \
    X(hwloc_obj_t, get_obj_by_depth, (hwloc_topology_t topology, int depth, unsigned idx),         \
      (topology, depth, idx))                                                                      \
    X(int, get_type_depth, (hwloc_topology_t topology, hwloc_obj_type_t type), (topology, type))   \
    VOID(void, topology_destroy, (hwloc_topology_t topology), (topology))                          \
    X(int, topology_init, (hwloc_topology_t *topologyp), (topologyp))                              \
    X(int, topology_load, (hwloc_topology_t topology), (topology))                                 \
    X(int, topology_set_components,                                                                \
      (hwloc_topology_t topology, unsigned long flags, const char *name), (topology, flags, name)) \
    X(int, topology_set_io_types_filter,                                                           \
      (hwloc_topology_t topology, enum hwloc_type_filter_e filter), (topology, filter))

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists */
#define POINTER(type, name, parameters, arguments) static type (*real_##name) parameters;
#define PASS(type, name, parameters, arguments) type hwloc_##name parameters { return real_##name arguments; }
#define PASS_VOID(type, name, parameters, arguments) type hwloc_##name parameters { real_##name arguments; }
#define ROW(type, name, ...) { "hwloc_" #name, (void **)&real_##name },
/* NOLINTEND(bugprone-macro-parentheses) */

CALLS(POINTER, POINTER)
CALLS(PASS, PASS_VOID)
/* clang-format on */

int lazy_hwloc_load(const char *user, struct cause *cause)
{
    static const struct dynamic_symbol calls[] = { CALLS(ROW, ROW) };
    return dynamic_load(user ? user : HWLOC_SONAME, calls, COUNT_OF(calls), cause);
}
