/* callbacks.c - generalized requests and data representations, and the predefined callbacks.
 * The core is given functions that convert the arguments, with an extra state that holds the
 * program's. The core itself converts for the other callbacks; see mpi/core/abi_values.h. */
#include "common/alloc.h"
#include "mpi/front/convert.h"

struct generalized {
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *free_state;
    MPI_Grequest_cancel_function *cancel;
    void *state;
};

static int query_request(void *context, struct abi_status *in_core)
{
    const struct generalized *g = context;
    MPI_Status status = { 0 };
    front_store_status(&status, in_core);
    int rc = g->query ? g->query(g->state, &status) : MPI_SUCCESS;
    front_load_status(in_core, &status);
    return error_to_core(rc);
}

static int free_request(void *context)
{
    struct generalized *g = context;
    int rc = g->free_state ? g->free_state(g->state) : MPI_SUCCESS;
    free(g);
    return error_to_core(rc);
}

static int cancel_request(void *context, int complete)
{
    const struct generalized *g = context;
    return g->cancel ? error_to_core(g->cancel(g->state, complete)) : MPI_SUCCESS;
}

EXPORTED int PMPI_Grequest_start(MPI_Grequest_query_function *query_fn,
                                 MPI_Grequest_free_function *free_fn,
                                 MPI_Grequest_cancel_function *cancel_fn, void *extra_state,
                                 MPI_Request *request)
{
    struct generalized *g = alloc_zeroed(1, sizeof *g);
    *g = (struct generalized){ query_fn, free_fn, cancel_fn, extra_state };
    core_handle made = 0;
    int rc = core.Grequest_start((MPI_Grequest_query_function *)query_request, free_request,
                                 cancel_request, g, request ? &made : NULL);
    if (made)
        *request = (MPI_Request)front_from_core(made);
    else
        free(g);
    return error_from_core(rc);
}
PROFILING_ALIAS(MPI_Grequest_start);

typedef void any_function(void);

struct datarep {
    any_function *read, *write;
    MPI_Datarep_extent_function *extent;
    void *state;
    bool is_large;
};

/* The core's side is always the _c form. */
static int convert(const struct datarep *r, any_function *function, void *memory, core_handle type,
                   MPI_Count count, void *file, MPI_Offset position)
{
    MPI_Datatype given = (MPI_Datatype)front_from_core(type);
    if (r->is_large)
        return ((MPI_Datarep_conversion_function_c *)function)(memory, given, count, file, position,
                                                               r->state);
    if (count > INT_MAX)
        return MPI_ERR_CONVERSION;
    return ((MPI_Datarep_conversion_function *)function)(memory, given, (int)count, file, position,
                                                         r->state);
}

static int read_data(void *memory, core_handle type, MPI_Count count, void *file,
                     MPI_Offset position, const struct datarep *r)
{
    return convert(r, r->read, memory, type, count, file, position);
}

static int write_data(void *memory, core_handle type, MPI_Count count, void *file,
                      MPI_Offset position, const struct datarep *r)
{
    return convert(r, r->write, memory, type, count, file, position);
}

static int find_extent(core_handle type, MPI_Aint *extent, const struct datarep *r)
{
    return r->extent((MPI_Datatype)front_from_core(type), extent, r->state);
}

static int register_datarep(const char *name, struct datarep given)
{
    struct datarep *r = alloc_zeroed(1, sizeof *r); /* a representation is never removed */
    *r = given;
    any_function *read = r->read ? (any_function *)read_data : NULL,
                 *write = r->write ? (any_function *)write_data : NULL,
                 *extent = r->extent ? (any_function *)find_extent : NULL;
    int rc = core.Register_datarep_c(name, (MPI_Datarep_conversion_function_c *)read,
                                     (MPI_Datarep_conversion_function_c *)write,
                                     (MPI_Datarep_extent_function *)extent, r);
    if (rc != MPI_SUCCESS)
        free(r);
    return error_from_core(rc);
}

#define DEFINE_REGISTER(name, Function, is_large)                                                  \
    EXPORTED int P##name(const char *datarep, Function read, Function write,                       \
                         MPI_Datarep_extent_function *extent, void *state)                         \
    {                                                                                              \
        return register_datarep(datarep,                                                           \
                                (struct datarep){ (any_function *)read, (any_function *)write,     \
                                                  extent, state, is_large });                      \
    }                                                                                              \
    PROFILING_ALIAS(name)

DEFINE_REGISTER(MPI_Register_datarep, MPI_Datarep_conversion_function *, false);
DEFINE_REGISTER(MPI_Register_datarep_c, MPI_Datarep_conversion_function_c *, true);

/* In these ABIs, MPI_COMM_DUP_FN and its like are real functions. front_names.txt names them. */

EXPORTED int muster_front_dup_fn(MPI_Comm owner, int key, void *state, void *value, void **copy,
                                 int *keep)
{
    *copy = value;
    *keep = true;
    return MPI_SUCCESS;
}

EXPORTED int muster_front_null_copy_fn(MPI_Comm owner, int key, void *state, void *value,
                                       void *copy, int *keep)
{
    *keep = false;
    return MPI_SUCCESS;
}
