#include "pmi/singleton.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/descriptor.h"
#include "common/fatal.h"

#ifndef LIB_TO_BIN /* pmi/sources.mk defines it */
#define LIB_TO_BIN "../bin"
#endif
#define MPIRUN "muster-agent" /* the one of mpirun's names that no other MPI has */

static struct pmi1_connection connection = { .fd = -1 };
static pid_t mpirun;
static int lifeline = -1; /* the other end of SINGLETON_FD */

/* Prefers the mpirun that is installed with this library. The caller frees the result. */
static char *find_mpirun(void)
{
    Dl_info library;
    char *real = dladdr(&connection, &library) ? realpath(library.dli_fname, NULL) : NULL;
    char *path =
        real ? alloc_format("%.*s/" LIB_TO_BIN "/" MPIRUN, (int)(strrchr(real, '/') - real), real)
             : NULL;
    free(real);
    if (path && access(path, X_OK) == 0)
        return path;
    free(path);
    return alloc_format(MPIRUN);
}

/* Returns 0 or an errno value. */
static int run_mpirun(int socket)
{
    char *path = find_mpirun();
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (!error) {
        if (!(error = posix_spawn_file_actions_adddup2(&actions, socket, SINGLETON_FD)))
            error = posix_spawnp(&mpirun, path, &actions, NULL,
                                 (char *[]){ "mpirun", SINGLETON_OPTION, NULL }, environ);
        posix_spawn_file_actions_destroy(&actions);
    }
    free(path);
    return error;
}

static void close_sockets(void)
{
    if (connection.fd >= 0)
        close(connection.fd);
    if (lifeline >= 0)
        close(lifeline);
    connection.fd = lifeline = -1;
}

/* Returns mpirun's exit status. That comes on the lifeline, as the program may reap its children.
 */
static int await_mpirun(void)
{
    unsigned char status = 1;
    (void)pmi1_connection_finalize(&connection); /* If mpirun has failed, its status tells. */
    (void)shutdown(lifeline, SHUT_WR);
    (void)!TEMP_FAILURE_RETRY(read(lifeline, &status, 1));
    close_sockets();
    (void)TEMP_FAILURE_RETRY(waitpid(mpirun, NULL, 0));
    connection = (struct pmi1_connection){ .fd = -1 };
    return status;
}

struct pmi1_connection *singleton_connection(void)
{
    return connection.fd < 0 ? NULL : &connection;
}

int singleton_start(struct cause *cause)
{
    static bool watches_forks; /* A forked child must not keep mpirun going. */
    if (!watches_forks && !(watches_forks = pthread_atfork(NULL, NULL, close_sockets) == 0))
        return cause_set(cause, -ENOMEM, "cannot register a handler for fork");
    if (singleton_connection()) {
        if (poll(&(struct pollfd){ connection.fd, POLLRDHUP, 0 }, 1, 0) <= 0)
            return 0;
        await_mpirun(); /* This process has outlived it, as after Ctrl-C. */
    }
    int ends[2]; /* The second is above SINGLETON_FD, so moving it there clears its FD_CLOEXEC. */
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return cause_from_errno(cause, "cannot make a socket");
    int error = run_mpirun(ends[1]);
    close(ends[1]);
    if (error) {
        close(ends[0]);
        return cause_set(cause, -EIO, "cannot run Muster's mpirun, as " MPIRUN ": %s",
                         strerror(error));
    }
    lifeline = ends[0];
    if (descriptor_receive(lifeline, &(char){ 0 }, 1, &connection.fd) == 1 && connection.fd >= 0 &&
        pmi1_connection_init(&connection) == 0)
        return 0;
    return cause_set(cause, -EIO, "mpirun has exited with status %d", await_mpirun());
}

void singleton_finish(void)
{
    /* A program that has caught Ctrl-C, and gone on, chooses its own status. */
    bool has_gone = poll(&(struct pollfd){ connection.fd, POLLRDHUP, 0 }, 1, 0) > 0;
    int status = singleton_connection() ? await_mpirun() : 0;
    if (status && !(has_gone && status == 128 + SIGINT))
        fatal_exit(status, NULL);
}
