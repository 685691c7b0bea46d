/* The last rank ends the job from a state in which the C library cannot be relied on. The first
 * argument names the state, and the second the way to end: abort, error or hopeless_wait. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"
#include "processes.h"

static const char *ending;
static sem_t thread_is_ready;

/* NOLINTBEGIN(bugprone-signal-handler): calling MPI from a handler is what is tested. */
static void end_job(int unused)
{
    if (strcmp(ending, "error") == 0)
        MPI_Send(NULL, 0, MPI_INT, 99, 0, WORLD);
    if (strcmp(ending, "hopeless_wait") == 0)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Abort(WORLD, 7);
}
/* NOLINTEND(bugprone-signal-handler) */

static void *hold_stream(void *stream)
{
    flockfile(stream);
    sem_post(&thread_is_ready);
    for (;;)
        pause();
    return NULL;
}

static void start_holder(FILE *stream)
{
    pthread_t thread;
    CHECK(stream && sem_init(&thread_is_ready, 0, 0) == 0);
    CHECK(pthread_create(&thread, NULL, hold_stream, stream) == 0);
    CHECK(sem_wait(&thread_is_ready) == 0);
}

/* Writes newlines until the descriptor takes no more. */
static void fill(int fd)
{
    static char lines[4096];
    memset(lines, '\n', sizeof lines);
    int flags = fcntl(fd, F_GETFL);
    CHECK(fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0);
    while (write(fd, lines, sizeof lines) > 0)
        continue;
    CHECK(errno == EAGAIN && fcntl(fd, F_SETFL, flags) == 0);
}

static void held_input(void)
{
    start_holder(fopen("/dev/null", "r"));
}

static void held_output(void)
{
    start_holder(stdout);
}

static void full_pipes(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0 && dup2(ends[1], STDOUT_FILENO) >= 0);
    fill(ends[1]);
    CHECK(dup2(ends[1], STDERR_FILENO) >= 0);
}

static void broken_pipe(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0 && dup2(ends[1], STDOUT_FILENO) >= 0 && close(ends[0]) == 0);
}

/* The pipe has room for some of the stream's buffer, so the write itself blocks. */
static void long_write(void)
{
    static char buffer[1 << 20];
    int ends[2];
    CHECK(pipe(ends) == 0);
    FILE *stream = fdopen(ends[1], "w");
    CHECK(stream && setvbuf(stream, buffer, _IOFBF, sizeof buffer) == 0);
    CHECK(fprintf(stream, "%500000d", 0) > 0);
}

/* Nothing reads mpirun's output. The test makes the file "blocked" once the job has no more room.
 */
static void slow_reader(void)
{
    AWAIT((fill(STDOUT_FILENO), file_exists("blocked")));
}

/* A fault inside the C library, while it holds a stream's lock, runs a handler that ends the job.
 */
static void fault_in_stdio(void)
{
    void *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(unreadable != MAP_FAILED && signal(SIGSEGV, end_job) != SIG_ERR);
    fwrite(unreadable, 1, 100, stdout);
}

/* glibc notices the second free, and raises SIGABRT with the heap locked if there are threads. */
static void fault_in_malloc(void)
{
    held_input();
    void *volatile blocks[] = { malloc(5000), malloc(5000) };
    CHECK(close(STDERR_FILENO) == 0 && signal(SIGABRT, end_job) != SIG_ERR);
    free(blocks[0]);
    free(blocks[0]); /* NOLINT(clang-analyzer-unix.Malloc) */
}

int main(int argc, char **argv)
{
    static const struct test_case states[] = {
        CASE(held_input), CASE(held_output), CASE(full_pipes),     CASE(broken_pipe),
        CASE(long_write), CASE(slow_reader), CASE(fault_in_stdio), CASE(fault_in_malloc),
    };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(argc == 3);
    ending = argv[2];
    if (rank < size - 1)
        return MPI_Finalize();
    char name[64];
    snprintf(name, sizeof name, "%s-%s.file", argv[1], ending);
    FILE *file = fopen(name, "w");
    CHECK(file && fputs("last record", file) >= 0 && fputs("last words", stdout) >= 0);
    for (int i = 0; i < COUNT_OF(states); i++)
        if (strcmp(argv[1], states[i].name) == 0) {
            states[i].run();
            end_job(0);
        }
    CHECK(!"there is such a state");
}
