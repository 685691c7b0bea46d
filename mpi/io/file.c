#include "mpi/io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/alloc.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/comm/create.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/hints.h"
#include "mpi/core/lock.h"
#include "mpi/engine/progress.h"
#include "mpi/io/file_hints.h"
#include "mpi/rma/epoch.h"
#include "mpi/rma/rma.h"

enum { DIRECTIONS = MPI_MODE_RDONLY | MPI_MODE_RDWR | MPI_MODE_WRONLY };

int file_error(const char *path, int number)
{
    static const int classes[][2] = {
        { ENOENT, MPI_ERR_NO_SUCH_FILE }, { EEXIST, MPI_ERR_FILE_EXISTS },
        { EACCES, MPI_ERR_ACCESS },       { EPERM, MPI_ERR_ACCESS },
        { EROFS, MPI_ERR_READ_ONLY },     { ENOSPC, MPI_ERR_NO_SPACE },
        { EDQUOT, MPI_ERR_QUOTA },        { ENAMETOOLONG, MPI_ERR_BAD_FILE },
        { EISDIR, MPI_ERR_BAD_FILE },     { ENOTDIR, MPI_ERR_BAD_FILE },
        { ELOOP, MPI_ERR_BAD_FILE },      { EBUSY, MPI_ERR_FILE_IN_USE },
    };
    int class = MPI_ERR_IO;
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (classes[i][0] == number)
            class = classes[i][1];
    return error_set(class, "%s: %s", path, strerror(number));
}

static int checked(const struct file *file, int result)
{
    return result < 0 ? file_error(file->path, errno) : MPI_SUCCESS;
}

static bool is_rank_0(const struct file *file)
{
    return file->comm->local.rank == 0;
}

/* Programs written for ROMIO may start a path with the name of a driver. Here all are POSIX. */
static const char *strip_driver_prefix(const char *path)
{
    static const char *const drivers[] = { "ufs:", "nfs:", "lustre:", "gpfs:" };
    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        if (text_starts_with(path, drivers[i]))
            return path + strlen(drivers[i]);
    return path;
}

void file_await_transfers(struct file *file)
{
    for (struct progress_waiter waiter = { 0 }; file->queues[0].first || file->queues[1].first;)
        progress_wait(file->comm->engine, &waiter);
    while (request_advance_ready(file->comm->engine, true)) /* a read may have yet to be decoded */
        continue;
}

void file_finish(void *any)
{
    struct file *file = any;
    file_await_transfers(file);
    if (file->split)
        (void)request_free(file->split); /* freeing this kind cannot fail */
    file->split = NULL;
}

/* Opening and closing */

static void destructor(void *object)
{
    struct file *file = object;
    if (file->fd >= 0)
        close(file->fd);
    if (file->directory >= 0)
        close(file->directory);
    free(file->path);
    view_clear(&file->view);
    object_release(file->shared_pointer);
    object_release(file->comm);
}

/* MPI_MODE_WRONLY is the highest bit that a mode may have. */
static int check_mode(int mode)
{
    int direction = mode & DIRECTIONS;
    if (mode < 0 || mode >= 2 * MPI_MODE_WRONLY || __builtin_popcount((unsigned)direction) != 1)
        return error_set(MPI_ERR_AMODE, "the mode needs just one of RDONLY, RDWR and WRONLY");
    if (direction == MPI_MODE_RDONLY && mode & (MPI_MODE_CREATE | MPI_MODE_EXCL))
        return error_set(MPI_ERR_AMODE, "RDONLY cannot go with CREATE or EXCL");
    if (direction == MPI_MODE_RDWR && mode & MPI_MODE_SEQUENTIAL)
        return error_set(MPI_ERR_AMODE, "RDWR cannot go with SEQUENTIAL");
    return MPI_SUCCESS;
}

/* An NFS client writes back the whole of a cached page, and so would undo what other hosts have
 * written to the rest of it. Its cache would also hide what an aggregator wrote for this rank. */
