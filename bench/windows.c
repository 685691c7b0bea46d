/* windows.c - times one-sided calls between two ranks. Each argument is KIND-BYTES, for a window
 * from MPI_Win_allocate, or created_KIND-BYTES, for one from MPI_Win_create. */
#include "timing.h"

static MPI_Win win;
static float *out, *in;
static long accumulated;

static int put(size_t bytes)
{
    if (rank == 0) {
        MPI_Put(out, (int)bytes, MPI_BYTE, 1, 0, (int)bytes, MPI_BYTE, win);
        MPI_Win_flush(1, win);
    }
    return 1;
}

static int get(size_t bytes)
{
    if (rank == 0) {
        MPI_Get(in, (int)bytes, MPI_BYTE, 1, 0, (int)bytes, MPI_BYTE, win);
        MPI_Win_flush(1, win);
    }
    return 1;
}

static int accumulate(size_t bytes)
{
    int count = (int)(bytes / sizeof *out);
    if (rank == 0) {
        MPI_Accumulate(out, count, MPI_FLOAT, 1, 0, count, MPI_FLOAT, MPI_SUM, win);
        MPI_Win_flush(1, win);
    }
    accumulated++;
    return 1;
}

static int fetch_and_add(size_t bytes)
{
    long one = 1, before;
    if (rank == 0) {
        MPI_Fetch_and_op(&one, &before, MPI_LONG, 1, 0, MPI_SUM, win);
        MPI_Win_flush(1, win);
        require(before == accumulated++, "a wrong count");
    }
    return 1;
}

static int fence(size_t bytes)
{
    MPI_Put(out, (int)bytes, MPI_BYTE, 1 - rank, 0, (int)bytes, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    return 1;
}

static const struct kind {
    const char *name;
    step_function *step;
} kinds[] = { { "put", put },
              { "get", get },
              { "accumulate", accumulate },
              { "fetch", fetch_and_add },
              { "fence", fence } };

static void check(step_function *step, const float *base, size_t bytes)
{
    enum { EXACT_IN_A_FLOAT = 1 << 24 };
    if (step == fence || (step == put && rank == 1))
        require(memcmp(base, out, bytes) == 0, "wrong data in the window");
    if (step == get && rank == 0)
        require(memcmp(in, out, bytes) == 0, "wrong data from the window");
    for (size_t i = 0; step == accumulate && rank == 1 && i < bytes / sizeof *out; i++)
        require(base[i] == (float)(accumulated < EXACT_IN_A_FLOAT ? accumulated : EXACT_IN_A_FLOAT),
                "a wrong sum");
}

static void run(const char *name, size_t bytes)
{
    int is_created = strncmp(name, "created_", 8) == 0;
    const struct kind *kind = kinds, *end = kinds + sizeof kinds / sizeof *kinds;
    while (kind < end && !is_kind(is_created ? name + 8 : name, kind->name))
        kind++;
    require(kind < end && size == 2 && bytes % 8 == 0, "a bad argument");
    out = allocate(bytes);
    in = memset(allocate(bytes), 0, bytes);
    for (size_t i = 0; i < bytes / sizeof *out; i++)
        out[i] = kind->step == accumulate ? 1 : (float)(i + 1);
    MPI_Aint room = (MPI_Aint)(bytes + 4095) / 4096 * 4096;
    float *base;
    if (is_created)
        MPI_Win_create(base = allocate((size_t)room), room, 1, MPI_INFO_NULL, WORLD, &win);
    else
        MPI_Win_allocate(room, 1, MPI_INFO_NULL, WORLD, &base, &win);
    memcpy(base, kind->step == get ? out : in, bytes);
    accumulated = 0;
    MPI_Barrier(WORLD);
    if (kind->step == fence)
        MPI_Win_fence(0, win);
    else
        MPI_Win_lock_all(0, win);
    /* `measure` may spin outside MPI, and a peer's call above may still need this rank's help. */
    MPI_Barrier(WORLD);
    measure(name, kind->step, bytes);
    if (kind->step != fence)
        MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    check(kind->step, base, bytes);
    MPI_Win_free(&win);
    free(is_created ? base : NULL);
    free(out);
    free(in);
}

int main(int argc, char **argv)
{
    join_job(&argc, &argv);
    return run_each(argc, argv, run);
}
