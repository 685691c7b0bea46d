/* oversubscription.h - whether this host has more ranks than usable CPUs. */
#pragma once

#include "pmi/client.h"

/* As this rank sees it, which decides how it waits. */
extern bool crowding_is_seen;
/* As the host's first rank does. Ranks may be bound differently, and must choose one algorithm. */
extern bool crowding_is_agreed;

/* These go before and after the job's first fence. */
int crowding_measure(const struct pmi_job *job, struct cause *cause);
int crowding_agree(struct cause *cause);
