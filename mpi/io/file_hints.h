/* file_hints.h - the hints of a file. One whose value makes no sense is ignored, and a number that
 * is too large is lowered. Only those in use are recorded for MPI_File_get_info. */
#pragma once

#include <sys/types.h>

#include "mpi/io/file.h"

/* MPI_File_set_info, which is collective. Ranks that give different values all use the greatest.
 * They also agree here whether their views call for two-phase I/O. `given` may be NULL. */
int file_hints_set(struct file *file, const struct info *given);
/* Returns the permissions with which to create the file. */
mode_t file_hints_permissions(struct file *file, const struct info *given);
