#include "mpi/io/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "mpi/core/lock.h"
#include "mpi/datatype/data_gpu.h"

/* Copying SIEVE_REACH bytes from the page cache costs about as much as a system call. */
enum { STAGING_SIZE = 4 << 20, SIEVE_SIZE = 256 << 10, SIEVE_REACH = 8 << 10 };

/* How far a transfer between contiguous memory and a view has got. */
struct cursor {
    struct transfer *t;
    char *memory;   /* of the next run */
    bool has_ended; /* at the end of the file or at an error, so later runs are skipped */
    char *sieve;
    off_t sieve_start, sieve_end; /* the part of the file that it holds */
    off_t first_near, last;       /* the runs from the one to the other lie close together */
};

size_t disk_move(const struct transfer *t, char *memory, size_t length, off_t offset, int *error)
{
    size_t moved = 0;
    while (moved < length) {
        ssize_t count = TEMP_FAILURE_RETRY(
            t->direction == IO_WRITE
                ? pwrite(t->file->fd, memory + moved, length - moved, offset + (off_t)moved)
                : pread(t->file->fd, memory + moved, length - moved, offset + (off_t)moved));
        if (count < 0 || (count == 0 && t->direction == IO_WRITE))
            *error = count < 0 ? errno : ENOSPC;
        if (count <= 0)
            break;
        moved += (size_t)count;
    }
    return moved;
}

/* Returns false if the run is to be read by itself. The longer that runs have lain close together,
 * the further this reads ahead, so little is read in vain. */
static bool read_through_sieve(struct cursor *c, off_t offset, size_t length)
{
    if (offset < c->last || offset - c->last > SIEVE_REACH)
        c->first_near = offset;
    c->last = offset;
    if (offset < c->sieve_start || offset + (off_t)length > c->sieve_end) {
        size_t ahead = 4 * min_size((size_t)(offset - c->first_near), SIEVE_SIZE / 4);
        if (ahead < 2 * length)
            return false;
        c->sieve = c->sieve ? c->sieve : alloc_resize(NULL, SIEVE_SIZE, 1);
        /* An error matters only if it recurs when the run is read by itself. */
        size_t got = disk_move(c->t, c->sieve, min_size(ahead, (size_t)(INT64_MAX - offset)),
                               offset, &(int){ 0 });
        c->sieve_start = offset;
        c->sieve_end = offset + (off_t)got;
        if (got < length)
            return false;
    }
    view_copy_run(c->memory, c->sieve + (offset - c->sieve_start), length);
    return true;
}

static void move_runs(void *context, const struct view_runs *runs)
{
    struct cursor *c = context;
    struct transfer *t = c->t;
    for (size_t i = 0; i < runs->count && !c->has_ended; i++) {
        off_t offset = runs->offset + (off_t)i * runs->stride;
        size_t moved = t->direction == IO_READ && read_through_sieve(c, offset, runs->length)
                           ? runs->length
                           : disk_move(t, c->memory, runs->length, offset, &t->error_number);
        c->memory += moved;
        t->moved += moved;
        c->has_ended = moved < runs->length;
    }
}

static void move_all(struct transfer *t)
{
    struct cursor c = { .t = t, .last = INT64_MAX };
    size_t length = data_size(&t->stored);
    bool is_staged = !data_is_contiguous(&t->stored) || data_gpu(&t->stored);
    char *staging = is_staged ? malloc(min_size(length, STAGING_SIZE)) : NULL;
    if (is_staged && !staging)
        t->error_number = ENOMEM;
    while (t->moved < length && !c.has_ended && !t->error_number) {
        size_t before = t->moved,
               piece = min_size(length - before, staging ? STAGING_SIZE : length);
        if (staging && t->direction == IO_WRITE)
            data_pack(&t->stored, before, staging, piece);
        c.memory = staging ? staging : data_bytes(&t->stored);
        view_each_runs(&t->file->view, t->start + before, piece, move_runs, &c);
        if (staging && t->direction == IO_READ)
            data_unpack(&t->stored, before, staging, t->moved - before);
    }
    free(c.sieve);
    free(staging);
}

/* Locks or unlocks the whole file, waiting if need be. Returns an errno, or 0. */
static int set_lock(const struct file *file, short type)
{
    struct flock whole = { .l_type = type, .l_whence = SEEK_SET };
    return TEMP_FAILURE_RETRY(fcntl(file->fd, F_OFD_SETLKW, &whole)) < 0 ? errno : 0;
}

/* In atomic mode, each access locks the whole file. That lock belongs to the descriptor, which a
 * rank's threads share, so a mutex keeps them apart. */
void disk_transfer(struct transfer *t)
{
    struct file *file = t->file;
    lock_leave();
    if (!file->is_atomic) {
        move_all(t);
    } else if (!(t->error_number = pthread_mutex_lock(&file->atomic_mutex))) {
        if (!(t->error_number = set_lock(file, t->direction == IO_WRITE ? F_WRLCK : F_RDLCK))) {
            move_all(t);
            int unlocked = set_lock(file, F_UNLCK);
            t->error_number = t->error_number ? t->error_number : unlocked;
        }
        (void)pthread_mutex_unlock(&file->atomic_mutex); /* cannot fail for its holder */
    }
    lock_enter();
}
