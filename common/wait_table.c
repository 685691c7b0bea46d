#include "common/wait_table.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/stack.h"

/* The seals fix the table's size. They also tell it from any other file that a wrapper script may
 * have opened at the same descriptor. */
enum { SEALS = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW };

static size_t offset_of_entry(int local_rank)
{
    return (size_t)local_rank * sizeof(struct wait_table_entry);
}

int wait_table_create(int rank_count, size_t size)
{
    int fd = memfd_create("waits", MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;
    size_t records = (size_t)rank_count * sizeof(struct crash_record); /* They come last. */
    if (ftruncate(fd, (off_t)((size ? size : offset_of_entry(rank_count)) + records)) == 0 &&
        fcntl(fd, F_ADD_SEALS, SEALS) == 0)
        return fd;
    int rc = -errno;
    close(fd);
    return rc;
}

bool wait_table_read(int fd, int local_rank, struct wait_table_entry *out)
{
    if (pread(fd, out, sizeof *out, (off_t)offset_of_entry(local_rank)) != sizeof *out)
        return false;
    out->call[sizeof out->call - 1] = '\0';
    out->wait.before[sizeof out->wait.before - 1] = '\0';
    out->wait.after[sizeof out->wait.after - 1] = '\0';
    out->polling_call[sizeof out->polling_call - 1] = '\0';
    out->unreceived[sizeof out->unreceived - 1] = '\0';
    return true;
}

/* A rank clears the time before it changes the record, and never sets the same time twice. */
int64_t wait_table_read_quiescence(int fd, int local_rank, struct quiescence *out)
{
    struct wait_table_entry reads[3];
    for (int i = 0; i < 3; i++) {
        if (!wait_table_read(fd, local_rank, &reads[i]) || !reads[i].quiescent_until)
            return 0;
#ifndef __SANITIZE_THREAD__ /* which has no fences */
        atomic_thread_fence(memory_order_acquire);
#endif
    }
    *out = reads[1].quiescence;
    return reads[0].quiescent_until == reads[2].quiescent_until ? reads[0].quiescent_until : 0;
}

bool wait_table_is_one(int fd)
{
    int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && (seals & SEALS) == SEALS;
}

struct wait_table_entry *wait_table_join(int fd, int local_rank)
{
    struct stat status;
    size_t length = offset_of_entry(local_rank + 1);
    struct wait_table_entry *entries = MAP_FAILED;
    if (fstat(fd, &status) == 0 && (size_t)status.st_size >= length)
        entries = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (entries == MAP_FAILED)
        return NULL;
    entries[local_rank] = (struct wait_table_entry){ .pid = getpid() };
    return &entries[local_rank];
}
