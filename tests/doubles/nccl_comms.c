/* nccl_comms.c - communicators: joining, the state that polling reveals, and ending. */
#include "nccl.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ID_MARK = 0x1dd0b1e, MOST_POLLS = 3, NAP_US = 100 };

/* The end of an ncclUniqueId. */
struct id {
    ino_t inode;
    int pid, fd, mark;
};

const char double_name[] = "nccl double", variable_prefix[] = "NCCL_DOUBLE_";

static ncclComm_t newest;
static const char *last_error = "";

ncclResult_t fail(ncclComm_t comm, ncclResult_t result, const char *why)
{
    last_error = why ? why : "the double was told to fail";
    if (comm)
        comm->state = result;
    return result;
}

void check_timeout(int64_t start, const char *call, int rank)
{
    long seconds = variable_number("TIMEOUT", 30);
    if (now_ns() - start > seconds * NS_PER_SECOND)
        misuse("hang", "%s has waited %ld s for rank %d", call, seconds, rank);
}

static void nap(void)
{
    cuda_double_unlock(NULL);
    usleep(NAP_US);
    cuda_double_lock();
}

ncclResult_t ncclGetVersion(int *version)
{
    BEGIN();
    *version = fails ? 0 : 22809;
    return fails ? fail(NULL, ncclSystemError, NULL) : ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclSuccess        ? "no error"
           : result == ncclInProgress   ? "in progress"
           : result == ncclInvalidUsage ? "invalid usage"
           : result == ncclRemoteError  ? "remote error"
                                        : "system error";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    HOLD_CUDA_LOCK();
    return last_error;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *out)
{
    BEGIN();
    if (fails)
        return fail(NULL, ncclSystemError, NULL);
    struct stat file;
    int fd = memfd_create("nccl double", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, sizeof(struct segment)) || fstat(fd, &file))
        misuse("setup", "cannot make a memfd: %m");
    struct id id = { file.st_ino, getpid(), fd, ID_MARK };
    *out = (ncclUniqueId){ 0 };
    memcpy(out->internal + sizeof *out - sizeof id, &id, sizeof id);
    return ncclSuccess;
}

/* In the process that made the id, the first communicator takes over the memfd's descriptor.
 * Returns -1 once that communicator has ended. */
static int open_segment(struct id id)
{
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", id.pid, id.fd);
    if (stat(path, &file) || file.st_ino != id.inode)
        return -1;
    bool is_taken = id.pid != getpid();
    for (ncclComm_t comm = newest; comm; comm = comm->older)
        is_taken |= comm->is_open && comm->fd == id.fd;
    return is_taken ? open(path, O_RDWR | O_CLOEXEC) : id.fd;
}

static void join(ncclComm_t comm)
{
    comm->segment =
        mmap(NULL, sizeof *comm->segment, PROT_READ | PROT_WRITE, MAP_SHARED, comm->fd, 0);
    if (comm->segment == MAP_FAILED)
        misuse("setup", "cannot map the memfd: %m");
    struct member *own = &comm->segment->members[comm->rank];
    if (own->size)
        misuse("rank", "%d has joined with this id before", comm->rank);
    own->gpu = cuda_double_identity(comm->ordinal);
    own->size = comm->fails_to_join ? 0 : comm->size;
}

static ncclResult_t see_who_joined(ncclComm_t comm)
{
    if (comm->fails_to_join)
        return fail(comm, ncclSystemError, NULL);
    if (!comm->segment)
        return fail(comm, ncclRemoteError, "the maker of the id has gone");
    const struct member *members = comm->segment->members;
    const char *shares = getenv("NCCL_MULTI_RANK_GPU_ENABLE");
    for (int rank = 0; rank < comm->size; rank++) {
        if (!members[rank].size) {
            check_timeout(comm->start, "ncclCommInitRankConfig", rank);
            return ncclInProgress;
        }
        if (members[rank].size != comm->size)
            misuse("mismatch", "rank %d joined with another size than %d", rank, comm->size);
        for (int other = 0; other < rank && !(shares && *shares == '1'); other++)
            if (members[other].gpu == members[rank].gpu)
                return fail(comm, ncclInvalidUsage, "two ranks have the same GPU");
    }
    comm->has_joined = true;
    return ncclSuccess;
}

static ncclResult_t launch(ncclComm_t comm)
{
    static struct call async = { .function = "async" };
    struct batch *batch = comm->unlaunched;
    comm->unlaunched = NULL;
    comm->has_launched = true;
    batch->is_lost = event_count(&async);
    cuda_double_launch(batch->stream, batch_step, batch);
    return batch->is_lost ? fail(comm, ncclSystemError, NULL) : ncclSuccess;
}

