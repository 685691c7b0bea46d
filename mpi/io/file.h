/* file.h - open files, with their sizes, views and file pointers. io.h moves the data.
 *
 * Each rank opens the path itself, so it must name the same file on every host. Rank 0 alone
 * creates, resizes and deletes the file. Nothing is cached here, so ranks see each other's writes
 * as the file system shows them. A collective call here fails at all ranks if it fails at any.
 *
 * The shared file pointer is one MPI_Offset in a window at rank 0, which any rank updates with an
 * atomic fetch-and-op. So it needs no lock file. */
#pragma once

#include <pthread.h>

#include "mpi/core/info.h"
#include "mpi/io/view.h"
#include "mpi/rma/window.h"

enum { HINT_BUFFER_SIZE, HINT_BLOCK_SIZE, HINT_NODES, HINT_COUNT };

struct file {
    struct object object;
    struct comm *comm; /* its own duplicate */
    char *path;
    int fd;
    int mode;        /* the MPI_MODE_ bits that it was opened with */
    int directory;   /* where `path` starts, for deleting it after a chdir; or AT_FDCWD */
    bool needs_sync; /* this rank has written since its last fsync */
    bool is_on_nfs, is_atomic;
    pthread_mutex_t atomic_mutex; /* held for each access in atomic mode */
    struct view view;
    MPI_Offset position;        /* the individual file pointer, in etypes */
    struct win *shared_pointer; /* always in a lock-all epoch */

    size_t hints[HINT_COUNT]; /* these and the next two are the same at all ranks */
    bool forbids_two_phase;   /* by a hint */
    bool may_use_two_phase;   /* otherwise a collective transfer sends no message */
    struct list queues[2];    /* the nonblocking transfers, by whether they communicate */
    struct request *split;    /* between a split collective's begin and its end */
    int unreported_error;     /* the errno of a write whose request was freed, for the next sync */
};

/* Records the path and an errno as the error's cause, and returns the matching error class. */
int file_error(const char *path, int number);
/* Applies MPI_SUM, MPI_REPLACE or MPI_NO_OP to the shared pointer, and outputs its old value. */
int file_update_shared_pointer(struct file *file, MPI_Op op, MPI_Offset operand, MPI_Offset *old);

/* Waits for the nonblocking transfers. Each collective call does so before it sends anything. */
void file_await_transfers(struct file *file);
/* Does that, and frees the request of any split collective. */
void file_finish(void *any);

int file_open(struct comm *comm, const char *path, int mode, const struct info *hints,
              struct file **out);
/* The file is closed and its handle freed even if this returns an error. */
int file_close(struct file *file);
int file_delete(const char *path);
int file_get_size(const struct file *file, MPI_Offset *size);
/* MPI_File_preallocate if `reserves`, and otherwise MPI_File_set_size. */
int file_set_size(struct file *file, MPI_Offset size, bool reserves);
int file_sync(struct file *file);
int file_get_mode(const struct file *file, int *mode);
int file_get_atomicity(const struct file *file, int *flag);
int file_set_atomicity(struct file *file, int flag);

/* Resets both file pointers. If any rank fails, all keep their old views. */
int file_set_view(struct file *file, MPI_Offset displacement, struct datatype *etype,
                  struct datatype *filetype, const char *datarep, const struct info *hints);
int file_seek(struct file *file, MPI_Offset offset, int whence);
int file_seek_shared(struct file *file, MPI_Offset offset, int whence);
int file_get_position(const struct file *file, MPI_Offset *offset);
