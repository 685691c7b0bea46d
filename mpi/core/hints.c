#include "mpi/core/hints.h"

#include "transport/gpu/device.h"

static const struct {
    enum handle_kind kind;
    const char *key, *fallback;
} known[] = {
    { HANDLE_COMM, "mpi_assert_no_any_tag", "false" },
    { HANDLE_COMM, "mpi_assert_no_any_source", "false" },
    { HANDLE_COMM, "mpi_assert_exact_length", "false" },
    { HANDLE_COMM, "mpi_assert_allow_overtaking", "false" },
    { HANDLE_COMM, "mpi_assert_strict_persistent_collective_ordering", "false" },
    { HANDLE_WIN, "no_locks", "false" },
    { HANDLE_WIN, "accumulate_ordering", "rar,raw,war,waw" },
    { HANDLE_WIN, "accumulate_ops", "same_op_no_op" },
    { HANDLE_WIN, "mpi_accumulate_granularity", "0" },
    { HANDLE_WIN, "same_size", "false" },
    { HANDLE_WIN, "same_disp_unit", "false" },
    { HANDLE_WIN, "alloc_shared_noncontig", "false" },
};

void hints_record(void *owner, const char *key, const char *value)
{
    struct object *object = owner;
    if (!object->hints)
        object->hints = info_new();
    info_put(object->hints, key, "%s", value);
}

int hints_set(void *owner, const struct info *given)
{
    const struct object *object = owner;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].kind == object->kind && info_value(given, known[i].key))
            hints_record(owner, known[i].key, info_value(given, known[i].key));
    return MPI_SUCCESS;
}

int hints_get(void *owner, struct info **out)
{
    const struct object *object = owner;
    int rc = object->hints ? info_dup(object->hints, out) : info_create(out);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].kind == object->kind && !info_value(*out, known[i].key))
            info_put(*out, known[i].key, "%s", known[i].fallback);
    info_put(*out, "mpi_memory_alloc_kinds", "mpi,system%s",
             gpu_has_driver ? ",cuda,cuda:device,cuda:managed,cuda:host" : "");
    return rc;
}
