/* present.c - the export by which a front makes the library present another MPI's ABI. */
#include <string.h>

#include "mpi/api/bindings.h"
#include "mpi/core/abi_values.h"

static void mark_fortran(const void *handle)
{
    lock_enter();
    struct object *object = handle_find(handle, HANDLE_OP);
    if (object || (object = handle_find(handle, HANDLE_ERRHANDLER)))
        object->is_fortran = true;
    lock_leave();
}

EXPORTED abi_presenter muster_present_abi;

const struct abi_services *muster_present_abi(const struct abi_values *values)
{
    static const struct abi_services services = { mark_fortran, raise_unsupported };
    static bool has_front;
    message_set_origin("muster");
    if (strcmp(values->release, abi_values.release) != 0)
        message_fatal("the front for %s is from Muster %s, but its library is from %s; install "
                      "Muster again",
                      values->name, values->release, abi_values.release);
    if (has_front || runtime_state.is_running)
        message_fatal("this process has loaded code for two MPI ABIs (%s and %s); use packages "
                      "that were built for one MPI, or tell mpi4py which with MPI4PY_MPIABI",
                      abi_values.name, values->name);
    has_front = true;
    abi_values = *values;
    error_last_class = values->last_code;
    return &services;
}
