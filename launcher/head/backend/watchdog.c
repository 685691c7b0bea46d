#include "launcher/head/backend/watchdog.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/descriptor.h"
#include "common/list.h"
#include "launcher/control/channel.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"

#define WATCHDOG_NAME "muster-watchdog"

/* How long the commands get to pass the goodbye on, and how often they are looked at. */
enum { PATIENCE_MS = 2000, POLL_MS = 2 };

struct watched {
    struct list_node node;
    pid_t pid;
    int socket;
    bool has_had_goodbye;
};

static int exec_watchdog(void *context)
{
    process_exec(OWN_PROGRAM, (char *[]){ WATCHDOG_NAME, WATCHDOG_OPTION, NULL });
    return STATUS_CANNOT_RUN;
}

int watchdog_start(struct watchdog *watchdog)
{
    int ends[2];
    if (watchdog->pid)
        return 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    pid_t pid = process_start(&(struct process_request){ .stdio = { ends[1], ends[1], ends[1] },
                                                         .new_session = true,
                                                         .outlives_parent = true,
                                                         .run = exec_watchdog,
                                                         .only_execs = true });
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return pid;
    }
    *watchdog = (struct watchdog){ pid, ends[0] };
    return 0;
}

/* If someone has killed the watchdog, an agent that loses mpirun still ends at its timeout. */
void watchdog_add(const struct watchdog *watchdog, pid_t command, int socket)
{
    struct msghdr sent = { .msg_iov = &(struct iovec){ &command, sizeof command },
                           .msg_iovlen = 1 };
    (void)descriptor_send(watchdog->socket, sent, socket);
}

void watchdog_stop(struct watchdog *watchdog)
{
    if (!watchdog->pid)
        return;
    close(watchdog->socket);
    (void)TEMP_FAILURE_RETRY(waitpid(watchdog->pid, NULL, 0)); /* The loop may have reaped it. */
    watchdog->pid = 0;
}

static void forget(struct list *all, struct watched *watched)
{
    close(watched->socket);
    list_remove(all, &watched->node);
    free(watched);
}

/* Returns when mpirun has gone. A socket that is watched for no event still reports a hang-up. */
static void collect(int epoll, struct list *all)
{
    for (struct epoll_event event; TEMP_FAILURE_RETRY(epoll_wait(epoll, &event, 1, -1)) > 0;) {
        struct watched *watched = event.data.ptr, model = { 0 };
        if (watched) {
            (void)epoll_ctl(epoll, EPOLL_CTL_DEL, watched->socket, NULL); /* It was added. */
            forget(all, watched);
            continue;
        }
        if (descriptor_receive(STDIN_FILENO, &model.pid, sizeof model.pid, &model.socket) <= 0)
            return;
        *(watched = alloc_zeroed(1, sizeof *watched)) = model;
        list_append(all, &watched->node);
        if (epoll_ctl(epoll, EPOLL_CTL_ADD, model.socket,
                      &(struct epoll_event){ .data.ptr = watched }) < 0)
            forget(all, watched);
    }
}

/* Returns true once the command has closed its end. Until then its output is dropped, so that
 * nothing holds it up. */
static bool see_off(struct watched *watched)
{
    static char dropped[CHANNEL_PIECE];
    watched->has_had_goodbye = watched->has_had_goodbye || channel_write_goodbye(watched->socket);
    if (watched->has_had_goodbye)
        (void)shutdown(watched->socket, SHUT_WR); /* It fails only if the command has gone. */
    ssize_t count = recv(watched->socket, dropped, sizeof dropped, MSG_DONTWAIT);
    return count == 0 || (count < 0 && errno != EAGAIN);
}

int watchdog_run(void)
{
    sigset_t signals; /* Some callers signal all of mpirun's descendants. */
    sigfillset(&signals);
    int epoll = epoll_create1(0);
    if (sigprocmask(SIG_BLOCK, &signals, NULL) < 0 || prctl(PR_SET_NAME, WATCHDOG_NAME) < 0 ||
        epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &(struct epoll_event){ .events = EPOLLIN }) <
            0)
        return STATUS_FAILED;
    struct list all = { 0 };
    collect(epoll, &all);
    for (int64_t until = now_ns() + PATIENCE_MS * NS_PER_MS; all.first;) {
        for (struct list_node *node = all.first, *next; node; node = next) {
            next = node->next;
            struct watched *watched = CONTAINER_OF(node, struct watched, node);
            bool has_ended = see_off(watched);
            if (!has_ended && now_ns() < until)
                continue;
            if (!has_ended)
                (void)kill(-watched->pid, SIGKILL); /* It fails only if there is nothing to kill. */
            forget(&all, watched);
        }
        if (all.first)
            (void)usleep(POLL_MS * 1000);
    }
    return 0;
}
