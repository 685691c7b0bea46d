/* The fairness of window locks, on both kinds of window. It needs at least four ranks. */
#include "waiting.h"

enum { LOCK_ALL = 0, TURNS = 100 };

static void lock(int type, MPI_Win win)
{
    if (type == LOCK_ALL)
        MPI_Win_lock_all(0, win);
    else
        MPI_Win_lock(type, 0, 0, win);
}

static void unlock(int type, MPI_Win win)
{
    if (type == LOCK_ALL)
        MPI_Win_unlock_all(win);
    else
        MPI_Win_unlock(0, win);
}

static int fetch_and_add(int amount, MPI_Win win)
{
    int before;
    MPI_Fetch_and_op(&amount, &before, MPI_INT, 0, 0, MPI_SUM, win);
    MPI_Win_flush(0, win);
    return before;
}

static void on_both_kinds(void (*check)(int, int, MPI_Win), int first_type, int second_type)
{
    CHECK(size >= 4);
    for (int allocates = 0; allocates < 2; allocates++) {
        int own, *cell = &own;
        MPI_Win win;
        if (allocates)
            MPI_Win_allocate(sizeof own, 1, MPI_INFO_NULL, WORLD, &cell, &win);
        else
            MPI_Win_create(cell, sizeof own, 1, MPI_INFO_NULL, WORLD, &win);
        *cell = 0;
        MPI_Barrier(WORLD);
        check(first_type, second_type, win);
        MPI_Win_free(&win);
    }
}

/* Rank 1 sets a flag that the others poll. They keep the lock for different times and ask for it
 * again at once, so it is never free for long. */
static void check_turn_comes(int polling_type, int setting_type, MPI_Win win)
{
    time_t start = time(NULL);
    for (int turn = 0, is_set = false; rank != 1 && !is_set; turn++) {
        lock(polling_type, win);
        is_set = fetch_and_add(0, win);
        if (turn == 0)
            MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
        pause_ms(5 + rank);
        unlock(polling_type, win);
        CHECK(time(NULL) - start < AWAIT_LIMIT_SECONDS);
    }
    if (rank == 1) {
        for (int i = 1; i < size; i++)
            MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        lock(setting_type, win);
        fetch_and_add(1, win);
        unlock(setting_type, win);
    }
}

static void readers_do_not_starve_a_writer(void)
{
    on_both_kinds(check_turn_comes, MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE);
    on_both_kinds(check_turn_comes, LOCK_ALL, MPI_LOCK_EXCLUSIVE);
}

static void writers_starve_nobody(void)
{
    on_both_kinds(check_turn_comes, MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED);
    on_both_kinds(check_turn_comes, MPI_LOCK_EXCLUSIVE, LOCK_ALL);
    on_both_kinds(check_turn_comes, MPI_LOCK_EXCLUSIVE, MPI_LOCK_EXCLUSIVE);
}

/* Rank 0 keeps its shared lock until rank 1 has had many, while all the others wait to write. */
static void check_overtaking(int holding_type, int overtaking_type, MPI_Win win)
{
    if (rank == 0) {
        lock(holding_type, win);
        fetch_and_add(0, win);
    }
    await_blocked_ranks(0);
    if (rank == 0) {
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        unlock(holding_type, win);
    } else if (rank == 1) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        for (int turn = 0; turn < TURNS; turn++) {
            lock(overtaking_type, win);
            CHECK(fetch_and_add(1, win) == turn);
            unlock(overtaking_type, win);
        }
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    } else {
        lock(MPI_LOCK_EXCLUSIVE, win);
        CHECK(fetch_and_add(0, win) == TURNS);
        unlock(MPI_LOCK_EXCLUSIVE, win);
    }
}

static void a_reader_may_wait_for_another(void)
{
    on_both_kinds(check_overtaking, MPI_LOCK_SHARED, MPI_LOCK_SHARED);
    on_both_kinds(check_overtaking, LOCK_ALL, LOCK_ALL);
}

/* A writer makes the number odd for a moment, which nobody else may see. */
static void check_exclusion(int reading_type, int writing_type, MPI_Win win)
{
    uint64_t seed = (uint64_t)rank;
    for (int turn = 0; turn < TURNS; turn++) {
        int writes = random_below(&seed, 3) == 0, type = writes ? writing_type : reading_type;
        lock(type, win);
        int before = fetch_and_add(writes, win);
        CHECK(before % 2 == 0 && fetch_and_add(writes, win) == before + writes);
        unlock(type, win);
    }
}

static void a_writer_is_alone(void)
{
    on_both_kinds(check_exclusion, MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(readers_do_not_starve_a_writer),
        CASE(writers_starve_nobody),
        CASE(a_reader_may_wait_for_another),
        CASE(a_writer_is_alone),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
