#include "mpi/datatype/datatype.h"

#include <stdio.h>
#include <stdlib.h>

void datatype_release(struct datatype *type)
{
    if (--type->references > 0)
        return;
    for (size_t i = 0; i < type->block_count; i++)
        datatype_release(type->blocks[i].type);
    free(type->blocks);
    free(type);
}

static void release_object(void *type)
{
    datatype_release(type);
}

void datatypes_close(void)
{
    handles_release_all(HANDLE_DATATYPE, release_object);
}

int datatype_size(const struct datatype *type, MPI_Count *size)
{
    *size = (MPI_Count)type->size;
    return MPI_SUCCESS;
}

int datatype_extent(const struct datatype *type, MPI_Count *lb, MPI_Count *extent)
{
    *lb = type->lb;
    *extent = type->extent;
    return MPI_SUCCESS;
}

int datatype_name(const struct datatype *type, char *name, int *length)
{
    *length = snprintf(name, MPI_MAX_OBJECT_NAME, "%s", type->name);
    return MPI_SUCCESS;
}

int datatype_commit(struct datatype *type)
{
    type->committed = true;
    return MPI_SUCCESS;
}

int datatype_free(struct datatype *type)
{
    if (handle_is_predefined(type->handle))
        return error_set(MPI_ERR_TYPE, "%s is predefined and cannot be freed", type->name);
    handle_destroy(type->handle);
    datatype_release(type);
    return MPI_SUCCESS;
}

int address_of(const void *location, MPI_Aint *address)
{
    *address = (MPI_Aint)location;
    return MPI_SUCCESS;
}

MPI_Aint address_add(MPI_Aint base, MPI_Aint displacement)
{
    return (MPI_Aint)((uintptr_t)base + (uintptr_t)displacement);
}

MPI_Aint address_diff(MPI_Aint a, MPI_Aint b)
{
    return (MPI_Aint)((uintptr_t)a - (uintptr_t)b);
}
