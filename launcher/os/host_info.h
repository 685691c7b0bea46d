/* host_info.h - what an agent finds out about its host, for the head to place ranks by.
 * Its encoding is the body of CONTROL_HOST_INFO. */
#pragma once

#include "launcher/os/topology.h"

struct host_info {
    struct topology topology;
    int cpu_quota; /* how many CPUs the cgroup allows; INT_MAX if it sets no limit */
};

/* In the agent. The topology comes from hwloc, whose own variables, such as HWLOC_SYNTHETIC, can
 * stand in for the machine. Where there is no hwloc, it comes from sysfs.
 * Returns 0 or -errno. Call host_info_free either way, and after host_info_decode. */
int host_info_gather(struct host_info *out, struct cause *cause);
void host_info_encode(const struct host_info *host_info, struct buffer *out);
void host_info_decode(struct wire_reader *in, struct host_info *out);
void host_info_free(struct host_info *host_info);
