#include "mpi/io/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpi/coll/collectives.h"
#include "mpi/core/lock.h"
#include "mpi/datatype/gpu_copy.h"
#include "mpi/engine/status.h"

enum { STAGING = 4 << 20 };

/* Moves bytes between plain memory and a view, joining runs that touch. */
struct mover {
    int fd;
    enum io_direction direction;
    char *memory;
    size_t moved;
    off_t run_start;
    size_t run_length;
    bool has_ended;
    int error; /* an errno */
};

static void move_run(struct mover *m)
{
    while (m->run_length && !m->has_ended) {
        ssize_t count = m->direction == IO_WRITE
                            ? pwrite(m->fd, m->memory, m->run_length, m->run_start)
                            : pread(m->fd, m->memory, m->run_length, m->run_start);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0) {
            m->has_ended = true;
            m->error = count < 0 ? errno : m->direction == IO_WRITE ? ENOSPC : 0;
            break;
        }
        m->memory += count;
        m->moved += (size_t)count;
        m->run_start += count;
        m->run_length -= (size_t)count;
    }
    m->run_length = 0;
}

static void add_run(void *mover, char *address, size_t length)
{
    struct mover *m = mover;
    if ((off_t)address != m->run_start + (off_t)m->run_length) {
        move_run(m);
        m->run_start = (off_t)address;
    }
    m->run_length += length;
}

static void move_piece(struct mover *m, const struct data *view, size_t start, void *memory,
                       size_t length)
{
    m->memory = memory;
    data_each_run(view, start + m->moved, length, add_run, m);
    move_run(m);
}

static void move_staged(struct mover *m, const struct data *view, size_t start,
                        const struct data *data)
{
    size_t length = data_size(data);
    char *staging = malloc(min_size(length, STAGING));
    if (!staging)
        m->error = ENOMEM;
    while (staging && m->moved < length && !m->has_ended) {
        size_t before = m->moved, piece = min_size(length - before, STAGING);
        if (m->direction == IO_WRITE)
            data_pack(data, before, staging, piece);
        move_piece(m, view, start, staging, piece);
        if (m->direction == IO_READ)
            data_unpack(data, before, staging, m->moved - before);
    }
    free(staging);
}

/* Returns an errno. */
static int set_lock(const struct file *file, short type)
{
    struct flock whole = { .l_type = type, .l_whence = SEEK_SET };
    return TEMP_FAILURE_RETRY(fcntl(file->fd, F_OFD_SETLKW, &whole)) < 0 ? errno : 0;
}

static void move_all(struct mover *m, const struct data *view, size_t start,
                     const struct data *data)
{
    if (data_is_contiguous(data) && !data_gpu(data))
        move_piece(m, view, start, data_bytes(data), data_size(data));
    else
        move_staged(m, view, start, data);
}

/* Accesses take turns at the whole file. A rank's threads share its lock, so they need a mutex. */
static void move_atomically(struct file *file, struct mover *m, const struct data *view,
                            size_t start, const struct data *data)
{
    if ((m->error = pthread_mutex_lock(&file->turn)))
        return;
    if (!(m->error = set_lock(file, m->direction == IO_WRITE ? F_WRLCK : F_RDLCK))) {
        move_all(m, view, start, data);
        int unlocked = set_lock(file, F_UNLCK);
        m->error = m->error ? m->error : unlocked;
    }
    (void)pthread_mutex_unlock(&file->turn); /* cannot fail for its holder */
}

/* The data is as it is in the file. */
static int move(struct file *file, enum io_direction direction, MPI_Offset position,
                const struct data *data, size_t *moved)
{
    int rc = view_check_reach(&file->view, position, data_size(data));
    if (rc != MPI_SUCCESS || !data_size(data))
        return rc;
    struct data view = view_data(&file->view);
    size_t start = (size_t)position * file->view.unit;
    file->needs_sync |= direction == IO_WRITE;
    lock_leave();
    struct mover m = { .fd = file->fd, .direction = direction };
    if (file->is_atomic)
        move_atomically(file, &m, &view, start, data);
    else
        move_all(&m, &view, start, data);
    lock_enter();
    *moved = m.moved;
    return m.error ? file_error(file->path, m.error) : MPI_SUCCESS;
}

static int convert_and_move(struct file *file, enum io_direction direction, MPI_Offset position,
                            struct data data, size_t each, size_t *moved)
{
    const struct representation *representation = file->view.representation;
    size_t length = (size_t)data.count * each;
    struct data converted = data_of_bytes(malloc(length + 1), length);
    if (!converted.base)
        return error_no_memory(length);
    int rc = direction == IO_WRITE
                 ? representation_encode(representation, data, converted.base, each)
                 : MPI_SUCCESS;
    if (rc == MPI_SUCCESS)
        rc = move(file, direction, position, &converted, moved);
    if (rc == MPI_SUCCESS && direction == IO_READ)
        rc = representation_decode(representation, data, converted.base, each, moved);
    else
        *moved = each ? *moved / each * data.type->size : 0;
    free(converted.base);
    return rc;
}

