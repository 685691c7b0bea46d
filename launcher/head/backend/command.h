/* command.h - a program that the head runs, such as ssh: its stdin and stdout are one socket, and
 * the end of its stderr is kept to explain a failure. */
#pragma once

#include <ev.h>

#include "common/buffer.h"
#include "common/text.h"

struct command {
    ev_child
        child; /* active until it is reaped; its callback is the owner's to set, and stops it */
    ev_io stderr_reader;
    struct buffer stderr_tail;
};

/* Returns the socket, or -errno. */
int command_start(struct command *command, const struct strings *words);
/* Kills it and its group, unless it has been reaped. */
void command_kill(const struct command *command);
void command_forget_stderr(struct command *command);
/* Takes what stderr still holds, and closes it. */
void command_close_stderr(struct command *command);
/* Its last line on stderr, or else how it ended, calling it `name`. The caller frees it. */
char *command_last_line(const struct command *command, const char *name);
