/* load.c - loads the core when the front is loaded, and tells it which ABI to present. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/front/convert.h"

const struct abi_services *front_services;

static void *handle_for_callback(const void *handle, bool is_fortran)
{
    core_handle in_core = (core_handle)handle;
    return (void *)(is_fortran ? (uintptr_t)front_core_to_fortran(in_core)
                               : front_from_core(in_core));
}

static void *datatype_from_program(uintptr_t bits)
{
    return (void *)front_to_core(FRONT_Datatype, bits);
}

#define FROM_SOURCE(field)                                                                         \
    ((ptrdiff_t)offsetof(MPI_Status, field) - (ptrdiff_t)offsetof(MPI_Status, MPI_SOURCE))

static void store_status(void *source, const void *from)
{
    front_store_status(CONTAINER_OF(source, MPI_Status, MPI_SOURCE), from);
}

static const struct abi_values values = {
    ABI_VALUES_FROM_HEADER,
    .name = FRONT_NAME,
    .library_version = PACKAGE_STRING ", presenting " FRONT_VERSIONS,
    .handle_for_callback = handle_for_callback,
    .key_for_callback = key_from_core,
    .code_for_callback = error_from_core,
    .code_from_callback = error_to_core,
    .rank_for_message = rank_from_core,
    .tag_for_message = tag_from_core,
    .handle_scale = FRONT_ENCODE(1) - FRONT_ENCODE(0),
    .handle_offset = FRONT_ENCODE(0),
    .datatype_from_program = datatype_from_program,
    .status_bytes = FROM_SOURCE(low_bytes),
    .status_cancelled = FROM_SOURCE(FRONT_STATUS_CANCELLED),
    .next_status = sizeof(MPI_Status),
    .any_source = MPI_ANY_SOURCE,
    .any_tag = MPI_ANY_TAG,
    .store_status = store_status,
};

/* The core is in the folder above this file's. A search might find another MPI's of that name.
 * The loader may list this file under the path of the one that it replaces, but then the audit
 * library corrects the result, since it knows the core's name. */
static char *find_core(void)
{
    Dl_info own;
    if (!dladdr(&values, &own))
        message_fatal("the front for " FRONT_NAME " cannot find its own file");
    /* A link to the descriptor of a deleted file can be loaded, but has no real path. */
    char *real = realpath(own.dli_fname, NULL);
    const char *path = real ? real : own.dli_fname, *slash = strrchr(path, '/');
    char *found = alloc_format("%.*s../libmpi_abi.so.1", slash ? (int)(slash + 1 - path) : 0, path);
    free(real);
    return found;
}

__attribute__((constructor)) void front_load(void)
{
    if (front_services)
        return;
    message_set_origin("muster");
    abi_presenter *present;
    const struct dynamic_symbol presenter = { ABI_PRESENTER, (void **)&present };
    char *path = find_core();
    struct cause cause;
    if (dynamic_load(path, &presenter, 1, &cause) < 0 ||
        dynamic_load(path, front_core_symbols, front_core_symbol_count, &cause) < 0)
        message_fatal("cannot load Muster's library: %s", cause.text);
    free(path);
    front_index_handles();
    front_services = present(&values);
}
