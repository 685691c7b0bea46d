#include "mpi/tool/cvar.h"

#include <stdio.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/coll/algorithm.h"
#include "mpi/core/runtime.h"
#include "mpi/engine/engine.h"
#include "transport/gpu/device.h"

#define BOOLEAN ((MPI_T_enum)1)

enum { TEXT_SIZE = 4096 };
enum { LOCAL = 0, SWITCH = 1, SAME_FOR_ALL = 2, ANY_TIME = 4 };

/* The library's settings. Those with no row are mpirun's. */
static const struct {
    const char *description;
    int traits;
} rows[SETTING_COUNT] = {
    [SETTING_PML] = { "The transport between hosts: ob1, cm or ucx", SAME_FOR_ALL },
    [SETTING_BTL] = { "The transports to allow, or after ^ to exclude", SAME_FOR_ALL },
    [SETTING_TCP_IF_INCLUDE] = { "The interfaces or subnets to use", LOCAL },
    [SETTING_TCP_IF_EXCLUDE] = { "The interfaces or subnets to avoid", LOCAL },
    [SETTING_TCP_PORT_MIN] = { "The first port to listen on", LOCAL },
    [SETTING_TCP_PORT_COUNT] = { "The number of ports from that one on", LOCAL },
    [SETTING_PORT_RANGE] = { "The ports to listen on", LOCAL },
    [SETTING_MTL] = { "With pml cm, ofi forces libfabric", SAME_FOR_ALL },
    [SETTING_OFI_INCLUDE] = { "The providers that libfabric may use", SAME_FOR_ALL },
    [SETTING_OFI_EXCLUDE] = { "The providers that libfabric may not use", SAME_FOR_ALL },
    [SETTING_OFI_LIBRARY] = { "The path of libfabric", LOCAL },
    [SETTING_UCX_LIBRARY] = { "The path of libucp", LOCAL },
    [SETTING_FABRIC_CHECK_TIMEOUT] = { "The seconds allowed for a fabric's check", SAME_FOR_ALL },
    [SETTING_REPORT_TRANSPORTS] = { "Whether to print the transports in use", SWITCH },
    [SETTING_SPIN_US] = { "The microseconds that a wait spins before it sleeps", ANY_TIME },
    [SETTING_PROGRESS_THREAD] = { "Whether messages move outside MPI calls", SWITCH },
    [SETTING_SHM_PULL] = { "Whether ranks may use process_vm_readv", SWITCH },
    [SETTING_BACKTRACE] = { "Whether a crash gives a backtrace", SWITCH },
    [SETTING_EAGER_BUDGET] = { "The bytes of unexpected messages to buffer", SAME_FOR_ALL },
    [SETTING_COLL_ALGORITHMS] = { "The collective algorithms to use", SAME_FOR_ALL | ANY_TIME },
    [SETTING_GPU] = { "Whether to load the CUDA driver", SWITCH | SAME_FOR_ALL },
    [SETTING_GPU_IPC] = { "Whether to use CUDA IPC", SWITCH },
    [SETTING_GPU_FABRIC] = { "Whether to pass GPU buffers to a fabric", SWITCH },
    [SETTING_GPU_CACHE_SIZE] = { "The allocations that stay mapped or registered", LOCAL },
    [SETTING_GPU_NCCL] = { "Whether to use NCCL", SWITCH | SAME_FOR_ALL },
    [SETTING_GPU_NCCL_FROM] = { "The fewest bytes for which NCCL is used", SAME_FOR_ALL },
    [SETTING_NCCL_LIBRARY] = { "The path of libnccl", LOCAL },
    [SETTING_PMIX_LIBRARY] = { "The path of libpmix", LOCAL },
};

static bool is_int(enum setting setting)
{
    return rows[setting].traits & SWITCH || setting_is_number(setting);
}

int cvar_describe(int index, char *name, int *name_length, int *verbosity, MPI_Datatype *type,
                  MPI_T_enum *values, char *description, int *description_length, int *bind,
                  int *scope)
{
    if ((unsigned)index >= SETTING_COUNT)
        return MPI_T_ERR_INVALID_INDEX;
    const char *text = rows[index].description;
    TOOL_PUT_TEXT(setting_name(index), name, name_length);
    TOOL_PUT_TEXT(text ? text : "See man mpirun", description, description_length);
    TOOL_PUT(verbosity, text ? MPI_T_VERBOSITY_USER_BASIC : MPI_T_VERBOSITY_USER_ALL);
    TOOL_PUT(type, is_int(index) ? MPI_INT : MPI_CHAR);
    TOOL_PUT(values, rows[index].traits & SWITCH ? BOOLEAN : MPI_T_ENUM_NULL);
    TOOL_PUT(bind, MPI_T_BIND_NO_OBJECT);
    TOOL_PUT(scope, !text                               ? MPI_T_SCOPE_READONLY
                    : rows[index].traits & SAME_FOR_ALL ? MPI_T_SCOPE_ALL_EQ
                                                        : MPI_T_SCOPE_LOCAL);
    return MPI_SUCCESS;
}

