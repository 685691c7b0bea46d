#include "transport/shm/segment.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

bool segment_is_allowed(size_t size)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) < 0 || size <= limit.rlim_cur;
}

int segment_create(size_t size, struct cause *cause)
{
    if (!segment_is_allowed(size)) /* ftruncate would kill the process with SIGXFSZ */
        return cause_set(cause, -EFBIG,
                         "it needs %zu KiB, which is beyond the file size limit (ulimit -f)",
                         size >> 10);
    int fd = memfd_create("muster", MFD_CLOEXEC);
    if (fd < 0)
        return cause_from_errno(cause, "memfd_create");
    if (ftruncate(fd, (off_t)size) == 0)
        return fd;
    int rc = cause_from_errno(cause, "cannot size shared memory");
    close(fd);
    return rc;
}

void *segment_map(int fd, size_t size, struct cause *cause)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        cause_from_errno(cause, "cannot map shared memory");
    close(fd);
    return memory == MAP_FAILED ? NULL : memory;
}
