#include "mpi/io/io.h"

#include <stdlib.h>

#include "mpi/coll/collectives.h"
#include "mpi/engine/progress.h"
#include "mpi/io/transfer.h"

/* Makes a buffer for the whole of the data in the file's representation, and for a write fills it.
 */
static int convert(struct transfer *t)
{
    size_t length = (size_t)t->data.count * t->stored_size;
    t->datarep = t->file->view.datarep;
    t->stored = data_of_bytes(NULL, length);
    if (!(t->stored.base = malloc(length + 1)))
        return error_no_memory(length);
    return t->direction == IO_WRITE
               ? datarep_encode(t->datarep, t->data, t->stored.base, t->stored_size)
               : MPI_SUCCESS;
}

/* A prefix sum gives each rank its distance from the shared pointer, and the last rank the total.
 * That rank advances the pointer by the total, and broadcasts its old value. */
static int advance_in_rank_order(struct file *file, MPI_Offset etypes, MPI_Offset *position)
{
    struct datatype *type = datatype_of(MPI_OFFSET);
    MPI_Offset up_to_here = 0, start = 0;
    int last = file->comm->local.size - 1;
    file_await_transfers(file);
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
    if (positioning == IO_INDIVIDUAL_POINTER || positioning == IO_INDIVIDUAL_POINTER_ALL) {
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

/* Checks and converts the data, and moves the pointer. After an error it leaves an empty transfer,
 * which must still be run, since in a collective call the other ranks are waiting. */
static int prepare(struct transfer *t, enum io_positioning positioning, MPI_Offset offset)
{
    struct file *file = t->file;
    MPI_Offset etypes = 0;
    int rc;
    if (!(rc = check_mode(file, t->direction, positioning)) &&
        !(rc = data_check(&t->data, "file's")))
        rc = measure(&file->view, &t->data, &t->stored_size, &etypes);
    object_retain(t->data.type); /* the program may free it while the transfer is in flight */
    t->stored = rc ? data_none() : t->data;
    if (!rc && !datarep_is_native(file->view.datarep))
        rc = convert(t);
    int advanced = advance_pointer(file, positioning, rc ? 0 : etypes, &offset);
    if (rc || (rc = advanced) ||
        (rc = view_check_reach(&file->view, offset, data_size(&t->stored))))
        t->stored.count = 0;
    t->start = (size_t)offset * file->view.etype_size;
    t->communicates = file->may_use_two_phase && (positioning == IO_EXPLICIT_OFFSET_ALL ||
                                                  positioning == IO_INDIVIDUAL_POINTER_ALL);
    return transfer_fail(t, rc);
}

int io_transfer(struct file *file, enum io_direction direction, enum io_positioning positioning,
                MPI_Offset offset, struct data data, MPI_Status *status)
{
    struct transfer t = { .file = file, .direction = direction, .data = data };
    (void)prepare(&t, positioning, offset); /* running it reports the error */
    return transfer_run(&t, status);
}

int io_start(struct file *file, enum io_direction direction, enum io_positioning positioning,
             MPI_Offset offset, struct data data, struct request **out)
{
    struct transfer *t = request_create(file->comm->engine, sizeof *t, &transfer_kind, file);
    *t = (struct transfer){ t->request, .file = file, .direction = direction, .data = data };
    int rc = prepare(t, positioning, offset);
    transfer_start(t);
    if (rc == MPI_SUCCESS)
        *out = &t->request;
    else
        (void)request_free(&t->request); /* freeing this kind cannot fail */
    return rc;
}

int io_split_begin(struct file *file, enum io_direction direction, enum io_positioning positioning,
                   MPI_Offset offset, struct data data)
{
    if (file->split)
        return error_set(MPI_ERR_IO, "another split collective has not been ended");
    return io_start(file, direction, positioning, offset, data, &file->split);
}

int io_split_end(struct file *file, MPI_Status *status)
{
    if (!file->split)
        return error_set(MPI_ERR_IO, "no split collective has begun");
    progress_until(file->split, file->comm);
    int rc = request_outcome(file->split, status);
    (void)request_free(file->split); /* freeing this kind cannot fail */
    file->split = NULL;
    return rc;
}

bool io_adopt_copy(void *handle, struct section_copy *copy)
{
    const struct file *file = handle_find(handle, HANDLE_FILE);
    struct request *request = file ? file->split : handle_find(handle, HANDLE_REQUEST);
    if (!request || request->kind != &transfer_kind || request->done)
        return false;
    ((struct transfer *)request)->copy = copy;
    return true;
}
