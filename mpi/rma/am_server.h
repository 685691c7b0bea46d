/* am_server.h - carries out the commands that come for a window, and keeps its lock.
 * It is a request that never ends, so whichever thread polls advances it. */
#pragma once

#include "mpi/rma/window.h"

struct am_server *am_server_create(struct win *win);
/* Accepts NULL. */
void am_server_destroy(struct am_server *server);