/* What NCCL does in a thread of its own happens only as the caller polls. */
static ncclResult_t advance(ncclComm_t comm)
{
    if (comm->state == ncclInProgress && comm->polls_left)
        comm->polls_left--;
    else if (comm->state == ncclInProgress)
        comm->state = comm->has_joined ? launch(comm) : see_who_joined(comm);
    return comm->state;
}

static ncclResult_t start(ncclComm_t comm)
{
    comm->state = ncclInProgress;
    comm->polls_left = comm->blocks ? 0 : random_below(MOST_POLLS);
    while (comm->blocks && advance(comm) == ncclInProgress)
        nap();
    return comm->state;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *out, int size, ncclUniqueId unique, int rank,
                                    ncclConfig_t *config)
{
    static struct call async = { .function = "asyncInit" };
    BEGIN();
    struct id id;
    memcpy(&id, unique.internal + sizeof unique - sizeof id, sizeof id);
    if (id.mark != ID_MARK)
        misuse("id", "it is not the 128 bytes from ncclGetUniqueId");
    if (rank < 0 || rank >= size || size > MAX_RANKS)
        misuse("rank", "%d of %d, where the double takes up to %d", rank, size, MAX_RANKS);
    if (config && (config->magic != 0xcafebeef || config->version < 21400 ||
                   config->size < offsetof(ncclConfig_t, blocking) + sizeof config->blocking))
        misuse("config", "it is not initialised");
    if (cuda_double_ordinal(NULL) < 0)
        misuse("context", "%s takes its device from the current one", present_call);
    *out = NULL;
    if (fails)
        return fail(NULL, ncclSystemError, NULL);
    ncclComm_t comm = *out = allocate(sizeof *comm);
    *comm = (struct ncclComm){ .is_open = true,
                               .blocks = !config || config->blocking,
                               .fails_to_join = event_count(&async),
                               .rank = rank,
                               .size = size,
                               .ordinal = cuda_double_ordinal(NULL),
                               .fd = open_segment(id),
                               .start = now_ns(),
                               .older = newest };
    newest = comm;
    if (comm->fd >= 0)
        join(comm);
    return start(comm);
}

static void need_open(ncclComm_t comm)
{
    if (!comm || !comm->is_open)
        misuse("communicator", "%s was given one that has ended", present_call);
}

void need_ready(ncclComm_t comm)
{
    need_open(comm);
    if (comm->state == ncclInProgress)
        misuse("in progress", "%s came before the last call had ended", present_call);
    if (comm->state != ncclSuccess)
        misuse("failed", "%s follows an error, where only ncclCommAbort may", present_call);
}

/* The first launch is always late. A later one may be on the stream when the call returns. */
ncclResult_t batch_submit(struct batch *batch)
{
    ncclComm_t comm = batch->comm;
    for (ncclComm_t other = newest; other; other = other->older)
        if (other != comm && other->is_open && other->in_flight)
            misuse("order", "two communicators have work in flight at once");
    comm->unlaunched = batch;
    comm->in_flight++;
    if (!comm->has_launched || random_below(4))
        return start(comm);
    launch(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    BEGIN();
    need_open(comm);
    if (fails)
        return fail(NULL, ncclSystemError, NULL);
    *state = advance(comm);
    return ncclSuccess;
}

static void end(ncclComm_t comm, bool waits)
{
    comm->is_open = false;
    free(comm->unlaunched);
    if (!comm->segment)
        return;
    struct member *members = comm->segment->members, *own = &members[comm->rank];
    own->has_left = true;
    int64_t since = now_ns();
    for (int rank = 0; waits && rank < comm->size; rank++)
        for (; members[rank].gpu >> 32 == own->gpu >> 32 && !members[rank].has_left; nap())
            check_timeout(since, "ncclCommDestroy", rank);
    munmap(comm->segment, sizeof *comm->segment);
    close(comm->fd);
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    BEGIN();
    need_open(comm);
    end(comm, false);
    return fails ? fail(NULL, ncclSystemError, NULL) : ncclSuccess;
}

/* It is collective over the ranks of a host. */
ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    BEGIN();
    need_ready(comm);
    if (comm->in_flight)
        misuse("in progress", "%s came before its work had ended", present_call);
    end(comm, true);
    return fails ? fail(NULL, ncclSystemError, NULL) : ncclSuccess;
}

__attribute__((destructor)) static void report(void)
{
    calls_report("");
}
