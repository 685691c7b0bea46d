#include "mpi/io/representation.h"

#include <limits.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/lock.h"
#include "mpi/datatype/derived.h"
#include "mpi/datatype/external.h"
#include "mpi/datatype/gpu_copy.h"

struct representation {
    const char *name;
    const struct representation *next;

    /* The program's own */
    MPI_Datarep_extent_function *extent;
    void (*read)(void), (*write)(void);
    void *state;
    bool is_large;
};

static const struct representation external32 = { .name = "external32" };
static const struct representation internal = { "internal", .next = &external32 };
static const struct representation native = { "native", .next = &internal };
static const struct representation *known = &native;

int representation_find(const char *name, const struct representation **out)
{
    for (*out = known; *out; *out = (*out)->next)
        if (strcmp((*out)->name, name) == 0)
            return MPI_SUCCESS;
    return error_set(MPI_ERR_UNSUPPORTED_DATAREP, "there is no data representation '%s'", name);
}

const char *representation_name(const struct representation *representation)
{
    return representation->name;
}

bool representation_is_native(const struct representation *representation)
{
    return representation == &native || representation == &internal;
}

static int size_in_file(void *context, const struct datatype *leaf, MPI_Aint *size)
{
    const struct representation *representation = context;
    *size = (MPI_Aint)leaf->external_size;
    if (!representation->extent)
        return MPI_SUCCESS;
    lock_leave();
    int rc = representation->extent(leaf->object.handle, size, representation->state);
    lock_enter();
    return error_from_callback(rc ? MPI_ERR_CONVERSION : MPI_SUCCESS, "extent");
}

int representation_translate(const struct representation *representation, struct datatype *type,
                             struct datatype **out)
{
    if (!representation_is_native(representation))
        return datatype_translate(type, size_in_file, (void *)representation, out);
    *out = object_retain(type);
    return MPI_SUCCESS;
}

static int convert(const struct representation *representation, void (*function)(void),
                   struct data data, void *converted, bool decodes)
{
    MPI_Count leaves = data.count * (MPI_Count)data.type->leaves;
    MPI_Datatype type = data.type->object.handle;
    if (leaves > INT_MAX && !representation->is_large)
        return error_set(MPI_ERR_VALUE_TOO_LARGE, "this much data needs MPI_Register_datarep_c");
    struct mirror mirror = mirror_open(data);
    data = mirror.data;
    lock_leave();
    int rc = representation->is_large
                 ? ((MPI_Datarep_conversion_function_c *)function)(
                       data.base, type, leaves, converted, 0, representation->state)
                 : ((MPI_Datarep_conversion_function *)function)(
                       data.base, type, (int)leaves, converted, 0, representation->state);
    lock_enter();
    mirror_close(&mirror, decodes);
    return error_from_callback(rc ? MPI_ERR_CONVERSION : MPI_SUCCESS, "conversion");
}

static int check_unconverted(struct data data, size_t each)
{
    if (each == data.type->size)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_CONVERSION, "the representation changes sizes, but does not convert");
}

int representation_encode(const struct representation *representation, struct data from, void *into,
                          size_t each)
{
    if (representation->write)
        return convert(representation, representation->write, from, into, false);
    int rc = representation->extent ? check_unconverted(from, each) : MPI_SUCCESS;
    if (!representation->extent)
        external_encode(&from, into);
    else if (rc == MPI_SUCCESS)
        data_pack(&from, 0, into, data_size(&from));
    return rc;
}

int representation_decode(const struct representation *representation, struct data into, void *from,
                          size_t each, size_t *length)
{
    if (!representation->extent) {
        *length = external_decode(&into, from, *length);
        return MPI_SUCCESS;
    }
    into.count = each ? (MPI_Count)(*length / each) : 0;
    *length = data_size(&into);
    if (representation->read)
        return convert(representation, representation->read, into, from, true);
    int rc = check_unconverted(into, each);
    if (rc == MPI_SUCCESS)
        data_unpack(&into, 0, from, *length);
    return rc;
}

int representation_register(const char *name, void (*read)(void), void (*write)(void),
                            MPI_Datarep_extent_function *extent, void *state, bool is_large)
{
    int rc = MPI_SUCCESS;
    if (!extent || !*name || strlen(name) >= MPI_MAX_DATAREP_STRING)
        rc = error_set(MPI_ERR_ARG, "it needs an extent function, and a name of 1 to %d characters",
                       MPI_MAX_DATAREP_STRING - 1);
    else if (representation_find(name, &(const struct representation *){ NULL }) == MPI_SUCCESS)
        rc = error_set(MPI_ERR_DUP_DATAREP, "the data representation '%s' exists already", name);
    if (rc != MPI_SUCCESS) {
        errhandler_blame(&errhandler_null_file);
        return rc;
    }
    struct representation *added = alloc_zeroed(1, sizeof *added);
    *added = (struct representation){
        alloc_format("%s", name), known, extent, read, write, state, is_large
    };
    known = added;
    return MPI_SUCCESS;
}
