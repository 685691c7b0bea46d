/* policy.h - how ranks are to be mapped, numbered and bound, and the words that say so. */
#pragma once

#include "launcher/os/topology.h"

struct policy {
    /* Which host each rank goes to */
    enum { HOSTS_BY_SLOT, HOSTS_BY_NODE, HOSTS_BY_SPAN, HOSTS_BY_LINE } hosts_by;
    bool wraps;   /* as Hydra does: take each turn's slots in order, and start again at the end */
    int ppn;      /* -ppn: the slots of every turn; or 0 */
    int per_host; /* -N: or 0 */
    enum { OVERSUBSCRIBE_WARNS, OVERSUBSCRIBE_FREELY, OVERSUBSCRIBE_NEVER } oversubscribe;
    bool skips_local;
    int default_slots; /* or 0 for the host's CPUs */
    char *file;        /* a rankfile, or with HOSTS_BY_LINE a hostfile; or NULL */

    /* Where on that host */
    bool map_stated;
    enum level map_level; /* ranks go round these objects */
    int per_object;       /* ppr: fill each with this many; or 0 */
    int cpus_per_rank;    /* PE: the CPUs for each rank; or 0 */
    bool counts_hwthreads;
    char *cpu_set; /* or NULL */

    enum {
        RANK_AS_MAPPED,
        RANK_BY_SLOT,
        RANK_BY_NODE,
        RANK_BY_OBJECT,
        RANK_BY_SPAN,
        RANK_BY_FILL
    } rank_by;
    enum level rank_level; /* for the last three; LEVEL_COUNT means the map's */

    enum { BIND_UNSTATED, BIND_NONE, BIND_TO_LEVEL, BIND_TO_EACH_CPU } bind;
    enum level bind_level;
    enum { OVERLOAD_WARNS, OVERLOAD_FREELY, OVERLOAD_NEVER } overload;
};

#define POLICY_DEFAULT ((struct policy){ .map_level = LEVEL_HOST })

/* The values of --map-by, --rank-by and --bind-to. They return 0 or -EINVAL. */
int policy_parse_map(struct policy *policy, const char *text, struct cause *cause);
int policy_parse_rank(struct policy *policy, const char *text, struct cause *cause);
int policy_parse_bind(struct policy *policy, const char *text, struct cause *cause);

/* Fills in from `defaults`, which it consumes, whatever does not go against what is stated. */
void policy_apply_defaults(struct policy *stated, struct policy *defaults);

/* What one CPU is, in counts and lists of them. */
static inline enum level policy_unit(const struct policy *policy)
{
    return policy->counts_hwthreads ? LEVEL_HWTHREAD : LEVEL_CORE;
}
