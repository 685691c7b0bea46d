#include "mpi/core/tool.h"

#include <stdatomic.h>
#include <stddef.h>

static atomic_int users;
static char empty_session;

int tool_init(int required, int *provided)
{
    if (!provided)
        return MPI_T_ERR_INVALID;
    users++;
    *provided = required;
    return MPI_SUCCESS;
}

int tool_result(int code)
{
    return users > 0 ? code : MPI_T_ERR_NOT_INITIALIZED;
}

static int check(const void *pointer)
{
    return tool_result(pointer ? MPI_SUCCESS : MPI_T_ERR_INVALID);
}

int tool_finalize(void)
{
    int rc = tool_result(MPI_SUCCESS);
    users -= rc == MPI_SUCCESS;
    return rc;
}

int tool_count_none(int *count)
{
    if (count)
        *count = 0;
    return check(count);
}

int tool_open_session(MPI_T_pvar_session *out)
{
    if (out)
        *out = (MPI_T_pvar_session)&empty_session;
    return check(out);
}

int tool_close_session(MPI_T_pvar_session *session)
{
    if (!session || (char *)*session != &empty_session)
        return tool_result(MPI_T_ERR_INVALID_SESSION);
    *session = MPI_T_PVAR_SESSION_NULL;
    return check(session);
}

int tool_control(MPI_T_pvar_handle handle)
{
    return tool_result(handle == MPI_T_PVAR_ALL_HANDLES ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE);
}
