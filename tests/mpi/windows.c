/* One-sided communication: every way to synchronise, on every kind of window. */
#define THREAD_LEVEL MPI_THREAD_FUNNELED

#include <pthread.h>

#include "harness.h"
#include "processes.h"

enum { CELLS = 40000, MOST_RANKS = 64, TURNS = 40 };

struct window {
    MPI_Win win;
    int flavor;
    long *cells;
    MPI_Aint starts[MOST_RANKS], unit;
};

/* Data that travels with the RMA header, data in an eager message, and data by rendezvous. */
static const int counts[] = { 1, 1000, CELLS };
static long out[CELLS], in[CELLS];

#define CELL(w, target, index) (target), (w)->starts[target] + (index) * (w)->unit

static void open_window(struct window *w, int flavor)
{
    MPI_Aint bytes = CELLS * sizeof(long), start = 0;
    *w = (struct window){ .flavor = flavor, .unit = 1 };
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        MPI_Win_allocate(bytes, sizeof(long), MPI_INFO_NULL, WORLD, &w->cells, &w->win);
    } else if (flavor == MPI_WIN_FLAVOR_SHARED) {
        MPI_Win_allocate_shared(bytes, sizeof(long), MPI_INFO_NULL, WORLD, &w->cells, &w->win);
    } else if (flavor == MPI_WIN_FLAVOR_CREATE) {
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &w->cells);
        MPI_Win_create(w->cells, bytes, sizeof(long), MPI_INFO_NULL, WORLD, &w->win);
    } else {
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &w->cells);
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w->win);
        MPI_Win_attach(w->win, w->cells, bytes);
        MPI_Get_address(w->cells, &start);
        w->unit = sizeof(long);
    }
    memset(w->cells, 0, bytes);
    CHECK(size <= MOST_RANKS);
    MPI_Allgather(&start, 1, MPI_AINT, w->starts, 1, MPI_AINT, WORLD);
}

static bool is_on_one_host(void)
{
    MPI_Comm host;
    int count;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &count);
    MPI_Comm_free(&host);
    return count == size;
}

