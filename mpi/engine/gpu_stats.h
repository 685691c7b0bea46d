/* gpu_stats.h - counts the paths that GPU buffers take, for --report-transports and MPI_T. */
#pragma once

#include "mpi/engine/engine.h"

enum gpu_path {
    GPU_PATH_NONE,
    GPU_PATH_IPC,
    GPU_PATH_STAGED,
    GPU_PATH_FABRIC,
    GPU_PATH_NCCL,
    GPU_PATH_COUNT
};

/* How many of this process's sends, receives and collectives have taken each path. */
extern size_t gpu_stats_counts[GPU_PATH_COUNT];

/* At the start, rank 0 prints which paths may be used. */
void gpu_stats_report_paths(const struct engine *engine);
/* At the end, each rank prints its counts. */
void gpu_stats_report_counts(void);
