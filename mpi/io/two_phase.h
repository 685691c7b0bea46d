/* two_phase.h - collective I/O, in which a few ranks, the aggregators, access the file for all.
 *
 * A rank takes part if its access has many short runs. Any other does its own access afterwards,
 * and so do all if no two accesses interleave. The span of the accesses is cut into a domain for
 * each aggregator, which works through it in rounds. A round covers one chunk of each domain, which
 * starts at the next byte that any rank wants, and is no longer than the hint cb_buffer_size.
 *
 *     rank                                      aggregator
 *       |<====== allreduce: where each chunk starts ======>|
 *       |<====== allreduce: how many ranks want it =======>|  It serves them one at a time,
 *       |-- a header, and its runs in the chunk ---------->|  so it needs room for only one.
 *       |<- - - - - - - - the data - - - - - - - - - - - ->|
 *
 * An aggregator writes just the bytes that it was sent, and never a hole. If it meets an error or
 * the end of the file, the transfer of every rank stops at that offset. */
#pragma once

#include "mpi/io/transfer.h"

/* Runs that are this few, or on average this long, cost more to exchange than their system calls.
 */
enum { TWO_PHASE_FEW_RUNS = 8, TWO_PHASE_LONG_READ = 8 << 10, TWO_PHASE_LONG_WRITE = 16 << 10 };

/* It is collective. Returns false if it has left this rank to do its own access. */
bool two_phase_transfer(struct transfer *t);
