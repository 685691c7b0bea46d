/* disk.h - the system calls that read and write a file.
 * Short runs that lie close together are read through a sieve: one read covers them and their
 * holes. None is written in that way, since that could undo what another process has written in a
 * hole. */
#pragma once

#include "mpi/io/transfer.h"

/* Moves contiguous bytes in the transfer's direction, and returns how many. They are too few at the
 * end of the file, and after an error, whose errno it stores. Call it without the library's lock.
 */
size_t disk_move(const struct transfer *t, char *memory, size_t length, off_t offset, int *error);
/* Does an independent transfer, and gives up the library's lock meanwhile. */
void disk_transfer(struct transfer *t);
