/* policy.h - how ranks are to be mapped to hosts, numbered and bound, and the parsers of
 * --map-by, --rank-by and --bind-to. A zero in a number means that it is unstated. */
#pragma once

#include "launcher/os/topology.h"

struct policy {
    /* Which host each rank goes to */
    enum {
        HOSTS_BY_SLOT, /* fill each host before the next */
        HOSTS_BY_NODE, /* one rank to each host in turn */
        HOSTS_BY_SPAN, /* evenly over the objects of all hosts */
        HOSTS_BY_LINE, /* --map-by seq: one rank for each entry of the host list */
    } hosts_by;
    bool wraps;   /* as Hydra does: fill each entry of the host list, and start again at the end */
    int ppn;      /* -ppn: the ranks for each entry, in place of its slots */
    int per_host; /* -N: the ranks for each host */
    enum { OVERSUBSCRIBE_WARNS, OVERSUBSCRIBE_FREELY, OVERSUBSCRIBE_NEVER } oversubscribe;
    bool skips_local;  /* --nolocal */
    int default_slots; /* for a host that states none; otherwise its CPUs are counted */
    char *file;        /* a rankfile, or with HOSTS_BY_LINE a hostfile; or NULL */

    /* Where on its host */
    bool map_stated;
    enum level map_level;  /* ranks are mapped round-robin to the objects of this level */
    int per_object;        /* ppr:N: each object gets this many before the next gets any */
    int cpus_per_rank;     /* PE=N */
    bool counts_hwthreads; /* a CPU is a hardware thread, and not a core */
    char *cpu_set;         /* the only CPUs to use, as cpu_choice_mark takes them; or NULL */

    /* The order in which the mapped ranks are numbered. From RANK_BY_OBJECT on, it depends on the
     * hosts' topologies. */
    enum {
        RANK_AS_MAPPED,
        RANK_BY_SLOT,   /* host by host */
        RANK_BY_NODE,   /* round-robin over the hosts */
        RANK_BY_OBJECT, /* host by host, and round-robin over each host's objects */
        RANK_BY_SPAN,   /* round-robin over the objects of all hosts */
        RANK_BY_FILL,   /* host by host, and object by object */
    } rank_by;
    enum level rank_level; /* the level of those objects; LEVEL_COUNT means map_level */

    /* Which CPUs each rank is bound to */
    enum {
        BIND_UNSTATED,
        BIND_NONE,
        BIND_TO_LEVEL,    /* to an object of bind_level */
        BIND_TO_EACH_CPU, /* :ordered: to one CPU each, in the order of cpu_set */
        BIND_TO_LISTS,    /* to the next of cpu_lists */
        BIND_TO_DOMAINS,  /* Intel's way: to domain_size adjacent objects of bind_level */
    } bind;
    enum level bind_level;
    bool lists_are_intels; /* so they repeat, and CPUs that are not usable are no error */
    char *cpu_lists; /* the kernel's numbers for each of a host's ranks, as in "0+2,4-7"; or NULL */
    int domain_size; /* 0 for an equal share of the host */
    /* Ranks go to the packages in equal blocks, or in turn, or fill one before the next. */
    enum { DOMAINS_BUNCHED, DOMAINS_SCATTERED, DOMAINS_COMPACT } domain_order;
    /* What to do if more ranks are bound to an object than it has CPUs. */
    enum { OVERLOAD_WARNS, OVERLOAD_FREELY, OVERLOAD_NEVER } overload;
};

#define POLICY_DEFAULT ((struct policy){ .map_level = LEVEL_HOST })

/* The values of --map-by, --rank-by and --bind-to. They return 0 or -EINVAL. */
int policy_parse_map(struct policy *policy, const char *text, struct cause *cause);
int policy_parse_rank(struct policy *policy, const char *text, struct cause *cause);
int policy_parse_bind(struct policy *policy, const char *text, struct cause *cause);
/* These two take parts of such values, and return false if the text is malformed. */
bool policy_parse_level(const char *word, enum level *out);
bool policy_parse_lists(struct policy *policy, const char *text);

/* Copies from `defaults` whatever does not conflict with `stated`, and frees the rest of
 * `defaults`. */
void policy_apply_defaults(struct policy *stated, struct policy *defaults);

/* The level that counts as one CPU. */
static inline enum level policy_unit(const struct policy *policy)
{
    return policy->counts_hwthreads ? LEVEL_HWTHREAD : LEVEL_CORE;
}
