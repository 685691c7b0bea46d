#include "mpi/core/abi_values.h"

/* Fortran reads the low half of a handle, which is the integer that it knows. */
static void *same_handle(const void *handle, bool is_fortran)
{
    return (void *)handle;
}

static int same_number(int number)
{
    return number;
}

struct abi_values abi_values = {
    ABI_VALUES_FROM_HEADER,
    .name = "standard",
    /* mpi-pytest looks here for another MPI's name, to choose the options for mpiexec. */
    .library_version = PACKAGE_STRING ", whose mpiexec accepts Open MPI command lines",
    .handle_for_callback = same_handle,
    .key_for_callback = same_number,
    .code_for_callback = same_number,
    .code_from_callback = same_number,
    .rank_for_message = same_number,
    .tag_for_message = same_number,
};
