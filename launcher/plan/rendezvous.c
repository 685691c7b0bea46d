#include "launcher/plan/rendezvous.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"

/* Scores how likely the other hosts are to reach this address of rank 0's host. Loopback scores 0.
 * An address that another host has too, as each has docker0's, scores 1. Of the rest, the best is
 * the one by which the user named the host, and then the one whose subnet most hosts share. IPv4
 * wins a tie. */
static long reachability(const struct in6_addr *address, const struct job *job,
                         const struct placement *placement, const struct host_info *host_infos)
{
    long neighbours = 0;
    bool named = false, unique = true;
    for (int h = 0; h < job->hosts.count; h++) {
        if (h == placement->ranks[0].host) {
            struct in6_addr listed;
            named = netaddr_parse(job->hosts.items[h]->name, &listed) &&
                    IN6_ARE_ADDR_EQUAL(&listed, address);
            continue;
        }
        bool shares_subnet = false;
        for (int i = 0; placement->ranks_on[h] && i < host_infos[h].interface_count; i++) {
            unique &= !IN6_ARE_ADDR_EQUAL(address, &host_infos[h].interfaces[i].address);
            shares_subnet |= netaddr_in_subnet(address, &host_infos[h].interfaces[i]);
        }
        neighbours += shares_subnet;
    }
    if (netaddr_is_loopback(address))
        return 0;
    long preference = 2 * (named ? job->hosts.count : neighbours) + IN6_IS_ADDR_V4MAPPED(address);
    return unique ? 2 + preference : 1;
}

void torch_add_master_address(const struct job *job, const struct placement *placement,
                              const struct host_info *host_infos, struct strings *variables)
{
    int host = placement->ranks[0].host;
    const struct host_info *master = &host_infos[host];
    struct netaddr_interface *own = alloc_zeroed((size_t)master->interface_count, sizeof *own);
    memcpy(own, master->interfaces, (size_t)master->interface_count * sizeof *own);
    int count = netaddr_filter(own, master->interface_count, setting_text(SETTING_TCP_IF_INCLUDE),
                               setting_text(SETTING_TCP_IF_EXCLUDE));
    char address[INET6_ADDRSTRLEN] = "127.0.0.1";
    long best = 0;
    for (int i = 0; i < count && placement->ranks_on[host] < placement->size; i++) {
        long reach = reachability(&own[i].address, job, placement, host_infos);
        if (reach > best) {
            best = reach;
            netaddr_format(&own[i].address, address);
        }
    }
    free(own);

    char assignment[64];
    snprintf(assignment, sizeof assignment, "MASTER_ADDR=%s", address);
    strings_add(variables, assignment);
    snprintf(assignment, sizeof assignment, "MASTER_PORT=%d", master->free_port);
    strings_add(variables, assignment);
}
