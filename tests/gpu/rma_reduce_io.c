/* One-sided calls, local reductions and files, with buffers on a GPU. */
#include "buffers.h"

/* Data that travels with the RMA header, and data that needs a rendezvous. */
static const int counts[] = { 10, 30000 };

/* Element i is `first + i * step`. */
static struct buffer series_in(enum memory kind, int count, int first, int step)
{
    int *values = allocate(count, sizeof(int));
    for (int i = 0; i < count; i++)
        values[i] = first + i * step;
    struct buffer b = buffer_in(kind, values, count * sizeof(int));
    free(values);
    return b;
}

static struct buffer series(int count, int first, int step)
{
    return series_in(usual_kind(), count, first, step);
}

static bool is_series(struct buffer b, int first, int step)
{
    struct buffer expected = series_in(HOST, (int)(b.length / sizeof(int)), first, step);
    bool is_equal = equals(b, expected.at);
    discard(expected);
    return is_equal;
}

static void use_window(struct buffer exposed, MPI_Aint start, MPI_Win win, enum memory origin)
{
    int n = (int)(exposed.length / sizeof(int));
    struct buffer out = series_in(origin, n, rank, 1), in = series_in(origin, n, 0, 0);
    MPI_Win_fence(0, win);
    MPI_Put(out.at, n, MPI_INT, next, start, n, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK(is_series(exposed, previous, 1));
    MPI_Get(in.at, n, MPI_INT, next, start, n, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK(is_series(in, rank, 1));
    for (int peer = 0; peer < size; peer++)
        MPI_Accumulate(out.at, n, MPI_INT, peer, start, n, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Get_accumulate(out.at, n, MPI_INT, in.at, n, MPI_INT, next, start, n, MPI_INT, MPI_REPLACE,
                       win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(is_series(in, rank + size * (size - 1) / 2, size + 1) && is_series(exposed, previous, 1));
    CHECK(is_series(out, rank, 1));
    discard(out);
    discard(in);
}

static void windows_and_origins_on_either_side(void)
{
    for (int turn = 0; turn < 3 * COUNT_OF(counts); turn++) {
        struct buffer exposed = series_in(turn % 3 ? usual_kind() : HOST, counts[turn / 3], 0, 0);
        MPI_Win win;
        MPI_Win_create(exposed.at, (MPI_Aint)exposed.length, 1, MPI_INFO_NULL, WORLD, &win);
        use_window(exposed, 0, win, turn % 3 == 1 ? HOST : usual_kind());
        MPI_Win_free(&win);
        discard(exposed);
    }
}

/* On one host, the origin reaches such a window with its own loads and stores. */
static void windows_that_mpi_allocates(void)
{
    for (int i = 0; i < COUNT_OF(counts); i++) {
        struct buffer exposed = { .length = counts[i] * sizeof(int), .kind = HOST };
        MPI_Win win;
        MPI_Win_allocate((MPI_Aint)exposed.length + GUARD + GUARD, 1, MPI_INFO_NULL, WORLD,
                         &exposed.at, &win);
        exposed.at += GUARD;
        refill(exposed, BLANK);
        use_window(exposed, GUARD, win, usual_kind());
        MPI_Win_free(&win);
    }
}

static void a_strided_target(void)
{
    enum { ROWS = 300, WIDTH = 100, COUNT = ROWS * WIDTH };
    struct buffer exposed = series(2 * COUNT, 0, 0), out = series(COUNT, rank, 1),
                  in = series(COUNT, 0, 0);
    MPI_Datatype rows;
    MPI_Win win;
    MPI_Aint place;
    MPI_Type_vector(ROWS, WIDTH, 2 * WIDTH, MPI_INT, &rows);
    MPI_Type_commit(&rows);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, exposed.at, (MPI_Aint)exposed.length);
    MPI_Get_address(exposed.at, &place);
    MPI_Sendrecv_replace(&place, 1, MPI_AINT, previous, 0, next, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    MPI_Put(out.at, COUNT, MPI_INT, next, place, 1, rows, win);
    MPI_Win_flush(next, win);
    MPI_Accumulate(out.at, COUNT, MPI_INT, next, place, 1, rows, MPI_SUM, win);
    MPI_Win_flush(next, win);
    MPI_Get(in.at, COUNT, MPI_INT, next, place, 1, rows, win);
    MPI_Win_unlock(next, win);
    CHECK(is_series(in, 2 * rank, 2));
    MPI_Barrier(WORLD);
    int *got = fetch(exposed);
    for (int i = 0; i < 2 * COUNT; i++)
        CHECK(got[i] == (i / WIDTH % 2 ? 0 : 2 * (previous + i / WIDTH / 2 * WIDTH + i % WIDTH)));
    MPI_Win_detach(win, exposed.at);
    MPI_Win_free(&win);
    MPI_Type_free(&rows);
    free(got);
    discard(exposed);
    discard(out);
    discard(in);
}

static int first_of(struct buffer b)
{
    int *got = fetch(b), first = *got;
    free(got);
    return first;
}

static void atomics_on_a_passive_target(void)
{
    enum { TURNS = 10 };
    struct buffer exposed = series(2, 0, 0), zero = series(1, 0, 0), one = series(1, 1, 0),
                  own = series(1, rank + 1, 0), old = series(1, -1, 0);
    int totals[2] = { 0 }, tickets = size * TURNS, winner = 0;
    MPI_Win win;
    MPI_Win_create(exposed.at, (MPI_Aint)exposed.length, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < TURNS; i++) {
        MPI_Fetch_and_op(one.at, old.at, MPI_INT, 0, 0, MPI_SUM, win);
        MPI_Win_flush(0, win);
        totals[0] += first_of(old);
    }
    MPI_Compare_and_swap(own.at, zero.at, old.at, MPI_INT, 0, 1, win);
    MPI_Win_unlock_all(win);
    if ((totals[1] = first_of(old) == 0))
        winner = rank + 1;
    MPI_Allreduce(MPI_IN_PLACE, totals, 2, MPI_INT, MPI_SUM, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &winner, 1, MPI_INT, MPI_MAX, WORLD);
    CHECK(totals[0] == tickets * (tickets - 1) / 2 && totals[1] == 1);
    MPI_Win_free(&win);
    CHECK(ends_as(exposed, rank == 0 ? (int[]){ tickets, winner } : (int[]){ 0, 0 }));
    discard(zero);
    discard(one);
    discard(own);
    discard(old);
}

static void subtract(void *in, void *out, int *count, MPI_Datatype *type)
{
    for (int i = 0; i < *count; i++)
        ((int *)out)[i] = ((int *)in)[i] - ((int *)out)[i];
}

static void local_reductions(void)
{
    MPI_Op subtraction;
    MPI_Op_create(subtract, false, &subtraction);
    for (int turn = 0; turn < 4; turn++) {
        int n = turn == 3 ? LONG / (int)sizeof(int) : counts[turn % 2];
        struct buffer a = series_in(turn == 0 ? HOST : usual_kind(), n, 5, 3),
                      b = series_in(turn == 1 ? HOST : usual_kind(), n, 1, 1);
        MPI_Reduce_local(a.at, b.at, n, MPI_INT, MPI_SUM);
        CHECK(is_series(b, 6, 4));
        MPI_Reduce_local(a.at, b.at, n, MPI_INT, subtraction);
        CHECK(is_series(b, -1, -1) && is_series(a, 5, 3));
        discard(a);
        discard(b);
    }
    MPI_Op_free(&subtraction);
}

/* Each element ends in padding, and the longer array is not moved whole. */
static void maxloc_of_padded_pairs(void)
{
    for (int turn = 0; turn < COUNT_OF(counts); turn++) {
        struct {
            double value;
            int index;
        } *pairs = allocate(counts[turn], sizeof *pairs);
        for (int i = 0; i < counts[turn]; i++) {
            pairs[i].value = i + (i % size == rank);
            pairs[i].index = rank;
        }
        struct buffer b = buffer_of(pairs, counts[turn] * sizeof *pairs);
        free(pairs);
        MPI_Allreduce(MPI_IN_PLACE, b.at, counts[turn], MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
        pairs = fetch(b);
        for (int i = 0; i < counts[turn]; i++)
            CHECK(pairs[i].value == i + 1 && pairs[i].index == i % size);
        free(pairs);
        discard(b);
    }
}

static void long_reductions(void)
{
    int n = LONG / sizeof(int), first = size * (size - 1) / 2;
    struct buffer own = series(n, rank, 1), sums = series(n, 0, 0);
    MPI_Allreduce(own.at, sums.at, n, MPI_INT, MPI_SUM, WORLD);
    CHECK(is_series(sums, first, size));
    MPI_Reduce(rank == 0 ? MPI_IN_PLACE : own.at, own.at, n, MPI_INT, MPI_SUM, 0, WORLD);
    CHECK(rank == 0 ? is_series(own, first, size) : is_series(own, rank, 1));
    discard(own);
    discard(sums);
}

static void files(void)
{
    static const char *const representations[] = { "native", "external32" };
    for (int turn = 0; turn < COUNT_OF(representations); turn++) {
        int n = counts[1];
        struct buffer out = series(n, rank, 1), in = series(n, 0, 0);
        MPI_File file;
        MPI_Request request;
        MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
        MPI_File_open(WORLD, "numbers", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                      MPI_INFO_NULL, &file);
        MPI_File_set_view(file, 0, MPI_INT, MPI_INT, representations[turn], MPI_INFO_NULL);
        MPI_File_write_ordered(file, out.at, n, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_sync(file);
        MPI_Barrier(WORLD);
        MPI_File_read_at_all(file, (MPI_Offset)next * n, in.at, n, MPI_INT, MPI_STATUS_IGNORE);
        CHECK(is_series(in, next, 1));
        MPI_File_iread_at(file, (MPI_Offset)rank * n, in.at, n, MPI_INT, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(is_series(in, rank, 1));
        MPI_File_close(&file);
        discard(out);
        discard(in);
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(windows_and_origins_on_either_side),
        CASE(windows_that_mpi_allocates),
        CASE(a_strided_target),
        CASE(atomics_on_a_passive_target),
        CASE(local_reductions),
        CASE(maxloc_of_padded_pairs),
        CASE(long_reductions),
        CASE(files),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
