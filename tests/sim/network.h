/* network.h - the simulated transport. It takes every liberty that transport.h gives, and fails the
 * test if the engine breaks a rule there, such as by not repeating a busy send.
 *
 * A process's name is job 1 or 2 and a rank, and sim_name_of says which for each rank of the run.
 */
#pragma once

#include "tests/sim/sim.h"

extern const struct transport_ops network_transport;

/* Call these before the first transport is created, and after the last is destroyed. */
void network_open(const struct sim_options *options);
/* This adds what only the whole job has to `total`. */
void network_close(struct sim_counts *total);
const struct sim_counts *network_counts_of(int rank);

static inline unsigned sim_disturbs_one_in(const struct sim_options *options)
{
    return options->disturbs_one_in ? options->disturbs_one_in : 2;
}

static inline struct proc_name sim_name_of(const struct sim_options *options, int rank)
{
    return options->second_job && rank >= options->second_job
               ? (struct proc_name){ 2, rank - options->second_job }
               : (struct proc_name){ 1, rank };
}