static void for_each_kind(void (*check)(struct window *w))
{
    const int flavors[] = { MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_ALLOCATE,
                            MPI_WIN_FLAVOR_SHARED };
    for (int i = 0, kinds = is_on_one_host() ? 4 : 3; i < kinds; i++) {
        struct window w;
        int *flavor, found;
        open_window(&w, flavors[i]);
        MPI_Win_get_attr(w.win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
        CHECK(found && *flavor == flavors[i]);
        check(&w);
        MPI_Win_free(&w.win);
        if (i < 2)
            MPI_Free_mem(w.cells);
    }
}

static long *numbered(int count, int seed)
{
    for (int i = 0; i < count; i++)
        out[i] = seed * 100000L + i + count;
    return out;
}

static bool is_numbered(const long *cells, int count, int seed, int times)
{
    for (int i = 0; i < count; i++)
        if (cells[i] != (seed * 100000L + i + count) * times)
            return false;
    return true;
}

static void put(struct window *w, int count)
{
    MPI_Put(numbered(count, rank), count, MPI_LONG, CELL(w, next, 0), count, MPI_LONG, w->win);
}

static void get(struct window *w, int count)
{
    MPI_Get(in, count, MPI_LONG, CELL(w, next, 0), count, MPI_LONG, w->win);
}

static void add(struct window *w, int count)
{
    MPI_Accumulate(out, count, MPI_LONG, CELL(w, next, 0), count, MPI_LONG, MPI_SUM, w->win);
}

/* `epoch` makes one access to the next rank, and returns once the previous one's has landed. */
static void check_epochs(struct window *w,
                         void (*epoch)(struct window *, void (*)(struct window *, int), int))
{
    for (int i = 0; i < COUNT_OF(counts); i++) {
        epoch(w, put, counts[i]);
        CHECK(is_numbered(w->cells, counts[i], previous, 1));
        epoch(w, add, counts[i]);
        CHECK(is_numbered(w->cells, counts[i], previous, 2));
        epoch(w, get, counts[i]);
        CHECK(is_numbered(in, counts[i], rank, 2));
    }
}

static void fenced(struct window *w, void (*access)(struct window *, int), int count)
{
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    access(w, count);
    MPI_Put(out, 1, MPI_LONG, MPI_PROC_NULL, 0, 1, MPI_LONG, w->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
}

static void posted(struct window *w, void (*access)(struct window *, int), int count)
{
    MPI_Group all, origin, target;
    MPI_Win_get_group(w->win, &all);
    MPI_Group_incl(all, 1, &previous, &origin);
    MPI_Group_incl(all, 1, &next, &target);
    MPI_Win_post(origin, 0, w->win);
    MPI_Win_start(target, 0, w->win);
    MPI_Group_free(&all);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
    access(w, count);
    MPI_Win_complete(w->win);
    bool tests = access == add || count % 2;
    for (int done = false; tests && !done;)
        MPI_Win_test(w->win, &done);
    if (!tests)
        MPI_Win_wait(w->win);
}

static void locked(struct window *w, void (*access)(struct window *, int), int count)
{
    MPI_Barrier(WORLD);
    MPI_Win_lock(access == put ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, next,
                 access == add ? MPI_MODE_NOCHECK : 0, w->win);
    access(w, count);
    MPI_Win_unlock(next, w->win);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, w->win);
    MPI_Win_unlock(rank, w->win);
}

static void flushed(struct window *w, void (*access)(struct window *, int), int count)
{
    MPI_Barrier(WORLD);
    access(w, count);
    if (access == put)
        MPI_Win_flush(next, w->win);
    else if (access == add)
        MPI_Win_flush_all(w->win);
    else
        MPI_Win_flush_local(next, w->win);
    MPI_Barrier(WORLD);
    MPI_Win_sync(w->win);
}

static void check_modes(struct window *w)
{
    check_epochs(w, fenced);
    check_epochs(w, posted);
    check_epochs(w, locked);
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, w->win);
    check_epochs(w, flushed);
    MPI_Win_unlock_all(w->win);
}

static void every_mode(void)
{
    for_each_kind(check_modes);
}

