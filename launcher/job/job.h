/* job.h - what the user asked for: options, hostfile and environment as one description. */
#pragma once

#include "common/text.h"
#include "launcher/job/hosts.h"

enum map_by { MAP_BY_SLOT, MAP_BY_NODE };

struct job {
    enum { JOB_RUN, JOB_SHOW_HELP, JOB_SHOW_VERSION } action;
    struct strings argv;
    int rank_count; /* 0: one for each slot */
    struct hosts hosts;
    bool from_hostfile;
    enum map_by map_by;
    struct strings variables; /* NAME=VALUE, from -x */
};
