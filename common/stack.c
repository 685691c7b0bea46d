#include "common/stack.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util.h"

/* The records count back from the file's end. The result is negative if there is no such record. */
static off_t offset_of_record(int wait_table, int local_rank)
{
    struct stat status;
    return fstat(wait_table, &status) < 0
               ? -1
               : status.st_size - (local_rank + 1) * (off_t)sizeof(struct crash_record);
}

struct crash_record *crash_record_map(int wait_table, int local_rank)
{
    off_t offset = offset_of_record(wait_table, local_rank), skipped = offset % getpagesize();
    char *start = offset < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)skipped + sizeof(struct crash_record),
                             PROT_READ | PROT_WRITE, MAP_SHARED, wait_table, offset - skipped);
    return start == MAP_FAILED ? NULL : (struct crash_record *)(start + skipped);
}

bool crash_record_read(int wait_table, int local_rank, struct crash_record *out)
{
    off_t offset = offset_of_record(wait_table, local_rank);
    int64_t at;
    if (pread(wait_table, &at, sizeof at, offset) != sizeof at || !at ||
        pread(wait_table, out, sizeof *out, offset) != sizeof *out || out->signal <= 0 ||
        out->signal >= NSIG || (uint64_t)out->stack.count > STACK_MAX_FRAMES)
        return false;
    for (int i = 0; i < out->stack.count; i++) {
        struct stack_frame *frame = &out->stack.frames[i];
        frame->name[sizeof frame->name - 1] = frame->path[sizeof frame->path - 1] = '\0';
    }
    return true;
}
