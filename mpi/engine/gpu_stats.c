#include "mpi/engine/gpu_stats.h"

#include <mpi.h>
#include <string.h>

#include "common/settings.h"
#include "mpi/core/runtime.h"
#include "mpi/engine/transport_set.h"
#include "transport/gpu/device.h"

size_t support_counts[PATH_COUNT];

__attribute__((visibility("default"))) int MPIX_Query_cuda_support(void)
{
    gpu_load();
    return gpu_has_driver;
}

void support_report_paths(void)
{
    if (!gpu_has_driver || runtime_job.rank != 0 || !setting_is_on(SETTING_REPORT_TRANSPORTS))
        return;
    message("GPU buffers, with %s: %s over shm, %s over the network, and %s for long collectives",
            gpu_load(), setting_is_on(SETTING_GPU_IPC) ? "IPC" : "staging",
            transports_take_gpu_memory() ? "no copy" : "staging",
            setting_is_on(SETTING_GPU_NCCL) ? "NCCL" : "messages");
}

void support_report_counts(void)
{
    const size_t *n = support_counts;
    if (n[PATH_IPC] + n[PATH_STAGED] + n[PATH_FABRIC] + n[PATH_NCCL] &&
        setting_is_on(SETTING_REPORT_TRANSPORTS))
        message("GPU buffers moved: ipc %zu, staged %zu, fabric %zu, nccl %zu", n[PATH_IPC],
                n[PATH_STAGED], n[PATH_FABRIC], n[PATH_NCCL]);
    memset(support_counts, 0, sizeof support_counts);
}
