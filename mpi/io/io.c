#include "mpi/io/io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpi/coll/collectives.h"
#include "mpi/core/lock.h"
#include "mpi/datatype/data_gpu.h"
#include "mpi/engine/status.h"

enum { STAGING_SIZE = 4 << 20 };

/* How far a transfer between contiguous memory and a view has got. Runs of the view that touch are
 * merged into one pending run, so that they take one system call. */
struct io_cursor {
    int fd;
    enum io_direction direction;
    char *memory;    /* of the pending run */
    size_t moved;    /* the bytes that have been read or written so far */
    off_t run_start; /* the pending run's offset in the file */
    size_t run_length;
    bool has_ended; /* at the end of the file or at an error, so later runs are skipped */
    int error;      /* an errno, or 0 */
};

/* Reads or writes the pending run. */
static void move_run(struct io_cursor *cursor)
{
    while (cursor->run_length && !cursor->has_ended) {
        ssize_t count =
            cursor->direction == IO_WRITE
                ? pwrite(cursor->fd, cursor->memory, cursor->run_length, cursor->run_start)
                : pread(cursor->fd, cursor->memory, cursor->run_length, cursor->run_start);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0) {
            cursor->has_ended = true;
            cursor->error = count < 0 ? errno : cursor->direction == IO_WRITE ? ENOSPC : 0;
            break;
        }
        cursor->memory += count;
        cursor->moved += (size_t)count;
        cursor->run_start += count;
        cursor->run_length -= (size_t)count;
    }
    cursor->run_length = 0;
}

static void add_run(void *context, char *address, size_t length)
{
    struct io_cursor *cursor = context;
    if ((off_t)address != cursor->run_start + (off_t)cursor->run_length) {
        move_run(cursor);
        cursor->run_start = (off_t)address;
    }
    cursor->run_length += length;
}

/* Moves the next `length` bytes. `start` is where the whole transfer starts in the view's bytes. */
static void move_piece(struct io_cursor *cursor, const struct data *view, size_t start,
                       void *memory, size_t length)
{
    ASSERT(cursor->run_length == 0);
    cursor->memory = memory;
    data_each_run(view, start + cursor->moved, length, add_run, cursor);
    move_run(cursor);
}

static void move_staged(struct io_cursor *cursor, const struct data *view, size_t start,
                        const struct data *data)
{
    size_t length = data_size(data);
    char *staging = malloc(min_size(length, STAGING_SIZE));
    if (!staging)
        cursor->error = ENOMEM;
    while (staging && cursor->moved < length && !cursor->has_ended) {
        size_t before = cursor->moved, piece = min_size(length - before, STAGING_SIZE);
        if (cursor->direction == IO_WRITE)
            data_pack(data, before, staging, piece);
        move_piece(cursor, view, start, staging, piece);
        if (cursor->direction == IO_READ)
            data_unpack(data, before, staging, cursor->moved - before);
    }
    free(staging);
}

/* Locks or unlocks the whole file, waiting if need be. Returns an errno, or 0. */
static int set_lock(const struct file *file, short type)
{
    struct flock whole = { .l_type = type, .l_whence = SEEK_SET };
    return TEMP_FAILURE_RETRY(fcntl(file->fd, F_OFD_SETLKW, &whole)) < 0 ? errno : 0;
}

static void move_all(struct io_cursor *cursor, const struct data *view, size_t start,
                     const struct data *data)
{
    if (data_is_contiguous(data) && !data_gpu(data))
        move_piece(cursor, view, start, data_bytes(data), data_size(data));
    else
        move_staged(cursor, view, start, data);
}

/* In atomic mode, each access locks the whole file. That lock belongs to the descriptor, which a
 * rank's threads share, so a mutex keeps them apart. */
static void move_atomically(struct file *file, struct io_cursor *cursor, const struct data *view,
                            size_t start, const struct data *data)
{
    if ((cursor->error = pthread_mutex_lock(&file->atomic_mutex)))
        return;
    if (!(cursor->error = set_lock(file, cursor->direction == IO_WRITE ? F_WRLCK : F_RDLCK))) {
        move_all(cursor, view, start, data);
        int unlocked = set_lock(file, F_UNLCK);
        cursor->error = cursor->error ? cursor->error : unlocked;
    }
    (void)pthread_mutex_unlock(&file->atomic_mutex); /* cannot fail for its holder */
}

