/* stress.h - what the steps of stress.c share: each thread's state, buffers that can be checked to
 * the byte, and the requests that are still outstanding. */
#pragma once

#include <sched.h>

#include "harness.h"

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
#ifdef __SANITIZE_THREAD__
    LONGEST = MIB / 2, /* ThreadSanitizer's time goes by the byte */
#else
    LONGEST = 4 * MIB,
#endif
    STEPS = 12, /* in a round */
    TAGS = 3,   /* that each step has to itself */
    MOST_IN_STEP = 200,
    MOST_IN_ROUND = STEPS * MOST_IN_STEP,
    MOST_PENDING = 2 * MOST_IN_ROUND,
    UNTOUCHED = 0xee,
    GUARD_BYTES = 16,
};

/* A thread works with the thread of the same number in each other rank. */
static _Thread_local struct {
    int thread, round, step;
    uint64_t plan;     /* every rank draws the same numbers from this */
    uint64_t own;      /* for the choices that no other rank needs to know */
    MPI_Comm comm;     /* the round's, for collectives and windows */
    MPI_Comm p2p;      /* the same, or MPI_COMM_WORLD, which the threads share */
    int rank;          /* in both */
    bool allows_calls; /* false in the library's threads, and while this one is away */
} self;

static inline _Noreturn void stress_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "SEED=%d: rank %d failed in thread %d, round %d, step %d\n",
            number_from("SEED"), rank, self.thread, self.round, self.step);
    check_failed(condition, file, line);
}

#undef CHECK
#define CHECK(condition) ((condition) ? (void)0 : stress_failed(#condition, __FILE__, __LINE__))

static inline int planned(int limit)
{
    return random_below(&self.plan, limit);
}

static inline int chosen(int limit)
{
    return random_below(&self.own, limit);
}

static inline int first_tag(void)
{
    return (self.thread * STEPS + self.step) * TAGS;
}

/* Most lengths are short, or close to the eager limit of some transport. */
static inline int planned_length(void)
{
    static const struct {
        int weight, least, spread;
    } ranges[] = {
        { 5, 0, 1 },
        { 25, 1, 64 },
        { 25, 1, 3000 },
        { 8, 16 * KIB - 2, 5 },
        { 8, 16 * KIB - 200, 400 },
        { 8, 64 * KIB - 2, 5 },
        { 8, 64 * KIB - 200, 400 },
        { 11, 1, 300 * KIB },
        { 2, 1, LONGEST },
    };
    int i = 0;
    for (int percent = planned(100); percent >= ranges[i].weight; i++)
        percent -= ranges[i].weight;
    return ranges[i].least + planned(ranges[i].spread);
}

/* Leaves MPI, now and then for up to 20 ms, and more often for just long enough that another thread
 * may be taking over its work when it comes back. */
static inline void maybe_leave(void)
{
    int lot = chosen(40);
    if (lot > 4)
        return;
    long microseconds = lot ? chosen(1000) : 1000 * (1 + chosen(1 + chosen(20)));
    self.allows_calls = false;
    nanosleep(&(struct timespec){ .tv_nsec = 1000 * microseconds }, NULL);
    self.allows_calls = true;
}

/* Buffers */

/* All data is cut from this, which is the same in every rank. A salt says where. */
static uint32_t noise[(LONGEST + MIB) / sizeof(uint32_t)];

static inline const void *content(int salt)
{
    return noise + salt % (MIB / sizeof *noise);
}

static inline int planned_salt(void)
{
    return planned(MIB);
}

/* Holds `length` bytes, in blocks with a gap after each, and then a guard. */
struct buffer {
    unsigned char *bytes;
    size_t length, block, gap, extent;
    int count;
    MPI_Datatype type;
};

static inline struct buffer plain_buffer(size_t length)
{
    size_t extent = length + GUARD_BYTES;
    struct buffer buffer = { malloc(extent), length, length + 1, 0, extent, (int)length, MPI_BYTE };
    CHECK(buffer.bytes);
    memset(buffer.bytes, UNTOUCHED, extent);
    return buffer;
}

/* One in three has gaps. */
static inline struct buffer any_buffer(size_t length)
{
    if (chosen(3))
        return plain_buffer(length);
    int block = 1 + (int)length / 1000 + chosen(chosen(2) ? 8 : 5000), gap = 1 + chosen(9);
    int blocks = (int)length / block;
    struct buffer buffer = plain_buffer(length + (size_t)blocks * gap);
    buffer.length = length;
    buffer.block = block;
    buffer.gap = gap;
    buffer.count = 1;
    MPI_Datatype parts[] = { MPI_DATATYPE_NULL, MPI_BYTE };
    MPI_Type_vector(blocks, block, block + gap, MPI_BYTE, &parts[0]);
    MPI_Type_create_struct(2, (int[]){ 1, (int)length % block },
                           (MPI_Aint[]){ 0, (MPI_Aint)blocks * (block + gap) }, parts,
                           &buffer.type);
    MPI_Type_free(&parts[0]);
    MPI_Type_commit(&buffer.type);
    return buffer;
}

