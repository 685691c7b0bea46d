#include "launcher/head/backend/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/os/fd.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"

enum { STDERR_KEPT = 4096 }; /* bytes */

struct invocation {
    char *path;
    char *const *words;
};

static void keep_tail(struct buffer *tail)
{
    if (buffer_length(tail) > STDERR_KEPT)
        buffer_consume(tail, buffer_length(tail) - STDERR_KEPT);
}

void command_add_stderr(struct command *command, const char *line)
{
    buffer_printf(&command->stderr_tail, "%s\n", line);
    keep_tail(&command->stderr_tail);
}

/* Returns false at the end of the stream. */
static bool read_stderr(struct command *command)
{
    struct buffer *tail = &command->stderr_tail;
    ssize_t count = buffer_read(tail, command->stderr_reader.fd, 16 * (size_t)STDERR_KEPT);
    keep_tail(tail);
    if (!buffer_length(tail))
        buffer_free(tail);
    return count > 0 || count == -EAGAIN;
}

void command_close_stderr(struct command *command)
{
    if (!ev_is_active(&command->stderr_reader))
        return;
    read_stderr(command);
    ev_io_stop(EV_DEFAULT, &command->stderr_reader);
    close(command->stderr_reader.fd);
}

void command_forget_stderr(struct command *command)
{
    if (ev_is_active(&command->stderr_reader))
        read_stderr(command);
    buffer_free(&command->stderr_tail);
    *command->last_output = '\0';
}

static void on_stderr(struct ev_loop *loop, ev_io *io, int events)
{
    struct command *command = CONTAINER_OF(io, struct command, stderr_reader);
    if (!read_stderr(command))
        command_close_stderr(command);
}

/* Runs in the child. */
static int invoke(void *context)
{
    const struct invocation *invocation = context;
    int rc = process_exec(invocation->path, invocation->words);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", invocation->path, strerror(-rc));
    return STATUS_FAILED;
}

static int start_found(struct command *command, struct invocation *invocation)
{
    int ends[2], errors[2] = { -1, -1 };
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    int rc = pipe2(errors, O_CLOEXEC) < 0 ? -errno : fd_pair_keep(errors, 0);
    if (rc == 0) {
        ev_io_init(&command->stderr_reader, on_stderr, errors[0], EV_READ);
        ev_io_start(EV_DEFAULT, &command->stderr_reader);
        /* A session of its own keeps Ctrl-C from it. The head passes that on by itself. */
        rc = process_start(&(struct process_request){
            .stdio = { ends[1], ends[1], command->merges_stderr ? ends[1] : errors[1] },
            .new_session = true,
            .outlives_parent = command->outlives_head,
            .run = invoke,
            .context = invocation,
            .only_execs = true });
        close(errors[1]);
    }
    close(ends[1]);
    if (rc < 0) {
        close(ends[0]);
        return rc;
    }
    ev_child_set(&command->child, rc, 0);
    ev_child_start(EV_DEFAULT, &command->child);
    return ends[0];
}

int command_start(struct command *command, const struct strings *words)
{
    command_close_stderr(command);
    command_forget_stderr(command);
    struct invocation invocation = { .words = words->items };
    int rc = process_find(words->items[0], NULL, false, &invocation.path);
    rc = rc < 0 ? rc : start_found(command, &invocation);
    free(invocation.path);
    return rc;
}

void command_note_exit(struct ev_loop *loop, ev_child *child, int events)
{
    ev_child_stop(loop, child);
}

void command_kill(const struct command *command)
{
    if (!ev_is_active(&command->child))
        return;
    /* It may not lead its group yet. Either call fails only if there is nothing to kill. */
    (void)kill(-command->child.pid, SIGKILL);
    (void)kill(command->child.pid, SIGKILL);
}

char *command_describe_end(const struct command *command, const char *name)
{
    int status = command->child.rstatus;
    if (WIFSIGNALED(status))
        return alloc_format("%s was killed by %s", name, process_signal_name(WTERMSIG(status)));
    return alloc_format("%s exited with status %d", name, WEXITSTATUS(status));
}

void command_move(struct command *to, struct command *from,
                  void (*on_exit)(struct ev_loop *, ev_child *, int))
{
    /* If it has been reaped, stopping its watcher drops the news. */
    bool is_running = ev_is_active(&from->child) && !ev_is_pending(&from->child);
    bool has_stderr = ev_is_active(&from->stderr_reader);
    ev_child_stop(EV_DEFAULT, &from->child);
    ev_io_stop(EV_DEFAULT, &from->stderr_reader);
    *to = *from;
    *from = (struct command){ 0 };
    ev_set_cb(&to->child, on_exit);
    if (is_running)
        ev_child_start(EV_DEFAULT, &to->child);
    if (has_stderr)
        ev_io_start(EV_DEFAULT, &to->stderr_reader);
}

void command_free(struct command *command)
{
    ev_child_stop(EV_DEFAULT, &command->child);
    command_close_stderr(command);
    buffer_free(&command->stderr_tail);
}
