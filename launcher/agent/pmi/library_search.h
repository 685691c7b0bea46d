/* library_search.h - finds, through /proc, the MPI library that a rank has loaded, if that is not
 * Muster's. The rank may be a wrapper, so its descendants are searched too. */
#pragma once

#include <sys/types.h>

#include "launcher/control/library_use.h"

/* Returns LIBRARY_NOT_FOUND, or one of the kinds of another MPI. In that case it sets `*path`,
 * which the caller frees. */
enum library_kind library_search(pid_t rank_pid, char **path);
