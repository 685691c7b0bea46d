/* gpu_stats.h - what a program and its user are told about GPUs. */
#pragma once

#include <stddef.h>

enum gpu_path { PATH_NONE, PATH_IPC, PATH_STAGED, PATH_FABRIC, PATH_NCCL, PATH_COUNT };

/* This rank's sends, receives and collectives so far. */
extern size_t support_counts[PATH_COUNT];

/* For --report-transports: what may be used, and at the end what was. */
void support_report_paths(void);
void support_report_counts(void);
