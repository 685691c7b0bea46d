/* callbacks.c - Fortran's generalized requests and data representations.
 * Their callbacks have other signatures than C's. So the library is given C functions that convert
 * the arguments, with an extra state that holds the Fortran procedures to call. */
#include "common/alloc.h"
#include "mpi/fortran/convert.h"
#include "mpi/fortran/entry.h"

typedef void query_function(MPI_Aint *state, MPI_Status *status, int *error);
typedef void free_function(MPI_Aint *state, int *error);
typedef void cancel_function(MPI_Aint *state, int *complete, int *error);

struct generalized {
    query_function *query;
    free_function *free_state;
    cancel_function *cancel;
    MPI_Aint *state; /* the program's own variable, since callbacks expect to update it */
};

static int query_request(void *context, MPI_Status *status)
{
    struct generalized *g = context;
    int error = MPI_SUCCESS;
    g->query(g->state, status, &error);
    return error;
}

static int free_request(void *context)
{
    struct generalized *g = context;
    int error = MPI_SUCCESS;
    g->free_state(g->state, &error);
    free(g);
    return error;
}

static int cancel_request(void *context, int complete)
{
    struct generalized *g = context;
    int error = MPI_SUCCESS;
    g->cancel(g->state, &complete, &error);
    return error;
}

ENTRY(void, grequest_start, query_function *query, free_function *free_state,
      cancel_function *cancel, MPI_Aint *state, int *request, int *ierror)
{
    struct generalized *g = alloc_zeroed(1, sizeof *g);
    *g = (struct generalized){ query, free_state, cancel, state };
    MPI_Request handle = MPI_REQUEST_NULL;
    *ierror = PMPI_Grequest_start(query_request, free_request, cancel_request, g, &handle);
    *request = CONVERT_C2F(Request, handle);
    if (*ierror != MPI_SUCCESS)
        free(g);
}

typedef void conversion_function(void *memory, int *type, void *count, void *file,
                                 MPI_Offset *position, MPI_Aint *state, int *error);
typedef void extent_function(int *type, MPI_Aint *extent, MPI_Aint *state, int *error);

struct datarep {
    conversion_function *read, *write;
    extent_function *extent;
    MPI_Aint state;
};

#define CONVERSION(name, member, Count)                                                            \
    static int name(void *memory, MPI_Datatype type, Count count, void *file, MPI_Offset position, \
                    void *context)                                                                 \
    {                                                                                              \
        struct datarep *r = context;                                                               \
        int error = MPI_SUCCESS;                                                                   \
        r->member(memory, &(int){ CONVERT_C2F(Datatype, type) }, &count, file, &position,          \
                  &r->state, &error);                                                              \
        return error;                                                                              \
    }

CONVERSION(datarep_read, read, int)
CONVERSION(datarep_write, write, int)
CONVERSION(datarep_read_c, read, MPI_Count)
CONVERSION(datarep_write_c, write, MPI_Count)

static int datarep_extent(MPI_Datatype type, MPI_Aint *extent, void *context)
{
    struct datarep *r = context;
    int error = MPI_SUCCESS;
    r->extent(&(int){ CONVERT_C2F(Datatype, type) }, extent, &r->state, &error);
    return error;
}

/* MPI_CONVERSION_FN_NULL. It is recognised by its address, and the library never calls it. */
ENTRY(void, conversion_fn_null, void *memory, int *type, void *count, void *file,
      MPI_Offset *position, MPI_Aint *state, int *ierror)
{
    *ierror = MPI_ERR_CONVERSION;
}

ENTRY_SYNONYM(conversion_fn_null_c, conversion_fn_null);

/* Defines the call, or with the suffix _c its large-count form. */
#define REGISTER_DATAREP(c)                                                                        \
    ENTRY(void, register_datarep##c, const char *name, conversion_function *read,                  \
          conversion_function *write, extent_function *extent, const MPI_Aint *state, int *ierror, \
          size_t name_size)                                                                        \
    {                                                                                              \
        struct datarep *r = alloc_zeroed(1, sizeof *r); /* a representation is never removed */    \
        *r = (struct datarep){ read, write, extent, *state };                                      \
        char *c_name = convert_string_f2c(name, name_size);                                        \
        *ierror = PMPI_Register_datarep##c(                                                        \
            c_name, read == mpi_conversion_fn_null##c##_ ? NULL : datarep_read##c,                 \
            write == mpi_conversion_fn_null##c##_ ? NULL : datarep_write##c, datarep_extent, r);   \
        free(c_name);                                                                              \
        if (*ierror != MPI_SUCCESS)                                                                \
            free(r);                                                                               \
    }

REGISTER_DATAREP()
REGISTER_DATAREP(_c)
