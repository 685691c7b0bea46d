#include "launcher/plan/rendezvous.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/settings.h"

enum { TORCH_DEFAULT_PORT = 29500 };

/* Scores how likely the other hosts are to reach this address of rank 0's host. Loopback scores 0.
 * An address that another host has too, as each has docker0's, scores 1. Of the rest, the best is
 * the one by which the user named the host, and then the one whose subnet most hosts share. IPv4
 * wins a tie. */
static long reachability(const struct in6_addr *address, const struct job *job,
                         const struct placement *placement, const struct host_network *networks)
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
        for (int i = 0; placement->ranks_on[h] && i < networks[h].interface_count; i++) {
            unique &= !IN6_ARE_ADDR_EQUAL(address, &networks[h].interfaces[i].address);
            shares_subnet |= netaddr_in_subnet(address, &networks[h].interfaces[i]);
        }
        neighbours += shares_subnet;
    }
    if (netaddr_is_loopback(address))
        return 0;
    long preference = 2 * (named ? job->hosts.count : neighbours) + IN6_IS_ADDR_V4MAPPED(address);
    return unique ? 2 + preference : 1;
}

/* Leaves `address` alone if the host has nothing better than loopback. */
static void choose_address(const struct job *job, const struct placement *placement,
                           const struct host_network *networks, char address[INET6_ADDRSTRLEN])
{
    const struct host_network *first = &networks[placement->ranks[0].host];
    struct netaddr_interface *own = alloc_zeroed((size_t)first->interface_count, sizeof *own);
    memcpy(own, first->interfaces, (size_t)first->interface_count * sizeof *own);
    int count = netaddr_filter(own, first->interface_count, setting_text(SETTING_TCP_IF_INCLUDE),
                               setting_text(SETTING_TCP_IF_EXCLUDE));
    long best = 0;
    for (int i = 0; i < count; i++) {
        long reach = reachability(&own[i].address, job, placement, networks);
        if (reach > best) {
            best = reach;
            netaddr_format(&own[i].address, address);
        }
    }
    free(own);
}

/* Consumes the assignment. */
static void add(struct strings *variables, char *assignment)
{
    strings_add(variables, assignment);
    free(assignment);
}

/* Open MPI 4 gives its mpirun's job id and address in this form. JAX expects rank 0 at that
 * address, and takes its port not from the text's end but from bits 12 to 23 of the id. */
static char *format_hnp_uri(const char *address, int port)
{
    bool is_v6 = strchr(address, ':');
    return alloc_format("OMPI_MCA_orte_hnp_uri=%d.0;%s%s%s:%d", (port - JAX_FIRST_PORT) << 12,
                        is_v6 ? "tcp6://[" : "tcp://", address, is_v6 ? "]" : "", port);
}

void rendezvous_add_variables(const struct job *job, const struct placement *placement,
                              const struct host_network *networks, struct strings *variables)
{
    int host = placement->ranks[0].host;
    char address[INET6_ADDRSTRLEN] = "127.0.0.1";
    if (placement->ranks_on[host] < placement->size)
        choose_address(job, placement, networks, address);
    add(variables, format_hnp_uri(address, networks[host].jax_port));
    add(variables, alloc_format("MUSTER_RESTART_COUNT=%d", job->restart_count));
    if (!job->torch_env)
        return;
    int port = networks[host].free_port;
    add(variables, alloc_format("MASTER_ADDR=%s", address));
    add(variables, alloc_format("MASTER_PORT=%d", port ? port : TORCH_DEFAULT_PORT));
    /* Programs log this, so it must not be the job's name, which admits a process to the job. */
    add(variables,
        alloc_format("TORCHELASTIC_RUN_ID=%lld-%d", (long long)job->started_at, getpid()));
    add(variables, alloc_format("TORCHELASTIC_RESTART_COUNT=%d", job->restart_count));
    add(variables, alloc_format("TORCHELASTIC_MAX_RESTARTS=%d", job->max_restarts));
}
