/* gpu_stats.h - what a program and its user are told about GPUs. */
#pragma once

#include <stddef.h>

enum gpu_path {
    GPU_PATH_NONE,
    GPU_PATH_IPC,
    GPU_PATH_STAGED,
    GPU_PATH_FABRIC,
    GPU_PATH_NCCL,
    GPU_PATH_COUNT
};

/* This rank's sends, receives and collectives so far. */
extern size_t gpu_stats_counts[GPU_PATH_COUNT];

/* For --report-transports: what may be used, and at the end what was. */
void gpu_stats_report_paths(void);
void gpu_stats_report_counts(void);