/* Moves data that is in the file's representation. The system calls may take long, so it gives up
 * the library's lock meanwhile. */
static int move(struct file *file, enum io_direction direction, MPI_Offset position,
                const struct data *data, size_t *moved)
{
    int rc = view_check_reach(&file->view, position, data_size(data));
    if (rc != MPI_SUCCESS || !data_size(data))
        return rc;
    struct data view = view_data(&file->view);
    size_t start = (size_t)position * file->view.etype_size;
    file->needs_sync |= direction == IO_WRITE;
    lock_leave();
    struct io_cursor cursor = { .fd = file->fd, .direction = direction };
    if (file->is_atomic)
        move_atomically(file, &cursor, &view, start, data);
    else
        move_all(&cursor, &view, start, data);
    lock_enter();
    ASSERT(cursor.moved <= data_size(data));
    *moved = cursor.moved;
    return cursor.error ? file_error(file->path, cursor.error) : MPI_SUCCESS;
}

/* Outputs a buffer for the whole of the data in the file's representation, which the caller frees.
 * For a write, it holds the data. */
static int prepare_conversion(const struct datarep *datarep, enum io_direction direction,
                              struct data data, size_t stored_size, struct data *converted)
{
    size_t length = (size_t)data.count * stored_size;
    *converted = data_of_bytes(NULL, length);
    if (!(converted->base = malloc(length + 1)))
        return error_no_memory(length);
    return direction == IO_WRITE ? datarep_encode(datarep, data, converted->base, stored_size)
                                 : MPI_SUCCESS;
}

/* `*moved` counts bytes as they are in memory. */
static int move_converted(struct file *file, enum io_direction direction, MPI_Offset position,
                          struct data data, size_t stored_size, const struct data *converted,
                          size_t *moved)
{
    int rc = move(file, direction, position, converted, moved);
    if (rc == MPI_SUCCESS && direction == IO_READ)
        return datarep_decode(file->view.datarep, data, converted->base, stored_size, moved);
    *moved = stored_size ? *moved / stored_size * data.type->size : 0;
    return rc;
}

/* A prefix sum gives each rank its distance from the shared pointer, and the last rank the total.
 * That rank advances the pointer by the total, and broadcasts its old value. */
static int advance_in_rank_order(struct file *file, MPI_Offset etypes, MPI_Offset *position)
{
    struct datatype *type = datatype_of(MPI_OFFSET);
    MPI_Offset up_to_here = 0, start = 0;
    int last = file->comm->local.size - 1;
    int rc = COLL_RUN(file->comm, coll_plan_scan, &etypes, data_of(&up_to_here, 1, type),
                      handle_find(MPI_SUM, HANDLE_OP), false);
    if (rc == MPI_SUCCESS && file->comm->local.rank == last)
        rc = file_update_shared_pointer(file, MPI_SUM, up_to_here, &start);
    int broadcast_rc = COLL_RUN(file->comm, coll_plan_bcast, data_of(&start, 1, type), last);
    *position = start + up_to_here - etypes;
    return rc ? rc : broadcast_rc;
}

/* If the call uses a file pointer, moves it past `etypes` and outputs where it was. */
static int advance_pointer(struct file *file, enum io_positioning positioning, MPI_Offset etypes,
                           MPI_Offset *position)
{
    if (positioning == IO_INDIVIDUAL_POINTER) {
        *position = file->position;
        if (__builtin_add_overflow(*position, etypes, &file->position))
            file->position = INT64_MAX;
    }
    return positioning == IO_SHARED_POINTER
               ? file_update_shared_pointer(file, MPI_SUM, etypes, position)
           : positioning == IO_ORDERED ? advance_in_rank_order(file, etypes, position)
                                       : MPI_SUCCESS;
}

