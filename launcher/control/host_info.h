/* host_info.h - what an agent finds out about its host when asked: the body of FRAME_SURVEY. */
#pragma once

#include "common/netaddr.h"
#include "launcher/os/topology.h"

struct survey {
    struct topology topology;
    int cpu_quota; /* INT_MAX if there is none */
    struct netaddr_interface *interfaces;
    int interface_count;
    uint16_t free_port;
};

/* In the agent. hwloc's own variables, such as HWLOC_SYNTHETIC, can stand in for the machine.
 * Returns 0 or -errno. Call survey_free either way, and after survey_decode. */
int survey_take(struct survey *out, bool with_network, struct cause *cause);
void survey_encode(const struct survey *survey, struct buffer *out);
void survey_decode(struct wire_reader *in, struct survey *out);
void survey_free(struct survey *survey);
