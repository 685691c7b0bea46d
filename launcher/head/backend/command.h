/* command.h - a program that the head runs, such as ssh. Its stdin and stdout are one socket, and
 * the end of its stderr is kept to explain a failure. */
#pragma once

#include <ev.h>

#include "common/buffer.h"
#include "common/text.h"

/* All zeros is a command that has not run. One that has exited may be started again. */
struct command {
    /* Active until the process is reaped. The owner sets its callback, which must stop it. */
    ev_child child;
    bool merges_stderr; /* The owner may set this, to get stderr on the socket too. */
    bool outlives_head; /* The owner may set this, if a watchdog will end the command. */
    ev_io stderr_reader;
    struct buffer stderr_tail;
    char last_output[160]; /* The owner may keep a line of stdout here, to explain a failure. */
};

/* Returns the socket, which the caller owns, or -errno. */
int command_start(struct command *command, const struct strings *words);
/* A child's callback for an owner that only needs its status kept. */
void command_note_exit(struct ev_loop *loop, ev_child *child, int events);
/* Kills the process and its group, unless it has been reaped. */
void command_kill(const struct command *command);
/* Adds a line to what it has written on stderr. */
void command_add_stderr(struct command *command, const char *line);
/* Discards what it has written on stderr so far, and `last_output`. */
void command_forget_stderr(struct command *command);
/* Reads what stderr still holds, and closes it. */
void command_close_stderr(struct command *command);
/* Returns how it ended, calling it `name`. The caller frees the result. */
char *command_describe_end(const struct command *command, const char *name);
/* Moves a command into one that is all zeros, and leaves it so. `on_exit` is the child's callback.
 */
void command_move(struct command *to, struct command *from,
                  void (*on_exit)(struct ev_loop *, ev_child *, int));
/* Stops watching the process, without killing it, and frees the rest. */
void command_free(struct command *command);