static int check_mode(const struct file *file, enum io_direction direction,
                      enum io_positioning positioning)
{
    if (direction == IO_WRITE && file->mode & MPI_MODE_RDONLY)
        return error_set(MPI_ERR_READ_ONLY, "%s is open only for reading", file->path);
    if (direction == IO_READ && file->mode & MPI_MODE_WRONLY)
        return error_set(MPI_ERR_ACCESS, "%s is open only for writing", file->path);
    if (positioning < IO_SHARED_POINTER && file->mode & MPI_MODE_SEQUENTIAL)
        return error_set(MPI_ERR_UNSUPPORTED_OPERATION, "%s is open for sequential access",
                         file->path);
    return MPI_SUCCESS;
}

/* Outputs the size in the file of one element of the buffer, and the etypes in the whole of it. */
static int measure(const struct view *view, const struct data *data, size_t *stored_size,
                   MPI_Offset *etypes)
{
    struct datatype *translated;
    int rc = datarep_translate(view->datarep, data->type, &translated);
    if (rc != MPI_SUCCESS)
        return rc;
    *stored_size = translated->size;
    object_release(translated);
    int64_t length;
    if (__builtin_mul_overflow(data->count, *stored_size, &length) ||
        (size_t)length % view->etype_size)
        return error_set(MPI_ERR_TYPE, "the data is not made of whole etypes");
    *etypes = length / (int64_t)view->etype_size;
    return MPI_SUCCESS;
}

int io_transfer(struct file *file, enum io_direction direction, enum io_positioning positioning,
                MPI_Offset offset, struct data data, MPI_Status *status)
{
    size_t stored_size = 0, moved = 0;
    MPI_Offset etypes = 0;
    int rc;
    if (!(rc = check_mode(file, direction, positioning)) && !(rc = data_check(&data, "file's")))
        rc = measure(&file->view, &data, &stored_size, &etypes);
    object_retain(data.type); /* another thread may free it while this one is without the lock */
    struct data converted = data_none();
    if (!rc && !datarep_is_native(file->view.datarep))
        rc = prepare_conversion(file->view.datarep, direction, data, stored_size, &converted);
    /* Do this even after an error, since in an ordered call the other ranks are waiting. */
    int advanced = advance_pointer(file, positioning, rc ? 0 : etypes, &offset);
    if (!rc && !(rc = advanced))
        rc = converted.base
                 ? move_converted(file, direction, offset, data, stored_size, &converted, &moved)
                 : move(file, direction, offset, &data, &moved);
    free(converted.base);
    object_release(data.type);
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, moved);
    return rc;
}

static void copy_status(const MPI_Status *outcome, MPI_Status *status)
{
    MPI_Count bytes = 0;
    (void)status_count(outcome, datatype_byte, &bytes); /* it cannot fail */
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, (uint64_t)bytes);
}

struct io_request {
    struct request request;
    MPI_Status outcome;
};

static int outcome_of(struct request *request, MPI_Status *status)
{
    copy_status(&((struct io_request *)request)->outcome, status);
    return MPI_SUCCESS;
}

int io_start(struct file *file, enum io_direction direction, enum io_positioning positioning,
             MPI_Offset offset, struct data data, struct request **out)
{
    static const struct request_kind kind = { .outcome = outcome_of,
                                              .destroy = request_deallocate };
    MPI_Status outcome = { 0 };
    int rc = io_transfer(file, direction, positioning, offset, data, &outcome);
    if (rc != MPI_SUCCESS)
        return rc;
    struct io_request *req = request_create(file->comm->engine, sizeof *req, &kind, NULL);
    req->request.done = true;
    req->outcome = outcome;
    *out = &req->request;
    return MPI_SUCCESS;
}

int io_split_begin(struct file *file, enum io_direction direction, enum io_positioning positioning,
                   MPI_Offset offset, struct data data)
{
    if (file->in_split_collective)
        return error_set(MPI_ERR_IO, "another split collective has not been ended");
    int rc = io_transfer(file, direction, positioning, offset, data, &file->split_status);
    file->in_split_collective = rc == MPI_SUCCESS;
    return rc;
}

int io_split_end(struct file *file, MPI_Status *status)
{
    if (!file->in_split_collective)
        return error_set(MPI_ERR_IO, "no split collective has begun");
    file->in_split_collective = false;
    copy_status(&file->split_status, status);
    return MPI_SUCCESS;
}
