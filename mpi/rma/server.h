/* server.h - carries out the commands that come for a window, and keeps its lock.
 * It is a request that never ends, so whichever thread polls advances it. */
#pragma once

#include "mpi/rma/window.h"

struct server *server_open(struct win *win);
/* Accepts NULL. */
void server_close(struct server *server);
