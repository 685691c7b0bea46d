/* file.h - MPI's files, on POSIX's. Each rank has its own descriptor and does its own reading and
 * writing, in the collective calls too. */
#pragma once

#include <pthread.h>

#include "mpi/core/info.h"
#include "mpi/io/view.h"
#include "mpi/rma/window.h"

struct file {
    struct object object;
    struct comm *comm;
    char *path;
    int fd, mode;
    int directory; /* where `path` starts, for deleting it after a chdir; or AT_FDCWD */
    bool is_atomic, needs_sync;
    pthread_mutex_t atomic_mutex; /* of a thread, in atomic mode */
    struct view view;
    MPI_Offset position;        /* in etypes */
    struct win *shared_pointer; /* the first rank has the shared position */

    bool in_split_collective; /* a split collective, whose outcome this is: */
    MPI_Status split_status;
};

/* Records an errno as the cause, and returns its class. */
int file_error(const char *path, int number);
/* Applies MPI_SUM, MPI_REPLACE or MPI_NO_OP to the shared position, and gives its old value. */
int file_update_shared_pointer(struct file *file, MPI_Op op, MPI_Offset operand, MPI_Offset *old);

int file_open(struct comm *comm, const char *path, int mode, struct file **out);
int file_close(struct file *file);
int file_delete(const char *path);
int file_get_size(const struct file *file, MPI_Offset *size);
int file_set_size(struct file *file, MPI_Offset size, bool reserves);
int file_sync(struct file *file);
int file_get_mode(const struct file *file, int *mode);
int file_get_atomicity(const struct file *file, int *flag);
int file_set_atomicity(struct file *file, int flag);

int file_set_view(struct file *file, MPI_Offset displacement, struct datatype *etype,
                  struct datatype *filetype, const char *datarep);
int file_seek(struct file *file, MPI_Offset offset, int whence);
int file_seek_shared(struct file *file, MPI_Offset offset, int whence);
int file_get_position(const struct file *file, MPI_Offset *offset);
