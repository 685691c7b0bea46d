/* How Muster accesses files: with few system calls, in the background, and as the hints say. It
 * needs at least two ranks, and uses the working directory. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

enum { SCRATCH = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, COUNT = 1000 };

static int numbers[COUNT], back[COUNT];

/* The arguments are keys and values, and then NULL. */
static MPI_Info info_of(const char *const words[])
{
    MPI_Info info;
    MPI_Info_create(&info);
    for (; *words; words += 2)
        MPI_Info_set(info, words[0], words[1]);
    return info;
}

#define INFO(...) info_of((const char *const[]){ __VA_ARGS__, NULL })

/* Each rank sees one int in every `stride`. It frees the hints. */
static MPI_File open_dealt(MPI_Comm comm, const char *path, int mode, int stride, MPI_Info hints)
{
    MPI_File file;
    MPI_Datatype column;
    CHECK(MPI_File_open(comm, path, mode, hints, &file) == MPI_SUCCESS);
    if (hints != MPI_INFO_NULL)
        MPI_Info_free(&hints);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_Type_create_resized(MPI_INT, 0, stride * (MPI_Aint)sizeof(int), &column);
    MPI_Type_commit(&column);
    MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int), MPI_INT, column, "native",
                      MPI_INFO_NULL);
    MPI_Type_free(&column);
    for (int i = 0; i < COUNT; i++)
        numbers[i] = 1 + i * size + rank;
    return file;
}

/* It does not use MPI. */
static bool holds_all_numbers(const char *path)
{
    int fd = open(path, O_RDONLY), *found = allocate(COUNT, size * sizeof(int)), i = 0;
    CHECK(fd >= 0 && read(fd, found, sizeof numbers * size) >= 0);
    while (i < COUNT * size && found[i] == i + 1)
        i++;
    close(fd);
    free(found);
    return i == COUNT * size;
}

struct calls {
    long read_bytes, reads, writes;
};

static struct calls calls_since(struct calls before)
{
    char text[512] = "";
    int fd = open("/proc/thread-self/io", O_RDONLY);
    CHECK(fd >= 0 && read(fd, text, sizeof text - 1) > 0 && strstr(text, "syscw:"));
    close(fd);
    return (struct calls){ strtol(strstr(text, "rchar:") + 6, NULL, 10) - before.read_bytes,
                           strtol(strstr(text, "syscr:") + 6, NULL, 10) - before.reads,
                           strtol(strstr(text, "syscw:") + 6, NULL, 10) - before.writes };
}

/* The counts include the few calls with which a rank sleeps and wakes others. */
#define CALLS_IN(call)                                                                             \
    ({                                                                                             \
        struct calls before = calls_since((struct calls){ 0 });                                    \
        call;                                                                                      \
        calls_since(before);                                                                       \
    })

