#include "mpi/engine/gpu_stats.h"

#include <mpi.h>

#include "common/settings.h"
#include "transport/gpu/device.h"

size_t gpu_stats_counts[GPU_PATH_COUNT];

__attribute__((visibility("default"))) int MPIX_Query_cuda_support(void)
{
    gpu_load();
    return gpu_has_driver;
}

void gpu_stats_report_paths(const struct engine *engine)
{
    if (!gpu_has_driver || engine_self(engine) != 0 || !setting_is_on(SETTING_REPORT_TRANSPORTS))
        return;
    message("GPU buffers, with %s: %s over shm, %s over the network, and %s for long collectives",
            gpu_load(), setting_is_on(SETTING_GPU_IPC) ? "IPC" : "staging",
            transport_set_takes_gpu_memory(&engine->transports) ? "no copy" : "staging",
            setting_is_on(SETTING_GPU_NCCL) ? "NCCL" : "messages");
}

void gpu_stats_report_counts(void)
{
    const size_t *n = gpu_stats_counts;
    if (n[GPU_PATH_IPC] + n[GPU_PATH_STAGED] + n[GPU_PATH_FABRIC] + n[GPU_PATH_NCCL] &&
        setting_is_on(SETTING_REPORT_TRANSPORTS))
        message("GPU buffers moved: ipc %zu, staged %zu, fabric %zu, nccl %zu", n[GPU_PATH_IPC],
                n[GPU_PATH_STAGED], n[GPU_PATH_FABRIC], n[GPU_PATH_NCCL]);
}
