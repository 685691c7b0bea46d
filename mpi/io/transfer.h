/* transfer.h - reading and writing. The nonblocking and split forms do all of it in their first
 * call. */
#pragma once

#include "mpi/engine/request.h"
#include "mpi/io/file.h"

enum io_direction { IO_READ, IO_WRITE };
enum io_place { IO_AT_OFFSET, IO_AT_OWN, IO_AT_SHARED, IO_IN_ORDER };

int io_transfer(struct file *file, enum io_direction direction, enum io_place place,
                MPI_Offset offset, struct data data, MPI_Status *status);
int io_start(struct file *file, enum io_direction direction, enum io_place place, MPI_Offset offset,
             struct data data, struct request **out);
int io_begin(struct file *file, enum io_direction direction, enum io_place place, MPI_Offset offset,
             struct data data);
int io_end(struct file *file, MPI_Status *status);
