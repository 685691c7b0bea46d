/* launch.h - what the head tells an agent to start: the body of FRAME_LAUNCH. */
#pragma once

#include "common/text.h"
#include "common/wire.h"

enum { MAX_RANKS = 1000000 };

struct launch {
    char *job_name;
    char *mapping; /* see pmi/mapping.h */
    int job_size;
    char *directory;
    struct strings argv;
    struct strings forced;   /* NAME=VALUE that ranks get whatever their host has */
    struct strings defaults; /* NAME=VALUE for where their host has no value */
    int rank_count;
    int *ranks; /* this host's, in rising order */
};

void launch_encode(const struct launch *launch, struct buffer *out);
/* Leaves the reader failed if the message is malformed. Call launch_free either way. */
void launch_decode(struct wire_reader *in, struct launch *out);
void launch_free(struct launch *launch);
