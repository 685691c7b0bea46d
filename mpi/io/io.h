/* io.h - reading and writing files. Every form of the calls takes the same steps.
 *
 *   1. Convert the data to write, unless the view's representation is native (datarep.h). This is
 *      first so that a value that does not fit leaves the file and its pointers as they were.
 *   2. Count the etypes in the buffer, and advance the file pointer, if the call uses one.
 *   3. Move the data, as a transfer (transfer.h): by this rank alone (disk.h), or in a collective
 *      call perhaps by two-phase I/O (two_phase.h).
 *   4. Convert the data that was read.
 *
 * The nonblocking and split forms return after step 2. */
#pragma once

#include "mpi/datatype/section.h"
#include "mpi/engine/request.h"
#include "mpi/io/file.h"

enum io_direction { IO_READ, IO_WRITE };

/* Where a transfer starts, and whether it is collective. The first four are not allowed with
 * MPI_MODE_SEQUENTIAL. */
enum io_positioning {
    IO_EXPLICIT_OFFSET, /* at the position that `offset` gives; the pointers ignore it */
    IO_EXPLICIT_OFFSET_ALL,
    IO_INDIVIDUAL_POINTER, /* at this rank's file pointer */
    IO_INDIVIDUAL_POINTER_ALL,
    IO_SHARED_POINTER, /* at the shared file pointer, first come first served */
    IO_ORDERED         /* at the shared file pointer, collectively and in rank order */
};

/* The blocking calls. A read that meets the end of the file succeeds, with a shorter count. */
int io_transfer(struct file *file, enum io_direction direction, enum io_positioning positioning,
                MPI_Offset offset, struct data data, MPI_Status *status);
/* The nonblocking calls. */
int io_start(struct file *file, enum io_direction direction, enum io_positioning positioning,
             MPI_Offset offset, struct data data, struct request **out);
/* The split collectives, such as MPI_File_read_all_begin and MPI_File_read_all_end. */
int io_split_begin(struct file *file, enum io_direction direction, enum io_positioning positioning,
                   MPI_Offset offset, struct data data);
int io_split_end(struct file *file, MPI_Status *status);

/* If the handle is that of a transfer in flight, or of a file with a split one, that takes over the
 * copy of a Fortran buffer and this returns true. */
bool io_adopt_copy(void *handle, struct section_copy *copy);