/* A request frees its buffer for other use, and accumulations keep their order. */
static void check_requests(struct window *w)
{
    MPI_Request request;
    MPI_Win_lock_all(0, w->win);
    for (int i = 0; i < COUNT_OF(counts); i++) {
        int count = counts[i];
        MPI_Rput(numbered(count, 1), count, MPI_LONG, CELL(w, next, 0), count, MPI_LONG, w->win,
                 &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        numbered(count, 2);
        MPI_Win_flush(next, w->win);
        MPI_Rget(in, count, MPI_LONG, CELL(w, next, 0), count, MPI_LONG, w->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(is_numbered(in, count, 1, 1));
        MPI_Raccumulate(out, count, MPI_LONG, CELL(w, next, 0), count, MPI_LONG, MPI_REPLACE,
                        w->win, &request);
        add(w, count);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Rget_accumulate(NULL, 0, MPI_LONG, in, count, MPI_LONG, CELL(w, next, 0), count,
                            MPI_LONG, MPI_NO_OP, w->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(is_numbered(in, count, 2, 2));
        MPI_Win_flush_local_all(w->win);
    }
    MPI_Win_unlock_all(w->win);
}

static void requests(void)
{
    for_each_kind(check_requests);
}

static long read_cell(struct window *w, int target, int index)
{
    long value;
    MPI_Fetch_and_op(NULL, &value, MPI_LONG, CELL(w, target, index), MPI_NO_OP, w->win);
    MPI_Win_flush(target, w->win);
    return value;
}

/* Every rank increments counters at rank 0: by fetch-and-op, by compare-and-swap, by accumulating
 * arrays, and under a lock. */
static void check_contention(struct window *w)
{
    enum { TICKET, SWAPPED, LOCKED, ARRAY, LENGTH = 1000 };
    long one = 1, tickets = 0, total = (long)TURNS * size;
    MPI_Win_lock_all(0, w->win);
    numbered(LENGTH, 0);
    for (int turn = 0; turn < TURNS; turn++) {
        long ticket, seen = 0, expected;
        MPI_Fetch_and_op(&one, &ticket, MPI_LONG, CELL(w, 0, TICKET), MPI_SUM, w->win);
        MPI_Accumulate(out, LENGTH, MPI_LONG, CELL(w, 0, ARRAY), LENGTH, MPI_LONG, MPI_SUM, w->win);
        do {
            long wanted = (expected = seen) + 1;
            MPI_Compare_and_swap(&wanted, &expected, &seen, MPI_LONG, CELL(w, 0, SWAPPED), w->win);
            MPI_Win_flush(0, w->win);
        } while (seen != expected);
        tickets += ticket;
    }
    MPI_Win_unlock_all(w->win);
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        long value = read_cell(w, 0, LOCKED) + 1;
        MPI_Put(&value, 1, MPI_LONG, CELL(w, 0, LOCKED), 1, MPI_LONG, w->win);
        MPI_Win_unlock(0, w->win);
    }
    MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_LONG, MPI_SUM, WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
    CHECK(tickets == total * (total - 1) / 2 && read_cell(w, 0, SWAPPED) == total);
    CHECK(read_cell(w, 0, LOCKED) == total);
    CHECK(rank > 0 || is_numbered(w->cells + ARRAY, LENGTH, 0, (int)total));
    MPI_Win_unlock(0, w->win);
}

static void atomics_under_contention(void)
{
    for_each_kind(check_contention);
}

/* The same cells are incremented one at a time, by compare-and-swap, and as part of an array. */
static void check_mixed_atomics(struct window *w)
{
    enum { LENGTH = 600 };
    /* Accesses to shared memory are so short that it takes many for two to meet. */
    long turns = w->flavor == MPI_WIN_FLAVOR_SHARED ? 500 * TURNS : TURNS;
    for (int i = 0; i < LENGTH; i++)
        out[i] = 1;
    MPI_Win_lock_all(0, w->win);
    for (int turn = 0; turn < 3 * turns; turn++) {
        long seen = 0, expected;
        if ((turn + rank) % 3 == 0)
            MPI_Accumulate(out, LENGTH, MPI_LONG, CELL(w, 0, 0), LENGTH, MPI_LONG, MPI_SUM, w->win);
        else if ((turn + rank) % 3 == 1)
            MPI_Fetch_and_op(out, in + turn % CELLS, MPI_LONG, CELL(w, 0, LENGTH - 1), MPI_SUM,
                             w->win);
        else
            do {
                long wanted = (expected = seen) + 1;
                MPI_Compare_and_swap(&wanted, &expected, &seen, MPI_LONG, CELL(w, 0, LENGTH - 1),
                                     w->win);
                MPI_Win_flush_local(0, w->win);
            } while (seen != expected);
    }
    MPI_Win_flush(0, w->win);
    MPI_Barrier(WORLD);
    CHECK(read_cell(w, 0, 0) == turns * size);
    CHECK(read_cell(w, 0, LENGTH - 1) == 3 * turns * size);
    MPI_Win_unlock_all(w->win);
}

static void atomics_of_different_sorts_on_one_cell(void)
{
    for_each_kind(check_mixed_atomics);
}

/* The model. An access is drawn from its origin's seed, so the target can draw it too. */
enum { PUT, GET, SUM, REPLACE, FETCH_SUM, FETCH_ONLY, SWAP, ACCESS_KINDS };
enum { MOST_ACCESSES = 16, SLOT_INTS = 2 * CELLS / MOST_ACCESSES - 2 };

struct access {
    int kind, count, stride, first; /* `first` is the first value, and the rest count up from it */
    bool is_listed;                 /* its cells are unevenly spaced, if there are gaps */
    int skip;                       /* the bytes by which the origin's buffers are misaligned */
};

static struct access draw_access(uint64_t *seed)
{
    static const int lengths[] = { 1, 1, 1, 2, 3, 41, 1024, 1025, SLOT_INTS };
    struct access a = { .kind = random_below(seed, ACCESS_KINDS) };
    a.count = a.kind == SWAP ? 1 : lengths[random_below(seed, COUNT_OF(lengths))];
    a.stride = a.kind != SWAP && a.count < SLOT_INTS && random_below(seed, 4) == 0 ? 2 : 1;
    a.is_listed = random_below(seed, 2);
    a.first = random_below(seed, 3);
    a.skip = random_below(seed, 4) == 0;
    return a;
}

static int place_of(struct access a, int index)
{
    return index * a.stride + (a.stride > 1 && a.is_listed && index % 3 == 1);
}

/* Applies the access to a model of its slot, and gives the old contents. */
static void apply_access(struct access a, int *cells, int *old)
{
    for (int i = 0; i < a.count; i++) {
        int *slot = cells + place_of(a, i);
        old[i] = *slot;
        if (a.kind == SUM || a.kind == FETCH_SUM)
            *slot += a.first + i;
        else if (a.kind == PUT || a.kind == REPLACE || (a.kind == SWAP && *slot == 1))
            *slot = a.first + i;
    }
}

static void start_access(struct window *w, struct access a, int slot, char *from, char *into)
{
    static const int one = 1;
    MPI_Aint at = w->starts[next] + w->unit * slot * (SLOT_INTS / 2 + 1);
    MPI_Datatype type;
    /* A list of places takes more room in a message than a vector does. */
    static int places[SLOT_INTS];
    for (int i = 0; i < a.count; i++)
        places[i] = place_of(a, i);
    if (a.is_listed)
        MPI_Type_create_indexed_block(a.count, 1, places, MPI_INT, &type);
    else
        MPI_Type_vector(a.count, 1, a.stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < a.count; i++)
        memcpy(from + i * sizeof(int), &(int){ a.first + i }, sizeof(int));
    MPI_Op op = a.kind == REPLACE ? MPI_REPLACE : a.kind == FETCH_ONLY ? MPI_NO_OP : MPI_SUM;
    if (a.kind == PUT)
        MPI_Put(from, a.count, MPI_INT, next, at, 1, type, w->win);
    else if (a.kind == GET)
        MPI_Get(into, a.count, MPI_INT, next, at, 1, type, w->win);
    else if (a.kind == SUM || a.kind == REPLACE)
        MPI_Accumulate(from, a.count, MPI_INT, next, at, 1, type, op, w->win);
    else if (a.kind == SWAP)
        MPI_Compare_and_swap(from, &one, into, MPI_INT, next, at, w->win);
    else if (a.count == 1)
        MPI_Fetch_and_op(from, into, MPI_INT, next, at, op, w->win);
    else
        MPI_Get_accumulate(from, a.count, MPI_INT, into, a.count, MPI_INT, next, at, 1, type, op,
                           w->win);
    MPI_Type_free(&type);
}

static struct {
    uint64_t own_seed, previous_seed;
    int own[MOST_ACCESSES][SLOT_INTS + 2], at_next[MOST_ACCESSES][SLOT_INTS + 2];
    int expected[MOST_ACCESSES][SLOT_INTS];
    char from[MOST_ACCESSES][(SLOT_INTS + 1) * sizeof(int)];
    char into[MOST_ACCESSES][(SLOT_INTS + 1) * sizeof(int)];
    struct access accesses[MOST_ACCESSES];
} model;

static void start_accesses(struct window *w, int count)
{
    for (int i = 0; i < count; i++) {
        struct access a = model.accesses[i] = draw_access(&model.own_seed);
        start_access(w, a, i, model.from[i] + a.skip, model.into[i] + a.skip);
        apply_access(draw_access(&model.previous_seed), model.own[i], model.expected[i]);
        apply_access(a, model.at_next[i], model.expected[i]);
    }
}

static void flushed_twice(struct window *w, void (*access)(struct window *, int), int count)
{
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, w->win);
    access(w, count);
    MPI_Win_flush_local(next, w->win);
    memset(model.from, 0xff, sizeof model.from);
    MPI_Win_flush(next, w->win);
    MPI_Barrier(WORLD);
    MPI_Win_sync(w->win);
    CHECK(memcmp(w->cells, model.own, sizeof model.own) == 0);
    MPI_Win_unlock_all(w->win);
    MPI_Barrier(WORLD);
}

/* The number of accesses is often the last epoch's, as in a real program. */
static void check_model(struct window *w)
{
    static __typeof__(fenced) *const epochs[] = { fenced, posted, locked, flushed_twice };
    uint64_t plan = (uint64_t)number_from("SEED") * 10 + (uint64_t)w->flavor;
    memset(&model, 0, sizeof model);
    model.own_seed = plan * MOST_RANKS + (uint64_t)rank;
    model.previous_seed = plan * MOST_RANKS + (uint64_t)previous;
    for (int turn = 0, count = 1; turn < TURNS * number_from("EFFORT"); turn++) {
        if (random_below(&plan, 3) == 0)
            count = random_below(&plan, random_below(&plan, 2) ? 3 : MOST_ACCESSES + 1);
        epochs[random_below(&plan, COUNT_OF(epochs))](w, start_accesses, count);
        CHECK(memcmp(w->cells, model.own, sizeof model.own) == 0);
        for (int i = 0; i < count; i++) {
            struct access a = model.accesses[i];
            CHECK(a.kind == PUT || a.kind == SUM || a.kind == REPLACE ||
                  memcmp(model.into[i] + a.skip, model.expected[i], a.count * sizeof(int)) == 0);
        }
        MPI_Barrier(WORLD);
    }
}

static void random_accesses_follow_the_model(void)
{
    for_each_kind(check_model);
}

/* Rank 0 makes no MPI call until every other has finished two epochs there. */
static void check_passive_progress(struct window *w)
{
    long one = 1;
    if (rank == 0) {
        AWAIT(*(volatile long *)&w->cells[CELLS - 1] >= size - 1);
        return;
    }
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
    MPI_Put(numbered(CELLS - 1, rank), CELLS - 1, MPI_LONG, CELL(w, 0, 0), CELLS - 1, MPI_LONG,
            w->win);
    MPI_Win_flush(0, w->win);
    MPI_Get(in, CELLS - 1, MPI_LONG, CELL(w, 0, 0), CELLS - 1, MPI_LONG, w->win);
    MPI_Win_unlock(0, w->win);
    CHECK(is_numbered(in, CELLS - 1, rank, 1));
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
    MPI_Accumulate(&one, 1, MPI_LONG, CELL(w, 0, CELLS - 1), 1, MPI_LONG, MPI_SUM, w->win);
    MPI_Win_unlock(0, w->win);
}

static void the_target_need_not_call_mpi(void)
{
    for_each_kind(check_passive_progress);
}

/* Rank 0 only locks and unlocks, while the rank that it waits for needs its message. */
static void check_polling(struct window *w)
{
    long value = rank;
    if (rank == 0 && size > 1) {
        MPI_Request request;
        MPI_Isend(out, CELLS, MPI_LONG, 1, 0, WORLD, &request);
        while (!value) {
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
            value = w->cells[0];
            MPI_Win_unlock(0, w->win);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        MPI_Recv(in, CELLS, MPI_LONG, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        MPI_Put(&value, 1, MPI_LONG, CELL(w, 0, 0), 1, MPI_LONG, w->win);
        MPI_Win_unlock(0, w->win);
    }
}

static void messages_move_while_a_window_is_polled(void)
{
    for_each_kind(check_polling);
}

/* Pairs have padding, which is not the window's to change. */
static void check_pairs(struct window *w)
{
    struct pair {
        double value;
        int index, padding;
    } own[2] = { { rank + 1, rank, -1 }, { 1, -rank, -1 } }, got[2];
    MPI_Win_fence(0, w->win);
    MPI_Accumulate(own, 2, MPI_DOUBLE_INT, CELL(w, 0, 0), 2, MPI_DOUBLE_INT, MPI_MAXLOC, w->win);
    MPI_Win_fence(0, w->win);
    MPI_Get(got, 4, MPI_LONG, CELL(w, 0, 0), 4, MPI_LONG, w->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    CHECK(got[0].value == size && got[0].index == size - 1 && got[1].index == 1 - size);
    CHECK(!is_muster() || (got[0].padding == 0 && got[1].padding == 0));
}

static void accumulating_pairs(void)
{
    for_each_kind(check_pairs);
}

static void shared_memory_is_contiguous(void)
{
    MPI_Comm host;
    MPI_Win win;
    MPI_Aint bytes;
    int place, count, unit, *own, *first;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &place);
    MPI_Comm_size(host, &count);
    MPI_Win_allocate_shared(place * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, host, &own,
                            &win);
    MPI_Comm_free(&host);
    MPI_Win_fence(0, win);
    for (int i = 0; i < place; i++)
        own[i] = place;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    CHECK(bytes == (count > 1 ? (MPI_Aint)sizeof(int) : 0));
    for (int owner = 1; owner < count; owner++)
        for (int i = 0; i < owner; i++)
            CHECK(*first++ == owner);
    MPI_Win_free(&win);
}

static void *keep_asking(void *stop)
{
    for (int flag; !*(_Atomic bool *)stop;)
        MPI_Initialized(&flag);
    return NULL;
}

/* Each window turns the library's lock on, and then off. */
static void any_thread_may_inquire(void)
{
    _Atomic bool stop = false;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, keep_asking, &stop) == 0);
    for (int turn = 0; turn < (size > 2 ? 1 : TURNS); turn++) { /* slow with too few CPUs */
        MPI_Win win;
        MPI_Win_create(in, sizeof in, 1, MPI_INFO_NULL, WORLD, &win);
        MPI_Win_free(&win);
    }
    stop = true;
    CHECK(pthread_join(thread, NULL) == 0);
}

static bool has_added;

static void add_and_tell(void *from, void *into, int *count, MPI_Datatype *type)
{
    *(int *)into += *(int *)from;
    has_added = true;
}

/* Only a call of the program's can run its operation, so calls that are far apart must each poll.
 */
static void a_slow_loop_of_syncs_makes_progress(void)
{
    enum { MOST_SYNCS = 60 };
    MPI_Win win;
    MPI_Op op;
    MPI_Request request;
    int *base, sum;
    MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Op_create(add_and_tell, true, &op);
    MPI_Win_lock_all(0, win);
    if (rank > 0)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Iallreduce(&(int){ 1 }, &sum, 1, MPI_INT, op, WORLD, &request);
    for (int other = 1; rank == 0 && other < size; other++)
        MPI_Send(NULL, 0, MPI_INT, other, 0, WORLD);
    for (int syncs = 0; rank == 0 && (size == 2 || size == 4) && !has_added; syncs++) {
        CHECK(syncs < MOST_SYNCS || !is_muster());
        pause_ms(50);
        MPI_Win_sync(win);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == size);
    MPI_Win_unlock_all(win);
    MPI_Op_free(&op);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(every_mode),
        CASE(requests),
        CASE(atomics_under_contention),
        CASE(atomics_of_different_sorts_on_one_cell),
        CASE(random_accesses_follow_the_model),
        CASE(the_target_need_not_call_mpi),
        CASE(messages_move_while_a_window_is_polled),
        CASE(a_slow_loop_of_syncs_makes_progress),
        CASE(accumulating_pairs),
        CASE(shared_memory_is_contiguous),
        CASE(any_thread_may_inquire),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
