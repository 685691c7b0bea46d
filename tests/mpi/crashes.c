/* Crashes or hangs in the way that its argument names, for tests/stacks.bats. Tests build it with
 * their own flags, and find line numbers by the comments. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <link.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHOWN static __attribute__((noinline))

static int rank, *volatile nowhere;
static void (*volatile no_function)(void);
static volatile int zero, sink;
static struct sigaction previous;

static inline __attribute__((always_inline)) void store(void)
{
    *nowhere = 1; /* store */
}

SHOWN void segv(void)
{
    store(); /* segv */
}

SHOWN void bus(void)
{
    sink = *(int *)mmap(NULL, 1, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0);
}

SHOWN void fpe(void)
{
    sink = sink / zero;
    raise(SIGFPE); /* Arm has no trap for that */
}

SHOWN void ill(void)
{
    __asm__ volatile(".long 0x00000b0f"); /* undefined on x86 and on Arm */
}

SHOWN void bad_call(void)
{
    no_function(); /* bad_call */
    sink++;
}

SHOWN void overflow(void)
{
    if (!zero)
        overflow();
    sink++;
}

SHOWN void *in_thread(void *unused)
{
    segv();
    return unused;
}

static void threads(void)
{
    pthread_t thread;
    for (int i = 0; i < 4; i++)
        pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
}

/* glibc aborts with the heap locked, since there are threads. */
SHOWN void in_malloc(void)
{
    void *volatile blocks[] = { malloc(5000), malloc(5000) };
    free(blocks[0]);
    free(blocks[0]); /* NOLINT(clang-analyzer-unix.Malloc) */
}

SHOWN void smashed(void)
{
    memset(__builtin_frame_address(0), 0x55, 16 + (size_t)zero);
    segv();
}

static int keep_loader_locked(struct dl_phdr_info *file, size_t size, void *unused)
{
    for (sink = 1; !zero;)
        pause();
    return 0;
}

static void *lock_loader(void *unused)
{
    dl_iterate_phdr(keep_loader_locked, NULL);
    return unused;
}

static void locked(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, lock_loader, NULL);
    while (!sink)
        continue;
    segv();
}

static void in_child(void)
{
    int status;
    if (fork() == 0)
        segv();
    wait(&status);
    printf("child: %d\n", WTERMSIG(status));
}

static void own_handler(int number)
{
    (void)!write(STDOUT_FILENO, "own handler\n", 12);
    if (previous.sa_handler == SIG_DFL)
        _exit(9);
    previous.sa_handler(number);
}

static void handled(void)
{
    sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = own_handler }, &previous);
}

static void restored(void)
{
    signal(SIGSEGV, signal(SIGSEGV, own_handler));
}

/* The child reads nothing until the file "go" exists. */
static void long_write(void)
{
    static char bytes[1 << 20];
    int ends[2];
    if (pipe(ends) == 0 && fork() == 0) {
        close(ends[1]);
        while (access("go", F_OK) != 0)
            usleep(100000);
        while (read(ends[0], bytes, sizeof bytes) > 0)
            continue;
        _exit(0);
    }
    printf("ready %d\n", getpid());
    printf("wrote %zd\n", write(ends[1], bytes, sizeof bytes));
    close(ends[1]);
}

/* No rank ends the job before all have crashed. */
SHOWN void together(void)
{
    signal(SIGTERM, SIG_IGN);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 2)
        abort();
    segv(); /* together */
}

SHOWN void *wait_in_epoll(void *unused)
{
    struct epoll_event event;
    epoll_wait(epoll_create1(0), &event, 1, -1);
    printf("epoll_wait: %s\n", strerror(errno));
    return unused;
}

/* Rank 1 ends the hang once the file "go" exists. */
SHOWN void hang(void)
{
    pthread_t thread;
    if (rank == 0)
        pthread_create(&thread, NULL, wait_in_epoll, NULL);
    printf("ready %d %d\n", rank, getpid());
    while (rank == 1 && access("go", F_OK) != 0)
        usleep(100000);
    MPI_Barrier(MPI_COMM_WORLD); /* hang */
}

int main(int argc, char **argv)
{
    /* clang-format off */
    static const struct { const char *name; void (*run)(void); } ways[] = {
        { "segv", segv }, { "bus", bus }, { "fpe", fpe }, { "ill", ill }, { "abort", abort },
        { "bad_call", bad_call }, { "overflow", overflow }, { "threads", threads },
        { "in_malloc", in_malloc }, { "smashed", smashed }, { "locked", locked },
        { "in_child", in_child }, { "handled", handled }, { "together", together }, { "hang", hang },
        { "restored", restored }, { "long_write", long_write },
    };
    /* clang-format on */
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "init") == 0) {
            MPI_Init(NULL, NULL);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        } else if (strcmp(argv[i], "finalize") == 0) {
            MPI_Finalize();
        }
        for (size_t w = 0; w < sizeof ways / sizeof *ways; w++)
            if (strcmp(argv[i], ways[w].name) == 0)
                ways[w].run(); /* main */
    }
    return 0;
}
