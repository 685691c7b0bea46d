/* oversubscription.h - whether this host has more ranks than usable CPUs. */
#pragma once

#include "pmi/client.h"

/* As this rank sees it, which decides how it waits. */
extern bool oversubscription_seen;
/* As the host's first rank does. Ranks may be bound differently, and must choose one algorithm. */
extern bool oversubscription_agreed;

/* These go before and after the job's first fence. */
int oversubscription_measure(const struct pmi_job *job, struct cause *cause);
int oversubscription_agree(struct cause *cause);
