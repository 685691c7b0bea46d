#include "mpi/api/raise.h"

#include "common/message.h"
#include "mpi/core/runtime.h"

static bool is_fatal(const struct errhandler *blamed, const struct comm *comm)
{
    if (blamed)
        return blamed->fatal;
    if (!comm)
        comm = handle_find(MPI_COMM_SELF, HANDLE_COMM); /* exists only while MPI runs */
    return !comm || comm->errhandler->fatal;
}

int raise_error(const char *call, const struct comm *comm, int error)
{
    struct error_report report = error_take();
    if (is_fatal(report.handler, comm)) {
        message("%s: %s (%s)", call, report.detail, error_name(error));
        runtime_end_job(error);
    }
    return error;
}

int raise_unsupported(const char *call, const struct comm *comm, bool *named)
{
    if (!*named)
        message("%s is not supported (%s)", call, error_name(MPI_ERR_UNSUPPORTED_OPERATION));
    *named = true;
    if (is_fatal(NULL, comm))
        runtime_end_job(MPI_ERR_UNSUPPORTED_OPERATION);
    return MPI_ERR_UNSUPPORTED_OPERATION;
}

void explain_bad_handle(const char *parameter, const char *null_name)
{
    if (runtime_check() != MPI_SUCCESS)
        return; /* no handle is valid then, and that is the cause to give */
    error_describe("%s is %s", parameter, null_name ? null_name : "not valid, or has been freed");
}
