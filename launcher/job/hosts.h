/* hosts.h - the hosts that a job may use, in the order first named.
 * Names are opaque. A host named again gets more slots, and so do other names for this machine. */
#pragma once

#include "common/message.h"
#include "common/netaddr.h"

enum { MAX_HOSTS = 100000, UNSTATED = -1 };

struct host {
    char *name;
    int port; /* for ssh; 0 for the default */
    bool is_local;
    int slots;         /* UNSTATED: as many as it has usable CPUs */
    bool slots_stated; /* the user gave a number, so going beyond it deserves a warning */
    int max_slots;     /* or UNSTATED */
};

/* All zeros is an empty list. */
struct hosts {
    struct host **items;
    int count;

    void *by_name;
    struct host *local;
    struct netaddr_interface *interfaces;
    int interface_count; /* 0 until first needed */
};

/* One naming of a host. */
struct mention {
    const char *name;
    int slots, max_slots; /* or UNSTATED */
    int port;
    int bare_slots; /* what it counts for if it is the first, and states no slots */
};

/* These return 0 or -EINVAL. */
int hosts_add(struct hosts *hosts, const struct mention *mention, struct cause *cause);
/* Takes apart NAME, NAME:SLOTS, an IPv6 address, or [ADDRESS]:SLOTS, in place. */
int hosts_parse_word(char *word, struct mention *out, struct cause *cause);
/* Adds a list such as "a,b:4". */
int hosts_add_list(struct hosts *hosts, const char *list, struct cause *cause);
void hosts_free(struct hosts *hosts);