int cvar_find(const char *name, int *index)
{
    for (int i = 0; i < SETTING_COUNT; i++)
        if (strcmp(name, setting_name(i)) == 0)
            return tool_count(i, index);
    return MPI_T_ERR_INVALID_NAME;
}

int cvar_open(int index, MPI_T_cvar_handle *handle, int *count)
{
    if ((unsigned)index >= SETTING_COUNT)
        return MPI_T_ERR_INVALID_INDEX;
    enum setting *setting = alloc_zeroed(1, sizeof *setting);
    *setting = index;
    *handle = tool_add_handle(TOOL_CVAR_HANDLE, setting);
    return tool_count(is_int(index) ? 1 : TEXT_SIZE, count);
}

int cvar_close(MPI_T_cvar_handle *handle)
{
    if (!tool_find(*handle, TOOL_CVAR_HANDLE))
        return MPI_T_ERR_INVALID_HANDLE;
    *handle = tool_free_handle(*handle);
    return MPI_SUCCESS;
}

int cvar_read(MPI_T_cvar_handle handle, void *out)
{
    const enum setting *setting = tool_find(handle, TOOL_CVAR_HANDLE);
    if (!setting)
        return MPI_T_ERR_INVALID_HANDLE;
    if (!is_int(*setting))
        snprintf(out, TEXT_SIZE, "%s", setting_text(*setting));
    else
        *(int *)out =
            setting_is_number(*setting) ? (int)setting_number(*setting) : setting_is_on(*setting);
    return MPI_SUCCESS;
}

int cvar_write(MPI_T_cvar_handle handle, const void *value)
{
    const enum setting *setting = tool_find(handle, TOOL_CVAR_HANDLE);
    if (!setting || !rows[*setting].description)
        return setting ? MPI_T_ERR_CVAR_SET_NEVER : MPI_T_ERR_INVALID_HANDLE;
    bool has_been_used = runtime_state.is_running || runtime_state.phase != WORLD_NOT_STARTED ||
                         (*setting == SETTING_GPU && gpu_was_sought); /* by a query for support */
    if (has_been_used && !(rows[*setting].traits & ANY_TIME))
        return MPI_T_ERR_CVAR_SET_NOT_NOW;
    char text[TEXT_SIZE];
    int length = is_int(*setting) ? snprintf(text, sizeof text, "%d", *(const int *)value)
                                  : snprintf(text, sizeof text, "%s", (const char *)value);
    const char *old = setting_text(*setting);
    struct cause cause;
    if (length >= TEXT_SIZE || setting_override(*setting, text) < 0)
        return MPI_T_ERR_INVALID;
    if (*setting == SETTING_COLL_ALGORITHMS && algorithm_configure(&cause) < 0) {
        if (setting_override(*setting, old) == 0)
            (void)algorithm_configure(&cause); /* if the old value is bad too, MPI_Init says so */
        return MPI_T_ERR_INVALID;
    }
    if (runtime_engine)
        runtime_engine->spin_ns = setting_number(SETTING_SPIN_US) * 1000;
    return MPI_SUCCESS;
}

int cvar_describe_enum(MPI_T_enum values, int *count, char *name, int *name_length)
{
    if (values != BOOLEAN)
        return MPI_T_ERR_INVALID_HANDLE;
    TOOL_PUT(count, 2);
    TOOL_PUT_TEXT("boolean", name, name_length);
    return MPI_SUCCESS;
}

int cvar_describe_item(MPI_T_enum values, int index, int *value, char *name, int *name_length)
{
    if (values != BOOLEAN || (index != 0 && index != 1))
        return values != BOOLEAN ? MPI_T_ERR_INVALID_HANDLE : MPI_T_ERR_INVALID_INDEX;
    TOOL_PUT(value, index);
    TOOL_PUT_TEXT(index ? "true" : "false", name, name_length);
    return MPI_SUCCESS;
}
