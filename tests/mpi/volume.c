/* Floods of messages, and one message beyond 4 GiB. Run one case at a time, because the cases
 * measure the process's peak memory. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "waiting.h"

enum { MIB = 1 << 20 };

static long peak_mib(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_maxrss / 1024;
}

/* The others send four times the default budget before rank 0 receives any of it. */
static void flood(void)
{
    enum { LENGTH = 8192, BUDGET_MIB = 64, TOTAL = 4 * BUDGET_MIB * (MIB / LENGTH) };
    CHECK(size > 1);
    int each = TOTAL / (size - 1);
    unsigned char *data = patterned(LENGTH, rank);
    MPI_Request *requests = allocate(each, sizeof *requests);
    long before = peak_mib();
    for (int i = 0; i < each && rank > 0; i++)
        MPI_Isend(data, LENGTH, MPI_BYTE, 0, i, WORLD, &requests[i]);
    for (int sender = 1; sender < size && rank == 0; sender++)
        MPI_Probe(sender, each - 1, WORLD, MPI_STATUS_IGNORE);
    CHECK(peak_mib() - before < BUDGET_MIB + 16);

    for (int i = 0; i < each * (size - 1) && rank == 0; i++) {
        int sender = 1 + i / each;
        MPI_Status status;
        MPI_Recv(data, LENGTH, MPI_BYTE, sender, MPI_ANY_TAG, WORLD, &status);
        CHECK(status.MPI_TAG == i % each && data[LENGTH - 1] == pattern_at(LENGTH - 1, sender));
    }
    MPI_Waitall(rank ? each : 0, requests, MPI_STATUSES_IGNORE);
    free(requests);
    free(data);
}

/* One long epoch, whose target makes no MPI call until the origins can issue no more. */
static void flood_a_window(void)
{
    enum { COUNT = 1000, TIMES = 30000 };
    static int cells[COUNT], ones[COUNT] = { 1 };
    MPI_Win win;
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "no_locks", "true");
    MPI_Win_create(cells, sizeof cells, sizeof(int), hints, WORLD, &win);
    MPI_Info_free(&hints);
    long before = peak_mib();
    MPI_Win_fence(0, win);
    await_blocked_ranks(0);
    for (int i = 0; i < TIMES && rank > 0; i++)
        MPI_Accumulate(ones, COUNT, MPI_INT, 0, 0, COUNT, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
    CHECK(peak_mib() - before < 16);
    CHECK(rank > 0 || cells[0] == TIMES * (size - 1));
    MPI_Win_free(&win);
}

/* Maps one block over and over, so that it needs little memory. The last block is separate. */
static unsigned char *map_repeating(size_t blocks, size_t block)
{
    unsigned char *all = mmap(NULL, blocks * block, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    FILE *file = tmpfile();
    CHECK(all != MAP_FAILED && file && ftruncate(fileno(file), (off_t)block) == 0);
    for (size_t i = 0; i < blocks - 1; i++)
        CHECK(mmap(all + i * block, block, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                   fileno(file), 0) != MAP_FAILED);
    fclose(file);
    return all;
}

/* The block is no power of two, so an offset that is cut to 32 bits lands on other bytes. */
static void beyond_4_gib(void)
{
    const size_t block = (size_t)3 * MIB, blocks = 1367, last = (blocks - 1) * block;
    MPI_Count length = (MPI_Count)(blocks * block), count;
    CHECK(size == 2 && last > UINT32_MAX);
    unsigned char *data = map_repeating(blocks, block);
    if (rank == 0) {
        for (size_t i = 0; i < block; i++) {
            data[i] = pattern_at(i, 1);
            data[last + i] = pattern_at(i, 2);
        }
        MPI_Send_c(data, length, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Status status;
        int small;
        MPI_Recv_c(data, length, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        MPI_Get_count(&status, MPI_BYTE, &small);
        CHECK(count == length && small == MPI_UNDEFINED);
        CHECK(has_pattern(data, block, 1) && has_pattern(data + last, block, 2));
    }
    CHECK(munmap(data, blocks * block) == 0);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = { CASE(flood), CASE(flood_a_window),
                                              CASE(beyond_4_gib) };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
