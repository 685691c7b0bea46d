#include "mpi/io/datarep.h"

#include <limits.h>
#include <search.h>
#include <string.h>

#include "common/alloc.h"
#include "common/message.h"
#include "mpi/core/abi_values.h"
#include "mpi/core/lock.h"
#include "mpi/datatype/derived.h"
#include "mpi/datatype/external32.h"
#include "mpi/datatype/host_copy.h"

struct datarep {
    const char *name;

    /* These are set only in one that the program registered, which always has `extent`. */
    MPI_Datarep_extent_function *extent;
    void (*read)(void), (*write)(void);
    void *state;
    bool is_large;
};

static const struct datarep external32 = { .name = "external32" };
static const struct datarep internal = { .name = "internal" };
static const struct datarep native = { .name = "native" };
/* A tree, for tsearch. The standard registers a representation for the whole process, and never
 * removes one. */
static void *registered;

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct datarep *)a)->name, ((const struct datarep *)b)->name);
}

int datarep_find(const char *name, const struct datarep **out)
{
    static const struct datarep *const predefined[] = { &native, &internal, &external32 };
    const struct datarep *const *found =
        tfind(&(struct datarep){ .name = name }, &registered, compare_names);
    /* Other MPIs take "NATIVE" too, and few programs would notice that their view was refused. */
    for (size_t i = 0; i < COUNT_OF(predefined); i++)
        if (strcasecmp(predefined[i]->name, name) == 0)
            found = &predefined[i];
    if (found) {
        *out = *found;
        return MPI_SUCCESS;
    }
    return error_set(MPI_ERR_UNSUPPORTED_DATAREP, "there is no data representation '%s'", name);
}

const char *datarep_name(const struct datarep *datarep)
{
    return datarep->name;
}

bool datarep_is_native(const struct datarep *datarep)
{
    return datarep == &native || datarep == &internal;
}

static int size_in_file(void *context, const struct datatype *basic, MPI_Aint *size)
{
    const struct datarep *datarep = context;
    *size = (MPI_Aint)basic->external_size;
    if (!datarep->extent)
        return MPI_SUCCESS;
    lock_leave();
    int rc = datarep->extent(basic->object.handle, size, datarep->state);
    lock_enter();
    return error_from_callback(rc ? MPI_ERR_CONVERSION : MPI_SUCCESS, "extent");
}

int datarep_translate(const struct datarep *datarep, struct datatype *type, struct datatype **out)
{
    if (!datarep_is_native(datarep))
        return datatype_translate(type, size_in_file, (void *)datarep, out);
    *out = object_retain(type);
    return MPI_SUCCESS;
}

/* Runs one of the program's conversion functions, which cannot be given a GPU's memory. */
static int convert(const struct datarep *datarep, void (*function)(void), struct data data,
                   void *converted, bool decodes)
{
    MPI_Count leaves = data.count * (MPI_Count)data.type->basic_elements;
    MPI_Datatype type = data.type->object.handle;
    if (leaves > INT_MAX && !datarep->is_large)
        return error_set(MPI_ERR_VALUE_TOO_LARGE, "this much data needs MPI_Register_datarep_c");
    struct host_copy copy = host_copy_open(data);
    data = copy.data;
    lock_leave();
    int rc = datarep->is_large
                 ? ((MPI_Datarep_conversion_function_c *)function)(data.base, type, leaves,
                                                                   converted, 0, datarep->state)
                 : ((MPI_Datarep_conversion_function *)function)(data.base, type, (int)leaves,
                                                                 converted, 0, datarep->state);
    lock_enter();
    host_copy_close(&copy, decodes);
    return error_from_callback(rc ? MPI_ERR_CONVERSION : MPI_SUCCESS, "conversion");
}

/* Without a conversion function the bytes are copied, so the sizes must be the same. */
static int check_unconverted(struct data data, size_t stored_size)
{
    if (stored_size == data.type->size)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_CONVERSION, "the representation changes sizes, but does not convert");
}

int datarep_encode(const struct datarep *datarep, struct data from, void *into, size_t stored_size)
{
    ASSERT(!datarep_is_native(datarep));
    if (datarep->write)
        return convert(datarep, datarep->write, from, into, false);
    if (!datarep->extent)
        return external32_encode(&from, into);
    int rc = check_unconverted(from, stored_size);
    if (rc == MPI_SUCCESS)
        data_pack(&from, 0, into, data_size(&from));
    return rc;
}

int datarep_decode(const struct datarep *datarep, struct data into, void *from, size_t stored_size,
                   size_t *length)
{
    ASSERT(!datarep_is_native(datarep));
    if (!datarep->extent)
        return external32_decode(&into, from, length);
    into.count = stored_size ? (MPI_Count)(*length / stored_size) : 0;
    *length = data_size(&into);
    if (datarep->read)
        return convert(datarep, datarep->read, into, from, true);
    int rc = check_unconverted(into, stored_size);
    if (rc == MPI_SUCCESS)
        data_unpack(&into, 0, from, *length);
    return rc;
}

int datarep_register(const char *name, void (*read)(void), void (*write)(void),
                     MPI_Datarep_extent_function *extent, void *state, bool is_large)
{
    if (!extent || !*name || strlen(name) >= (size_t)abi_values.max_datarep_string)
        return error_set(MPI_ERR_ARG,
                         "it needs an extent function, and a name of 1 to %d characters",
                         abi_values.max_datarep_string - 1);
    if (datarep_find(name, &(const struct datarep *){ NULL }) == MPI_SUCCESS)
        return error_set(MPI_ERR_DUP_DATAREP, "the data representation '%s' exists already", name);
    struct datarep *added = alloc_zeroed(1, sizeof *added);
    *added = (struct datarep){ alloc_format("%s", name), extent, read, write, state, is_large };
    if (!tsearch(added, &registered, compare_names))
        message_fatal("out of memory");
    return MPI_SUCCESS;
}
