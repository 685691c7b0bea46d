#include "mpi/api/raise.h"

#include "common/message.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/lock.h"
#include "mpi/core/runtime.h"

int raise_error(const char *call, void *owner, int error)
{
    errhandler_run(call, owner, error);
    runtime_end_call();
    lock_leave();
    return error;
}

int raise_unsupported(const char *call, bool *named)
{
    lock_enter();
    struct object *owner = errhandler_default_owner();
    const char *class = error_name(MPI_ERR_UNSUPPORTED_OPERATION);
    if (!named || !owner || owner->errhandler->is_fatal)
        message_abort(MPI_ERR_UNSUPPORTED_OPERATION, "%s is not supported (%s)", call, class);
    if (!*named)
        message("%s is not supported (%s)", call, class);
    *named = true;
    return raise_error(call, owner, MPI_ERR_UNSUPPORTED_OPERATION);
}