static int bypass_nfs_cache(struct file *file)
{
    struct statfs system;
    file->is_on_nfs = fstatfs(file->fd, &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
    if (!file->is_on_nfs || file->mode & MPI_MODE_RDONLY ||
        (file->mode & MPI_MODE_UNIQUE_OPEN && !hierarchy_spans_hosts(file->comm)))
        return MPI_SUCCESS;
    return checked(file, fcntl(file->fd, F_SETFL, O_DIRECT));
}

static int open_descriptor(struct file *file, const struct info *hints)
{
    int mode = file->mode;
    int flags = mode & MPI_MODE_RDONLY ? O_RDONLY : mode & MPI_MODE_WRONLY ? O_WRONLY : O_RDWR;
    if (is_rank_0(file) && mode & MPI_MODE_CREATE)
        flags |= O_CREAT | (mode & MPI_MODE_EXCL ? O_EXCL : 0);
    if (is_rank_0(file) && mode & MPI_MODE_DELETE_ON_CLOSE && *file->path != '/' &&
        (file->directory = open(".", O_PATH | O_CLOEXEC)) < 0)
        return file_error(file->path, errno);
    mode_t permissions = file_hints_permissions(file, hints);
    file->fd = (int)TEMP_FAILURE_RETRY(open(file->path, flags | O_CLOEXEC, permissions));
    return file->fd < 0 ? file_error(file->path, errno) : bypass_nfs_cache(file);
}

static int create_shared_pointer(struct file *file)
{
    struct info *hints = info_new();
    info_put(hints, "no_locks", "true"); /* so that it neither starts nor hurries a thread */
    MPI_Offset *shared = NULL;
    int rc = window_create(MPI_WIN_FLAVOR_ALLOCATE, &shared, is_rank_0(file) ? sizeof *shared : 0,
                           1, hints, file->comm, &file->shared_pointer);
    object_release(hints);
    if (rc != MPI_SUCCESS)
        return rc;
    if (is_rank_0(file) && shared)
        *shared = file->position;
    return epoch_lock_all(MPI_MODE_NOCHECK, file->shared_pointer);
}

/* Rank 0 opens the file first, since it may have to create it. Agreeing on the hints keeps the
 * others from using the shared pointer before rank 0 has set it. */
static int open_on_all_ranks(struct file *file, const struct info *hints)
{
    int rc = check_mode(file->mode);
    if ((rc = coll_propagate_error(file->comm,
                                   rc || !is_rank_0(file) ? rc : open_descriptor(file, hints))))
        return rc;
    if (!is_rank_0(file))
        rc = open_descriptor(file, hints);
    if (rc == MPI_SUCCESS && file->mode & MPI_MODE_APPEND)
        rc = file_get_size(file, &file->position);
    if ((rc = coll_propagate_error(file->comm, rc)) || (rc = create_shared_pointer(file)))
        return rc;
    return file_hints_set(file, hints);
}

int file_open(struct comm *comm, const char *path, int mode, const struct info *hints,
              struct file **out)
{
    struct file *file = object_create(sizeof *file, HANDLE_FILE, destructor);
    file->object.errhandler = object_retain(errhandler_null_file.errhandler);
    file->path = alloc_format("%s", strip_driver_prefix(path));
    file->fd = -1;
    file->directory = AT_FDCWD;
    file->atomic_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    file->mode = mode;
    hints_record(file, "filename", file->path);
    int rc;
    if ((rc = view_set(&file->view, 0, datatype_byte, datatype_byte, "native", true)) ||
        (rc = comm_check_inter(comm, false)) || (rc = comm_dup_internal(comm, &file->comm)) ||
        (rc = open_on_all_ranks(file, hints))) {
        object_release(file);
        return rc;
    }
    *out = file;
    return MPI_SUCCESS;
}

static int sync_own_writes(struct file *file)
{
    int error = file->unreported_error;
    file->unreported_error = 0;
    if (file->needs_sync) {
        file->needs_sync = false;
        lock_leave();
        if (fsync(file->fd) < 0 && errno != EINVAL) /* a device or a pipe has nothing to sync */
            error = errno;
        lock_enter();
    }
    return error ? file_error(file->path, error) : MPI_SUCCESS;
}

int file_sync(struct file *file)
{
    file_await_transfers(file);
    int rc = coll_propagate_error(file->comm, sync_own_writes(file));
    /* An NFS client may have cached an old size and old pages. The advice cannot fail there. */
    if (!rc && file->is_on_nfs && !(rc = file_get_size(file, &(MPI_Offset){ 0 })))
        (void)posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
    return rc;
}

int file_close(struct file *file)
{
    file_finish(file);
    bool deletes = file->mode & MPI_MODE_DELETE_ON_CLOSE;
    int rc = deletes ? MPI_SUCCESS : sync_own_writes(file), ended;
    if (close(file->fd) < 0 && rc == MPI_SUCCESS)
        rc = file_error(file->path, errno);
    file->fd = -1;
    /* epoch_close is a barrier, so no rank has the file open when it is deleted. */
    if ((ended = epoch_unlock_all(file->shared_pointer)) ||
        (ended = epoch_close(file->shared_pointer)))
        rc = ended;
    if (deletes && is_rank_0(file) && unlinkat(file->directory, file->path, 0) < 0 &&
        errno != ENOENT)
        rc = file_error(file->path, errno);
    if ((rc = coll_propagate_error(file->comm, rc)) != MPI_SUCCESS)
        errhandler_use_owner(file);
    object_withdraw(file);
    return rc;
}

int file_delete(const char *path)
{
    return unlink(strip_driver_prefix(path)) == 0 ? MPI_SUCCESS : file_error(path, errno);
}

/* Properties */

int file_get_size(const struct file *file, MPI_Offset *size)
{
    struct stat status;
    if (file->is_on_nfs) /* where the kernel cannot refresh the size, the cached one must do */
        (void)statx(file->fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE,
                    &(struct statx){ 0 });
    int rc = checked(file, fstat(file->fd, &status));
    if (rc == MPI_SUCCESS)
        *size = status.st_size;
    return rc;
}

int file_set_size(struct file *file, MPI_Offset size, bool reserves)
{
    file_await_transfers(file);
    int rc = size < 0 ? error_set(MPI_ERR_ARG, "the size is negative") : MPI_SUCCESS;
    if (file->mode & MPI_MODE_RDONLY)
        rc = error_set(MPI_ERR_READ_ONLY, "%s is open only for reading", file->path);
    if ((rc = coll_propagate_error(file->comm, rc)) != MPI_SUCCESS)
        return rc;
    if (is_rank_0(file) && !reserves)
        rc = checked(file, ftruncate(file->fd, size));
    else if (is_rank_0(file) && size && (rc = posix_fallocate(file->fd, 0, size)))
        rc = file_error(file->path, rc);
    return coll_propagate_error(file->comm, rc);
}

int file_get_mode(const struct file *file, int *mode)
{
    *mode = file->mode;
    return MPI_SUCCESS;
}

int file_get_atomicity(const struct file *file, int *flag)
{
    *flag = file->is_atomic;
    return MPI_SUCCESS;
}

int file_set_atomicity(struct file *file, int flag)
{
    file_await_transfers(file);
    file->is_atomic = flag;
    return coll_barrier(file->comm);
}

/* File pointers and views */

int file_update_shared_pointer(struct file *file, MPI_Op op, MPI_Offset operand, MPI_Offset *old)
{
    struct datatype *type = datatype_of(MPI_OFFSET);
    int rc = rma_get_accumulate(data_of(&operand, 1, type), data_of(old, 1, type),
                                RMA_TARGET(0, 0, 1, type), handle_find(op, HANDLE_OP),
                                file->shared_pointer, NULL);
    return rc ? rc : epoch_flush(0, file->shared_pointer, true);
}

static int position_after_seek(const struct file *file, MPI_Offset current, MPI_Offset offset,
                               int whence, MPI_Offset *out)
{
    MPI_Offset from = whence == MPI_SEEK_CUR ? current : 0, size;
    if (whence < MPI_SEEK_CUR || whence > MPI_SEEK_SET)
        return error_set(MPI_ERR_ARG, "whence is not one of MPI_SEEK_SET, _CUR and _END");
    if (whence == MPI_SEEK_END) {
        int rc = file_get_size(file, &size);
        if (rc != MPI_SUCCESS)
            return rc;
        from = view_position_of_end(&file->view, size);
    }
    if (__builtin_add_overflow(from, offset, &from) || from < 0)
        return error_set(MPI_ERR_ARG, "the position would be outside the view");
    *out = from;
    return MPI_SUCCESS;
}

int file_seek(struct file *file, MPI_Offset offset, int whence)
{
    return position_after_seek(file, file->position, offset, whence, &file->position);
}

int file_seek_shared(struct file *file, MPI_Offset offset, int whence)
{
    MPI_Offset position = 0;
    file_await_transfers(file);
    int rc = coll_barrier(file->comm); /* so that every rank's earlier accesses have moved it */
    if (!rc && is_rank_0(file) &&
        !(rc = file_update_shared_pointer(file, MPI_NO_OP, 0, &position)) &&
        !(rc = position_after_seek(file, position, offset, whence, &position)))
        rc = file_update_shared_pointer(file, MPI_REPLACE, position, &position);
    return coll_propagate_error(file->comm, rc);
}

int file_get_position(const struct file *file, MPI_Offset *offset)
{
    *offset = file->position;
    return MPI_SUCCESS;
}

int file_set_view(struct file *file, MPI_Offset displacement, struct datatype *etype,
                  struct datatype *filetype, const char *datarep, const struct info *hints)
{
    file_await_transfers(file);
    MPI_Offset position = 0;
    int rc = MPI_SUCCESS;
    if (displacement == MPI_DISPLACEMENT_CURRENT && file->mode & MPI_MODE_SEQUENTIAL &&
        !(rc = coll_barrier(file->comm)) &&
        !(rc = file_update_shared_pointer(file, MPI_NO_OP, 0, &position)))
        rc = view_byte_offset(&file->view, position, &displacement);
    struct view view = { 0 };
    if (rc == MPI_SUCCESS)
        rc = view_set(&view, displacement, etype, filetype, datarep,
                      !(file->mode & MPI_MODE_RDONLY));
    if ((rc = coll_propagate_error(file->comm, rc)) != MPI_SUCCESS) {
        view_clear(&view);
        return rc;
    }
    view_clear(&file->view);
    file->view = view;
    file->position = 0;
    rc = file_hints_set(file, hints);
    return rc ? rc : file_seek_shared(file, 0, MPI_SEEK_SET);
}
