/* hosts.h - a list of hosts, in the order first named.
 * Names are opaque. A host named again gets more slots, and so do other names for this machine. */
#pragma once

#include <stdbool.h>

#include "common/message.h"

enum { MAX_HOSTS = 100000, UNSTATED = -1 };

struct host {
    char *name;
    int port; /* for ssh; 0 for the default */
    bool is_local;
    int slots;         /* UNSTATED: as many as it has usable cores */
    bool slots_stated; /* the user gave a number, so going beyond it deserves a warning */
    int max_slots;     /* or UNSTATED */
    int index;         /* in the job's list; or, until it is merged into that, in its own */
};

/* A host's place in the list as it was written, repeats included. */
struct host_entry {
    struct host *host;
    int slots; /* 1 if unstated */
};

/* All zeros is an empty list. */
struct hosts {
    struct host **items;
    int count;
    struct host_entry *entries;
    int entry_count;
    bool from_file;

    void *by_name;
    struct host *local;
};

/* One naming of a host. */
struct host_spec {
    const char *name;
    int slots, max_slots; /* or UNSTATED */
    int port;
    int bare_slots;    /* what it counts for if it is the first, and states no slots */
    bool is_elsewhere; /* whatever its name */
};

/* These return 0 or -EINVAL. */
int hosts_add(struct hosts *hosts, const struct host_spec *spec, struct cause *cause);
/* Takes apart NAME, NAME:SLOTS, an IPv6 address, or [ADDRESS]:SLOTS, in place. */
int hosts_parse_word(char *word, struct host_spec *out, struct cause *cause);
/* Adds a list such as "a,b:4". */
int hosts_add_list(struct hosts *hosts, const char *list, struct cause *cause);
/* Adds the hosts of `part` and gives them their index in `all`. Slots from -H add up; a hostfile
 * describes its hosts, so naming it twice adds nothing. */
int hosts_merge(struct hosts *all, struct hosts *part, struct cause *cause);

/* Finds a host by name, whatever its port; or returns NULL. */
struct host *hosts_find(const struct hosts *hosts, const char *name);
void hosts_free(struct hosts *hosts);