static void an_array_takes_few_calls(void)
{
    enum { EDGE = 512, ROWS = EDGE * EDGE, WIDTH = 2, FEW = ROWS / 500 };
    MPI_File file = open_dealt(WORLD, "array", SCRATCH, 1, MPI_INFO_NULL);
    MPI_Datatype block;
    MPI_Type_create_subarray(3, (int[]){ EDGE, EDGE, WIDTH * size }, (int[]){ EDGE, EDGE, WIDTH },
                             (int[]){ 0, 0, WIDTH * rank }, MPI_ORDER_C, MPI_INT, &block);
    MPI_Type_commit(&block);
    MPI_File_set_view(file, 0, MPI_INT, block, "native", MPI_INFO_NULL);
    MPI_Type_free(&block);
    size_t length = sizeof(int) * ROWS * WIDTH;
    unsigned char *data = patterned(length, rank);
    MPI_Status status;
    CHECK(CALLS_IN(MPI_File_write_all(file, data, ROWS * WIDTH, MPI_INT, &status)).writes < FEW);
    memset(data, 0, length);
    struct calls made =
        CALLS_IN(MPI_File_read_at_all(file, 0, data, ROWS * WIDTH, MPI_INT, &status));
    CHECK(made.reads < FEW && has_pattern(data, length, rank));
    MPI_Allreduce(MPI_IN_PLACE, &made.read_bytes, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK(made.read_bytes < 1.1 * (double)length * size);
    memset(data, 0, length);
    CHECK(CALLS_IN(MPI_File_read_at(file, 0, data, ROWS * WIDTH, MPI_INT, &status)).reads < FEW);
    CHECK(has_pattern(data, length, rank));
    free(data);
    MPI_File_close(&file);
}

static void a_sparse_file_is_not_read_whole(void)
{
    MPI_File file = open_dealt(WORLD, "sparse", SCRATCH, 1 << 18, MPI_INFO_NULL);
    MPI_Status status;
    MPI_File_write_all(file, numbers, 100, MPI_INT, &status);
    CHECK(CALLS_IN(MPI_File_read_at_all(file, 0, back, 100, MPI_INT, &status)).read_bytes < 10000);
    CHECK(memcmp(back, numbers, 100 * sizeof(int)) == 0);
    MPI_File_close(&file);
}

/* Each rank has the file to itself as far as MPI knows, and has read it before it writes. */
static void neighbouring_bytes_survive(void)
{
    MPI_File file =
        open_dealt(MPI_COMM_SELF, "holes", MPI_MODE_CREATE | MPI_MODE_RDWR, size, MPI_INFO_NULL);
    for (int turn = 0; turn < 2; turn++) {
        MPI_File_read_at(file, 0, back, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        MPI_File_write_at(file, 0, turn ? numbers : (int[COUNT]){ 0 }, COUNT, MPI_INT,
                          MPI_STATUS_IGNORE);
        MPI_File_sync(file);
        MPI_Barrier(WORLD);
    }
    MPI_File_close(&file);
    MPI_Barrier(WORLD);
    CHECK(holds_all_numbers("holes"));
    MPI_Barrier(WORLD);
    CHECK(rank > 0 || unlink("holes") == 0);
}

static void a_reader_sees_what_was_synced(void)
{
    MPI_File writer = open_dealt(WORLD, "synced", SCRATCH, size, MPI_INFO_NULL);
    MPI_File reader = open_dealt(WORLD, "synced", MPI_MODE_RDONLY, size, MPI_INFO_NULL);
    for (int turn = 0; turn < 3; turn++) {
        numbers[COUNT / 2] = turn;
        MPI_File_write_at_all(writer, 0, numbers, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_sync(writer);
        MPI_File_sync(reader);
        MPI_File_read_at(reader, 0, back, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        CHECK(memcmp(back, numbers, sizeof back) == 0);
    }
    MPI_File_close(&reader);
    MPI_File_close(&writer);
}

static int thread_count(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    CHECK(tasks);
    for (struct dirent *entry; (entry = readdir(tasks));)
        count += *entry->d_name != '.';
    closedir(tasks);
    return count;
}

static void blocking_calls_start_no_thread(void)
{
    int before = thread_count();
    MPI_File file = open_dealt(WORLD, "threads", SCRATCH, size, MPI_INFO_NULL);
    MPI_File_write_all(file, numbers, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_write_shared(file, numbers, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(thread_count() == before);
    MPI_File_close(&file);
}

/* A lock on the file stands for a slow disk, since an access in atomic mode waits for it. */
static void a_slow_disk_holds_nothing_up(void)
{
    MPI_File file = open_dealt(WORLD, "slow", SCRATCH, size, MPI_INFO_NULL);
    MPI_Request request;
    int fd = open("slow", O_RDWR), is_done;
    CHECK(fd >= 0 && (rank > 0 || fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0));
    MPI_File_set_atomicity(file, true);
    MPI_File_iwrite(file, numbers, COUNT, MPI_INT, &request);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(child > 0 && waitpid(child, NULL, 0) == child);
    MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    CHECK(!is_done);
    MPI_Barrier(WORLD);
    close(fd);
    while (!holds_all_numbers("slow"))
        pause_ms(1);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

/* Each rank begins only once the one before has returned, and then none calls MPI. */
static void collectives_move_in_the_background(void)
{
    for (int is_split = 0; is_split < 2; is_split++) {
        MPI_File file = open_dealt(WORLD, "away", SCRATCH, size, INFO("cb_buffer_size", "3000"));
        MPI_Request request;
        MPI_Recv(NULL, 0, MPI_INT, rank ? previous : MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
        if (is_split)
            MPI_File_write_all_begin(file, numbers, COUNT, MPI_INT);
        else
            MPI_File_iwrite_all(file, numbers, COUNT, MPI_INT, &request);
        MPI_Send(NULL, 0, MPI_INT, next ? next : MPI_PROC_NULL, 0, WORLD);
        while (!holds_all_numbers("away"))
            pause_ms(1);
        if (is_split)
            MPI_File_write_all_end(file, numbers, MPI_STATUS_IGNORE);
        else
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_File_close(&file);
    }
}

static void start_and_free(MPI_File file)
{
    for (int at = 0; at < COUNT; at += 50) {
        MPI_Request request;
        (at % 100 ? MPI_File_iwrite_at : MPI_File_iwrite_at_all)(file, at, numbers + at, 50,
                                                                 MPI_INT, &request);
        MPI_Request_free(&request);
    }
}

static void other_calls_wait_for_freed_requests(void)
{
    for (int call = 0; call < 4; call++) {
        MPI_File file =
            open_dealt(WORLD, "freed", SCRATCH & ~MPI_MODE_DELETE_ON_CLOSE, size, MPI_INFO_NULL);
        MPI_File_set_size(file, 0);
        start_and_free(file);
        if (call == 0)
            MPI_File_sync(file);
        else if (call == 1)
            MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
        else if (call == 2)
            MPI_File_set_atomicity(file, true);
        else
            MPI_File_close(&file);
        CHECK(holds_all_numbers("freed"));
        MPI_Barrier(WORLD);
        if (file != MPI_FILE_NULL)
            MPI_File_close(&file);
    }
    CHECK(rank > 0 || unlink("freed") == 0);
}

static void a_full_disk_fails_the_ranks_that_write(void)
{
    MPI_File file = open_dealt(WORLD, "/dev/full", MPI_MODE_WRONLY, size, INFO("cb_nodes", "1"));
    MPI_Request request;
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    FAILS(MPI_File_write_all(file, numbers, COUNT, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK(MPI_File_iwrite_all(file, numbers, rank ? COUNT : 0, MPI_INT, &request) == MPI_SUCCESS);
    FAILS(MPI_Wait(&request, MPI_STATUS_IGNORE), rank ? MPI_ERR_NO_SPACE : MPI_SUCCESS);
    CHECK(MPI_File_write_all_begin(file, numbers, COUNT, MPI_INT) == MPI_SUCCESS);
    FAILS(MPI_File_write_all_end(file, numbers, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK(MPI_File_iwrite(file, numbers, 1, MPI_INT, &request) == MPI_SUCCESS);
    CHECK(MPI_File_sync(file) == MPI_SUCCESS); /* the write has now failed, before it is freed */
    MPI_Request_free(&request);
    FAILS(MPI_File_sync(file), MPI_ERR_NO_SPACE);
    CHECK(MPI_File_sync(file) == MPI_SUCCESS);
    start_and_free(file);
    FAILS(MPI_File_close(&file), MPI_ERR_NO_SPACE);
}

static void a_sync_converts_a_freed_read(void)
{
    MPI_File file;
    MPI_Request request;
    int got = 0;
    CHECK(MPI_File_open(WORLD, "converted", SCRATCH, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL);
    MPI_File_write_at(file, rank, &size, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_iread_at(file, rank, &got, 1, MPI_INT, &request);
    MPI_Request_free(&request);
    CHECK(MPI_File_sync(file) == MPI_SUCCESS && got == size);
    MPI_File_close(&file);
}

static void a_bad_count_or_type_holds_no_rank_up(void)
{
    MPI_File file = open_dealt(WORLD, "bad", SCRATCH, size, MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    FAILS(MPI_File_write_all(file, numbers, rank ? COUNT : -1, MPI_INT, MPI_STATUS_IGNORE),
          rank ? MPI_SUCCESS : MPI_ERR_COUNT);
    FAILS(MPI_File_write_ordered(file, numbers, !rank, rank ? MPI_INT : MPI_DATATYPE_NULL,
                                 MPI_STATUS_IGNORE),
          rank ? MPI_SUCCESS : MPI_ERR_TYPE);
    MPI_File_close(&file);
}

/* IS_SMALL says that the working directory has no room for 2 MiB. */
static void a_small_disk_fills_up(void)
{
    enum { MANY = 1 << 19 };
    MPI_File file = open_dealt(WORLD, "small", SCRATCH, size, MPI_INFO_NULL);
    int *many = allocate(MANY, sizeof(int));
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    FAILS(MPI_File_write_all(file, many, MANY, MPI_INT, MPI_STATUS_IGNORE),
          getenv("IS_SMALL") ? MPI_ERR_NO_SPACE : MPI_SUCCESS);
    free(many);
    MPI_File_close(&file);
}

/* Rank 0 writes only bytes that fit. */
static void a_limit_gives_true_counts(void)
{
    MPI_File file = open_dealt(WORLD, "limit", SCRATCH, size,
                               INFO("cb_block_size", "64", "cb_buffer_size", "500"));
    MPI_Status status;
    struct rlimit before;
    int count;
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    signal(SIGXFSZ, SIG_IGN);
    CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 600 * sizeof(int) * size, before.rlim_max }) ==
          0);
    int written = MPI_File_write_all(file, numbers, rank ? COUNT : 600, MPI_INT, &status);
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
    FAILS(written, rank ? MPI_ERR_IO : MPI_SUCCESS);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == 600);
    MPI_File_read_at_all(file, 0, back, COUNT, MPI_INT, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == 600 && memcmp(back, numbers, 600 * sizeof(int)) == 0);
    MPI_File_close(&file);
}

static void one_bad_argument_holds_no_rank_up(void)
{
    MPI_File file = open_dealt(WORLD, "bad", SCRATCH, size, MPI_INFO_NULL);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    FAILS(MPI_File_write_at_all(file, rank ? 0 : -1, numbers, COUNT, MPI_INT, MPI_STATUS_IGNORE),
          rank ? MPI_SUCCESS : MPI_ERR_ARG);
    FAILS(MPI_File_iread_at_all(file, rank ? 0 : -1, back, COUNT, MPI_INT, &request),
          rank ? MPI_SUCCESS : MPI_ERR_ARG);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    CHECK(rank == 0 || memcmp(back, numbers, sizeof back) == 0);
    MPI_File_close(&file);
}

/* Only a file that is open for reading may have such a view. */
static void a_view_may_repeat_bytes(void)
{
    MPI_File writer = open_dealt(WORLD, "repeats", SCRATCH, size, MPI_INFO_NULL);
    MPI_Datatype three, tile;
    MPI_File_write_all(writer, numbers, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(writer);
    MPI_File reader = open_dealt(WORLD, "repeats", MPI_MODE_RDONLY, size, MPI_INFO_NULL);
    MPI_Type_contiguous(3, MPI_INT, &three);
    MPI_Type_create_resized(three, 0, sizeof(int), &tile);
    MPI_Type_commit(&tile);
    MPI_File_set_view(reader, 0, MPI_INT, tile, "native", MPI_INFO_NULL);
    MPI_File_read_all(reader, back, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++)
        CHECK(back[i] == 1 + i / 3 + i % 3);
    MPI_Type_free(&three);
    MPI_Type_free(&tile);
    MPI_File_close(&reader);
    MPI_File_close(&writer);
}

/* An empty value stands for none. */
static bool reports(MPI_File file, const char *key, const char *expected)
{
    MPI_Info info;
    char value[64] = "";
    MPI_File_get_info(file, &info);
    MPI_Info_get_string(info, key, &(int){ sizeof value }, value, &(int){ 0 });
    MPI_Info_free(&info);
    return strcmp(value, expected) == 0;
}

static void set_hints(MPI_File file, MPI_Info hints)
{
    MPI_File_set_info(file, hints);
    MPI_Info_free(&hints);
    MPI_File_write_at_all(file, 0, numbers, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, back, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(memcmp(back, numbers, sizeof back) == 0);
}

static void hints(void)
{
    struct stat status;
    char ranks[16];
    MPI_File file = open_dealt(WORLD, "hints", SCRATCH, size,
                               INFO("file_perm", "0600", "cb_nodes", "1", "cb_buffer_size",
                                    rank ? "99" : "100", "striping_unit", "4096", "striping_factor",
                                    "4", "access_style", "read_mostly,random"));
    CHECK(stat("hints", &status) == 0 && (status.st_mode & 0777) == 0600);
    CHECK(reports(file, "file_perm", "0600") && reports(file, "access_style", "random"));
    CHECK(reports(file, "striping_factor", "") && reports(file, "striping_unit", ""));
    static const char *const bad[] = { "0", "-1", "many", "1.5", "99999999999999999999" };
    for (int i = 0; i < COUNT_OF(bad); i++) {
        set_hints(file, INFO("cb_nodes", bad[i], "cb_buffer_size", bad[i], "cb_block_size", bad[i],
                             "collective_buffering", bad[i], "access_style", bad[i]));
        CHECK(reports(file, "cb_nodes", "1") && reports(file, "cb_buffer_size", "100"));
        CHECK(reports(file, "cb_block_size", "4096"));
        CHECK(reports(file, "collective_buffering", "true"));
    }
    const char *huge = "9000000000000000000";
    set_hints(file, INFO("cb_nodes", huge, "cb_buffer_size", huge, "cb_block_size", huge));
    snprintf(ranks, sizeof ranks, "%d", size);
    CHECK(reports(file, "cb_nodes", ranks) && reports(file, "cb_buffer_size", "268435456"));
    CHECK(CALLS_IN(set_hints(file, INFO("collective_buffering", "false"))).writes >= COUNT);
    set_hints(file, INFO("collective_buffering", "perhaps"));
    CHECK(reports(file, "collective_buffering", "false"));
    MPI_File_close(&file);
    file = open_dealt(WORLD, "other", SCRATCH, size, INFO("file_perm", "rw"));
    CHECK(reports(file, "file_perm", ""));
    MPI_File_close(&file);
}

/* It must be the last, since `main` checks the file after MPI_Finalize. */
static void finalizing_waits_for_freed_requests(void)
{
    start_and_free(
        open_dealt(WORLD, "unclosed", MPI_MODE_CREATE | MPI_MODE_WRONLY, size, MPI_INFO_NULL));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(blocking_calls_start_no_thread),
        CASE(an_array_takes_few_calls),
        CASE(a_sparse_file_is_not_read_whole),
        CASE(neighbouring_bytes_survive),
        CASE(a_reader_sees_what_was_synced),
        CASE(a_slow_disk_holds_nothing_up),
        CASE(collectives_move_in_the_background),
        CASE(other_calls_wait_for_freed_requests),
        CASE(a_full_disk_fails_the_ranks_that_write),
        CASE(a_small_disk_fills_up),
        CASE(a_limit_gives_true_counts),
        CASE(one_bad_argument_holds_no_rank_up),
        CASE(a_bad_count_or_type_holds_no_rank_up),
        CASE(a_sync_converts_a_freed_read),
        CASE(a_view_may_repeat_bytes),
        CASE(hints),
        CASE(finalizing_waits_for_freed_requests),
    };
    int rc = run_cases(argc, argv, cases, COUNT_OF(cases));
    if (strcmp(current_case, "finalizing_waits_for_freed_requests") == 0)
        CHECK(holds_all_numbers("unclosed"));
    return rc;
}
