/* hosts.h - a list of hosts, in the order in which they were first named.
 * Names are not resolved. Naming a host again adds to its slots, and all the names of this machine
 * count as one host. The list also keeps each entry as it was written, since Hydra's placement and
 * --map-by seq follow that order. */
#pragma once

#include <stdbool.h>

#include "common/message.h"

enum { MAX_HOSTS = 100000, UNSTATED = -1 };

/* What earlier attempts of the job have shown of a host. All zeros is one that they did not use. */
struct host_history {
    int ranks;            /* in the last attempt that launched any */
    int slots;            /* as they were counted, or else the most ranks that it has had */
    bool was_lost;        /* and has not served an attempt to its end since */
    int64_t preempted_at; /* by now_ns(); or 0 */
};

struct host {
    char *name;
    int port;          /* for ssh; 0 for the default */
    bool is_local;     /* it is this machine, so no remote command is needed */
    int slots;         /* UNSTATED: as many as it has usable cores */
    bool slots_stated; /* the user gave a number, so going beyond it deserves a warning */
    int max_slots;     /* or UNSTATED */
    int job_cpus;      /* how many CPUs Slurm has given the job there; or 0 */
    int counted_slots; /* from the launch: its slots, or a guess if the placement needed none */
    int busy;          /* for a spawned job: how many ranks the other jobs have there */
    int index;         /* in the job's list; or, until it is merged into that, in its own */
    bool is_left_out;  /* of the present attempt, by a restart */
    bool is_unready;   /* by its backend's list, so a restart takes it only as a last resort */
    struct host_history history;
};

/* One item of a host list, or one line of a hostfile. Several may name the same host. */
struct host_entry {
    struct host *host;
    int slots; /* 1 if unstated */
};

/* All zeros is an empty list. */
struct hosts {
    struct host **items; /* the distinct hosts */
    int count;
    struct host_entry *entries;
    int entry_count;
    bool from_file;

    void *by_name;      /* a tsearch tree, which owns the hosts */
    struct host *local; /* this machine; or NULL */
};

/* What one entry says about its host, as the input of hosts_add. */
struct host_spec {
    const char *name;
    int slots, max_slots; /* or UNSTATED */
    int port;
    int bare_slots;    /* the slots of a new host, if the entry states none */
    bool is_elsewhere; /* it is not this machine, even if it has this one's name */
};

/* These four return 0 or -EINVAL. */
int hosts_add(struct hosts *hosts, const struct host_spec *spec, struct cause *cause);
/* Parses NAME, NAME:SLOTS, an IPv6 address, or [ADDRESS]:SLOTS. It changes `word`, and `out` points
 * into it. */
int hosts_parse_word(char *word, struct host_spec *out, struct cause *cause);
/* Adds a list such as "a,b:4". */
int hosts_add_list(struct hosts *hosts, const char *list, struct cause *cause);
/* Adds the hosts of `part` to `all`, and sets their `index` to that in `all`. Slots from -H add up.
 * Those from a hostfile do not, since two programs may name the same file. */
int hosts_merge(struct hosts *all, struct hosts *part, struct cause *cause);

/* Finds a host by name, whatever its port; or returns NULL. */
struct host *hosts_find(const struct hosts *hosts, const char *name);
/* Finds the host that has the name and port of one from another list; or returns NULL. */
struct host *hosts_find_same(const struct hosts *hosts, const struct host *key);
/* Like hosts_find, but one of the two names may also lack the end of the other's domain. */
struct host *hosts_match(const struct hosts *hosts, const char *name);
/* Gives the hosts of a new list the history that they have in `old`. Returns whether the lists
 * differ. */
bool hosts_carry_history(const struct hosts *old, struct hosts *fresh);
/* Returns false if another of the hosts has that name. */
bool hosts_rename(struct hosts *hosts, struct host *host, const char *name);
/* Adds an entry for one of the list's own hosts, and leaves that host's slots alone. */
void hosts_add_entry(struct hosts *hosts, struct host *host, int slots);
void hosts_free(struct hosts *hosts);
