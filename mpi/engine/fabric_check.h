/* fabric_check.h - has a job's fabric prove that it works, and brings all ranks to one verdict.
 *
 * A port can be active while the network drops its packets. So each rank that has opened a fabric
 * probes one rank on the next host that has the same (fabric_probe.h), and raises a flag if that
 * fails. If any rank has, all publish what they found. After a fence rank 0 reads the findings, and
 * after another every rank reads its verdict. Only the launcher is trusted to carry those, since
 * TCP between the ranks may be blocked too.
 *
 * One failed probe condemns the fabric for the whole job, because it leaves unknown which other
 * pairs of hosts would work. */
#pragma once

#include "mpi/engine/engine.h"
#include "mpi/engine/fabric_probe.h"

struct fabric_check {
    /* The caller fills in these three. */
    struct transport *fabric; /* NULL if this rank has none */
    bool is_required;         /* this rank has no TCP to use instead */
    const char *why_unopened; /* NULL unless this rank has tried to open a fabric, and failed */

    bool has_failed; /* no rank may use a fabric */
    /* Why that is, or else why some rank could not open one. It is empty except at rank 0. */
    struct cause reason;
    struct fabric_probe *probe; /* for the caller to destroy, after a fabric that has failed */
};

/* Every rank of the job calls this, between the first fence and the start of the transports. If a
 * fabric fails that some rank requires, it ends the job. Returns 0, or -errno if the launcher is
 * lost. */
int fabric_check_run(struct engine *engine, struct fabric_check *check);