/* Writes the first `length` bytes of the buffer's data, and marks all else as untouched. */
static inline void buffer_fill(const struct buffer *buffer, const void *data, size_t length)
{
    memset(buffer->bytes, UNTOUCHED, buffer->extent);
    for (size_t done = 0, at = 0; done < length; done += buffer->block) {
        size_t left = length - done;
        memcpy(buffer->bytes + at, (const char *)data + done,
               left < buffer->block ? left : buffer->block);
        at += buffer->block + buffer->gap;
    }
}

/* Checks the gaps, the guard and the room after the data too. */
static inline bool buffer_holds(const struct buffer *buffer, const void *data, size_t length)
{
    struct buffer expected = *buffer;
    expected.bytes = allocate(buffer->extent, 1);
    buffer_fill(&expected, data, length);
    bool is_same = memcmp(expected.bytes, buffer->bytes, buffer->extent) == 0;
    free(expected.bytes);
    return is_same;
}

/* This is allowed while an operation still uses the type. */
static inline void buffer_free_type(struct buffer *buffer)
{
    if (buffer->type != MPI_BYTE && buffer->type != MPI_DATATYPE_NULL)
        MPI_Type_free(&buffer->type);
}

/* Spoils the data first, so that a library which still reads it delivers the wrong bytes. */
static inline void buffer_free(struct buffer *buffer)
{
    explicit_bzero(buffer->bytes, buffer->extent);
    free(buffer->bytes);
    buffer->bytes = NULL;
    buffer_free_type(buffer);
}

/* Outstanding requests */

struct completion {
    void (*run)(void *operation, const MPI_Status *status);
    void *operation;
};

static _Thread_local struct pending {
    int count;
    MPI_Request requests[MOST_PENDING];
    struct completion completions[MOST_PENDING];
    int indices[MOST_PENDING];
    MPI_Status statuses[MOST_PENDING];
} * pending;

static inline void leave_pending(MPI_Request request, struct completion completion)
{
    CHECK(pending->count < MOST_PENDING);
    pending->requests[pending->count] = request;
    pending->completions[pending->count++] = completion;
}

/* Makes one of the calls that test or wait. Returns how many indices and statuses it gave. */
static inline int test_or_wait(bool may_wait)
{
    MPI_Request *requests = pending->requests;
    MPI_Status *statuses = pending->statuses;
    int *indices = pending->indices, count = pending->count, done = 1;
    for (int i = 0; i < count; i++)
        indices[i] = i;
    int call = chosen(may_wait ? 8 : 4), one = chosen(count);
    switch (call) {
    case 0:
        MPI_Test(&requests[indices[0] = one], &done, statuses);
        return done != 0;
    case 1:
        MPI_Testany(count, requests, indices, &done, statuses);
        return done != 0;
    case 2:
        MPI_Testsome(count, requests, &done, indices, statuses);
        return done;
    case 3:
        MPI_Testall(count, requests, &done, statuses);
        return done ? count : 0;
    case 4:
        MPI_Wait(&requests[indices[0] = one], statuses);
        return 1;
    case 5:
        MPI_Waitany(count, requests, indices, statuses);
        return 1;
    case 6:
        MPI_Waitsome(count, requests, &done, indices, statuses);
        return done;
    default:
        MPI_Waitall(count, requests, statuses);
        return count;
    }
}

/* Waiting is safe only between steps, when this rank has started all that the others need. */
static inline void complete_some(bool may_wait)
{
    int done = pending->count ? test_or_wait(may_wait) : 0, kept = 0;
    for (int i = 0; i < done; i++) {
        int index = pending->indices[i];
        struct completion completion = pending->completions[index];
        completion.run(completion.operation, &pending->statuses[i]);
        if (pending->requests[index] != MPI_REQUEST_NULL) /* it is persistent */
            MPI_Request_free(&pending->requests[index]);
    }
    for (int i = 0; i < pending->count; i++) {
        if (pending->requests[i] != MPI_REQUEST_NULL) {
            pending->requests[kept] = pending->requests[i];
            pending->completions[kept++] = pending->completions[i];
        }
    }
    CHECK(kept == pending->count - done);
    pending->count = kept;
}
