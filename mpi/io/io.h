/* io.h - reading and writing. The nonblocking and split forms do all of it in their first
 * call. */
#pragma once

#include "mpi/engine/request.h"
#include "mpi/io/file.h"

enum io_direction { IO_READ, IO_WRITE };
enum io_positioning { IO_EXPLICIT_OFFSET, IO_INDIVIDUAL_POINTER, IO_SHARED_POINTER, IO_ORDERED };

int io_transfer(struct file *file, enum io_direction direction, enum io_positioning positioning,
                MPI_Offset offset, struct data data, MPI_Status *status);
int io_start(struct file *file, enum io_direction direction, enum io_positioning positioning,
             MPI_Offset offset, struct data data, struct request **out);
int io_split_begin(struct file *file, enum io_direction direction, enum io_positioning positioning,
                   MPI_Offset offset, struct data data);
int io_split_end(struct file *file, MPI_Status *status);