/* The last rank moves the shared position, once it has heard from all the others. */
static int take_turn(struct file *file, MPI_Offset etypes, MPI_Offset *position)
{
    struct datatype *type = datatype_of(MPI_OFFSET);
    MPI_Offset up_to_here = 0, start = 0;
    int last = file->comm->local.size - 1;
    int rc = COLL_RUN(file->comm, coll_plan_scan, &etypes, data_of(&up_to_here, 1, type),
                      handle_find(MPI_SUM, HANDLE_OP), false);
    if (rc == MPI_SUCCESS && file->comm->local.rank == last)
        rc = file_update_shared(file, MPI_SUM, up_to_here, &start);
    int told = COLL_RUN(file->comm, coll_plan_bcast, data_of(&start, 1, type), last);
    *position = start + up_to_here - etypes;
    return rc ? rc : told;
}

static int claim(struct file *file, enum io_place place, MPI_Offset etypes, MPI_Offset *position)
{
    if (place == IO_AT_OWN) {
        *position = file->position;
        if (__builtin_add_overflow(*position, etypes, &file->position))
            file->position = INT64_MAX;
    }
    return place == IO_AT_SHARED  ? file_update_shared(file, MPI_SUM, etypes, position)
           : place == IO_IN_ORDER ? take_turn(file, etypes, position)
                                  : MPI_SUCCESS;
}

static int check_mode(const struct file *file, enum io_direction direction, enum io_place place)
{
    if (direction == IO_WRITE && file->mode & MPI_MODE_RDONLY)
        return error_set(MPI_ERR_READ_ONLY, "%s is open only for reading", file->path);
    if (direction == IO_READ && file->mode & MPI_MODE_WRONLY)
        return error_set(MPI_ERR_ACCESS, "%s is open only for writing", file->path);
    if (place < IO_AT_SHARED && file->mode & MPI_MODE_SEQUENTIAL)
        return error_set(MPI_ERR_UNSUPPORTED_OPERATION, "%s is open for sequential access",
                         file->path);
    return MPI_SUCCESS;
}

static int measure(const struct view *view, const struct data *data, size_t *each,
                   MPI_Offset *etypes)
{
    struct datatype *translated;
    int rc = representation_translate(view->representation, data->type, &translated);
    if (rc != MPI_SUCCESS)
        return rc;
    *each = translated->size;
    object_release(translated);
    int64_t length;
    if (__builtin_mul_overflow(data->count, *each, &length) || (size_t)length % view->unit)
        return error_set(MPI_ERR_TYPE, "the data is not made of whole etypes");
    *etypes = length / (int64_t)view->unit;
    return MPI_SUCCESS;
}

int io_transfer(struct file *file, enum io_direction direction, enum io_place place,
                MPI_Offset offset, struct data data, MPI_Status *status)
{
    size_t each = 0, moved = 0;
    MPI_Offset etypes = 0;
    int rc;
    if (!(rc = check_mode(file, direction, place)) && !(rc = data_check(&data, "file's")))
        rc = measure(&file->view, &data, &each, &etypes);
    object_retain(data.type);
    int claimed = claim(file, place, etypes, &offset); /* whatever has failed, others may wait */
    if (!rc && !(rc = claimed))
        rc = representation_is_native(file->view.representation)
                 ? move(file, direction, offset, &data, &moved)
                 : convert_and_move(file, direction, offset, data, each, &moved);
    object_release(data.type);
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, moved);
    return rc;
}

static void report(const MPI_Status *outcome, MPI_Status *status)
{
    MPI_Count bytes = 0;
    (void)status_count(outcome, datatype_byte, &bytes); /* it cannot fail */
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, (uint64_t)bytes);
}

struct finished {
    struct request request;
    MPI_Status outcome;
};

static int outcome_of(struct request *request, MPI_Status *status)
{
    report(&((struct finished *)request)->outcome, status);
    return MPI_SUCCESS;
}

int io_start(struct file *file, enum io_direction direction, enum io_place place, MPI_Offset offset,
             struct data data, struct request **out)
{
    static const struct request_kind kind = { .outcome = outcome_of,
                                              .destroy = request_deallocate };
    MPI_Status outcome = { 0 };
    int rc = io_transfer(file, direction, place, offset, data, &outcome);
    if (rc != MPI_SUCCESS)
        return rc;
    struct finished *finished = request_create(file->comm->engine, sizeof *finished, &kind, NULL);
    finished->request.done = true;
    finished->outcome = outcome;
    *out = &finished->request;
    return MPI_SUCCESS;
}

int io_begin(struct file *file, enum io_direction direction, enum io_place place, MPI_Offset offset,
             struct data data)
{
    if (file->has_begun)
        return error_set(MPI_ERR_IO, "another split collective has not been ended");
    int rc = io_transfer(file, direction, place, offset, data, &file->outcome);
    file->has_begun = rc == MPI_SUCCESS;
    return rc;
}

int io_end(struct file *file, MPI_Status *status)
{
    if (!file->has_begun)
        return error_set(MPI_ERR_IO, "no split collective has begun");
    file->has_begun = false;
    report(&file->outcome, status);
    return MPI_SUCCESS;
}
