/* bare.c - measures the machine's own limits, with no MPI. It prints as messages.c does.
 *
 *     bare shm NAME...    one cache line, and for more than 8 bytes one memcpy too
 *     bare tcp NAME...    ping-pong over loopback, spinning on recv
 *     bare spawn N        starts N processes of /bin/true and waits for them
 */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cache_line.h"

enum { PIECE = 128 << 10 };

static int side; /* 1 in the child */

static void require(int condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(1);
    }
}

/* Forks, and gives each side its own CPUs. On one CPU, spinning would waste whole time slices. */
static void split(void)
{
    cpu_set_t allowed, own;
    pid_t child = fork();
    require(child >= 0 && sched_getaffinity(0, sizeof allowed, &allowed) == 0, "fork");
    side = child == 0;
    CPU_ZERO(&own);
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && seen++ % 2 == side)
            CPU_SET(cpu, &own);
    require(sched_setaffinity(0, sizeof own, &own) == 0, "two CPUs");
}

static void reap(int count)
{
    for (int status; count > 0; count--)
        require(wait(&status) > 0 && status == 0, "a child");
}

static void hop_in_memory(char *shared, char *own, size_t bytes)
{
    line_there_and_back(shared, side);
    for (int i = 0; bytes > sizeof(long) && side == 0 && i < 2; i++) {
        memcpy(own + bytes, own, bytes);
        __asm__ volatile("" ::: "memory");
    }
}

static void hop_over_tcp(int fd, char *own, size_t bytes)
{
    for (int sends = side == 0, step = 0; step < 2; step++, sends = !sends) {
        for (size_t done = 0; done < bytes;) {
            size_t piece = bytes - done < PIECE ? bytes - done : PIECE;
            ssize_t count = sends ? send(fd, own + done, piece, MSG_DONTWAIT)
                                  : recv(fd, own + bytes + done, piece, MSG_DONTWAIT);
            require(count > 0 || (count < 0 && errno == EAGAIN), "the connection");
            done += count > 0 ? (size_t)count : 0;
        }
    }
}

static int connect_sides(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    struct sockaddr *place = (struct sockaddr *)&address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(listener, place, sizeof address) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, place, &(socklen_t){ sizeof address }) == 0 &&
                connect(fd, place, sizeof address) == 0,
            "loopback");
    split();
    if (side == 1)
        fd = accept(listener, NULL, NULL);
    require(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) == 0, "TCP_NODELAY");
    return fd;
}

static void spawn(int count)
{
    for (int i = 0; i < count; i++)
        require(!(errno = posix_spawn(NULL, "/bin/true", NULL, NULL, (char *[]){ "true", NULL },
                                      environ)),
                "/bin/true");
    reap(count);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "spawn") == 0) {
        spawn((int)strtol(argv[2], NULL, 10));
        return 0;
    }
    char *shared =
        mmap(NULL, LINE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(argc > 1 && shared != MAP_FAILED, "usage");
    int fd = strcmp(argv[1], "tcp") == 0 ? connect_sides() : (split(), -1);
    for (int i = 2; i < argc; i++) {
        require(strchr(argv[i], '-') != NULL, "usage");
        size_t bytes = strtoul(strchr(argv[i], '-') + 1, NULL, 10);
        char *own = malloc(2 * bytes);
        require(own != NULL, "malloc");
        memset(own, 1, 2 * bytes);
        long hops = (long)((fd < 0 ? 2e8 : 4e7) / ((double)bytes + (fd < 0 ? 2e3 : 2e4))) + 2;
        double start = 0;
        int was_apart = line_is_apart(shared, side);
        for (long hop = -1; hop < hops; hop++) {
            start = hop == 0 ? microseconds() : start;
            if (fd < 0)
                hop_in_memory(shared, own, bytes);
            else
                hop_over_tcp(fd, own, bytes);
        }
        double each = (microseconds() - start) / 2 / (double)hops;
        const char *verdict = line_verdict(was_apart, line_is_apart(shared, side));
        if (side == 0)
            printf("measured %s%s %.4f\n", argv[i], verdict, each);
        free(own);
    }
    reap(!side);
    return 0;
}
