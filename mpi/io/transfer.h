/* transfer.h - one read or write of a file, once its arguments have been checked.
 *
 * A nonblocking transfer runs the same code as a blocking one, on an I/O thread. A file has a queue
 * for the transfers that communicate, which all ranks must run in one order, and a queue for the
 * rest, which must not wait for other ranks. Each has a thread only while it is not empty. */
#pragma once

#include "mpi/io/io.h"

struct transfer {
    struct request request; /* this and the next two are only for a nonblocking one */
    struct list_node in_queue;
    struct section_copy *copy; /* of a Fortran buffer, or NULL */

    struct file *file;
    enum io_direction direction;
    bool communicates;
    const struct datarep *datarep; /* NULL unless the data is converted */
    struct data data, stored;      /* the buffer, and it or a copy in the file's representation */
    size_t stored_size;            /* of one element of `data`, in the file */
    size_t start, moved;           /* its first byte in the view, and how many have been moved */
    int error_number;              /* an errno, or 0 */
    int error;                     /* a class, which transfer_fail sets */
    char *detail;                  /* the cause of that */
    bool is_reported;              /* the program has had its outcome */
};

extern const struct request_kind transfer_kind;

/* Records an error class and its cause, unless it is MPI_SUCCESS. Returns the class. */
int transfer_fail(struct transfer *t, int error);
/* These two take over the copy in `stored`, and a reference to the data's type. */
int transfer_run(struct transfer *t, MPI_Status *status);
void transfer_start(struct transfer *t);
/* Waits for a message or a collective that the transfer has started. */
void transfer_await(const struct transfer *t, const struct request *request);
