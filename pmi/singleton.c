#include "pmi/singleton.h"

#include <dlfcn.h>
#include <errno.h>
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
static int lifeline; /* the other end of SINGLETON_FD */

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

/* Returns mpirun's exit status, or 0 if the program has reaped it. */
static int await_mpirun(void)
{
    int status = 0;
    (void)shutdown(lifeline, SHUT_WR); /* A forked child may hold a copy. */
    close(lifeline);
    (void)TEMP_FAILURE_RETRY(waitpid(mpirun, &status, 0));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

struct pmi1_connection *singleton_connection(void)
{
    return connection.fd < 0 ? NULL : &connection;
}

int singleton_start(struct cause *cause)
{
    if (singleton_connection())
        return 0;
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
    if (connection.fd >= 0)
        close(connection.fd);
    connection.fd = -1;
    return cause_set(cause, -EIO, "mpirun has exited with status %d", await_mpirun());
}

void singleton_finish(void)
{
    if (!singleton_connection())
        return;
    (void)pmi1_connection_finalize(&connection); /* If mpirun has failed, its status tells. */
    close(connection.fd);
    connection.fd = -1;
    int status = await_mpirun();
    if (status)
        fatal_exit(status, NULL);
}
