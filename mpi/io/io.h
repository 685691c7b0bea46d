/* io.h - reading and writing files. Every form of the calls takes the same steps.
 *
 *   1. Convert the data to write, unless the view's representation is native (datarep.h). This is
 *      first so that a value that does not fit leaves the file and its pointers as they were.
 *   2. Count the etypes in the buffer, and advance the file pointer, if the call uses one.
 *   3. Walk the view from the position (view.h), with one pread or pwrite for each contiguous run.
 *      A buffer that has gaps or is on a GPU goes through a staging buffer.
 *   4. Convert the data that was read.
 *
 * There is no two-phase collective I/O. MPI_File_write_all and its like are the independent calls:
 * each rank accesses its own bytes, and sends no message. That is always correct, but it is slow
 * when the ranks' views interleave finely. Only the ordered calls communicate, to find each rank's
 * position. The nonblocking and split forms do the whole transfer in their first call. */
#pragma once

#include "mpi/engine/request.h"
#include "mpi/io/file.h"

enum io_direction { IO_READ, IO_WRITE };

/* Where a transfer starts. The first two are not allowed with MPI_MODE_SEQUENTIAL. */
enum io_positioning {
    IO_EXPLICIT_OFFSET,    /* at the position that `offset` gives; the others ignore it */
    IO_INDIVIDUAL_POINTER, /* at this rank's file pointer */
    IO_SHARED_POINTER,     /* at the shared file pointer, first come first served */
    IO_ORDERED             /* at the shared file pointer, collectively and in rank order */
};

/* The blocking calls. A read that meets the end of the file succeeds, with a shorter count. */
int io_transfer(struct file *file, enum io_direction direction, enum io_positioning positioning,
                MPI_Offset offset, struct data data, MPI_Status *status);
/* The nonblocking calls. The request is already done. */
int io_start(struct file *file, enum io_direction direction, enum io_positioning positioning,
             MPI_Offset offset, struct data data, struct request **out);
/* The split collectives, such as MPI_File_read_all_begin and MPI_File_read_all_end. */
int io_split_begin(struct file *file, enum io_direction direction, enum io_positioning positioning,
                   MPI_Offset offset, struct data data);
int io_split_end(struct file *file, MPI_Status *status);
