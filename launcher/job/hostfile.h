/* hostfile.h - reads a hostfile, in Open MPI's form or in Hydra's. Each line names one host:
 *     NAME[:SLOTS] [slots=N] [max_slots=N] [port=N] [username=U] */
#pragma once

#include "launcher/job/hosts.h"

/* Adds the file's hosts. Returns 0 or -errno; the cause names the file and the line. */
int hostfile_read(const char *path, struct hosts *hosts, struct cause *cause);
