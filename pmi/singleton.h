/* singleton.h - the mpirun that a process starts for itself, to spawn or to publish a name, if its
 * launcher is not Muster's or it has none.
 *
 * That mpirun runs a job of one rank, which only stands for this process. The rank hands over its
 * PMI-1 socket, and exits once this process has finalized or died (launcher/head/singleton.h).
 * In the end, mpirun sends its exit status as one byte. */
#pragma once

#include "common/cause.h"
#include "pmi/pmi1_connection.h"

/* Makes mpirun serve its parent, to which it has a socket in this descriptor. */
#define SINGLETON_OPTION "--serve-singleton"
enum { SINGLETON_FD = 3 };

/* Returns NULL if no mpirun has been started. */
struct pmi1_connection *singleton_connection(void);
/* Starts one if there is none. Returns 0 or -errno. */
int singleton_start(struct cause *cause);
/* Waits for any such mpirun, and so for all that it has spawned. If that has failed, this process
 * exits with its status. */
void singleton_finish(void);
