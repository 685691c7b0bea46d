#include "mpi/core/abi.h"

#include <stdio.h>
#include <string.h>

#include "mpi/core/abi_values.h"

int abi_version(int *major, int *minor)
{
    *major = abi_values.abi_version;
    *minor = abi_values.abi_subversion;
    return MPI_SUCCESS;
}

int abi_info(struct info **out)
{
    *out = info_new();
    info_put(*out, "mpi_aint_size", "%zu", sizeof(MPI_Aint));
    info_put(*out, "mpi_count_size", "%zu", sizeof(MPI_Count));
    info_put(*out, "mpi_offset_size", "%zu", sizeof(MPI_Offset));
    return MPI_SUCCESS;
}

int abi_fortran_info(struct info **out)
{
    static const char *const supported[] = {
        "logical1", "logical2", "logical4",  "logical8",  "logical16",      "integer1", "integer2",
        "integer4", "integer8", "integer16", "real2",     "real4",          "real8",    "real16",
        "complex4", "complex8", "complex16", "complex32", "double_complex",
    };
    *out = info_new();
    info_put(*out, "mpi_logical_size", "%zu", sizeof(int));
    info_put(*out, "mpi_integer_size", "%zu", sizeof(int));
    info_put(*out, "mpi_real_size", "%zu", sizeof(float));
    info_put(*out, "mpi_double_precision_size", "%zu", sizeof(double));
    for (size_t i = 0; i < COUNT_OF(supported); i++) {
        char key[64];
        snprintf(key, sizeof key, "mpi_%s_supported", supported[i]);
        info_put(*out, key, "true");
    }
    return MPI_SUCCESS;
}

int abi_fortran_booleans(int size, void *true_value, void *false_value, int *is_set)
{
    if (size < 1 || size > 16 || (size & (size - 1)))
        return error_set(MPI_ERR_ARG, "there is no LOGICAL of %d bytes", size);
    memset(false_value, 0, (size_t)size);
    memset(true_value, 0, (size_t)size);
    ((char *)true_value)[__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? size - 1 : 0] = 1;
    *is_set = true;
    return MPI_SUCCESS;
}

int abi_refuse_change(void)
{
    return error_set(MPI_ERR_ABI, "Fortran's types are already set");
}
