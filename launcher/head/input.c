#include "launcher/head/input.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "common/message.h"

#define BACKGROUND_RETRY_SECONDS 0.5

static struct channel *destination;
static ev_io reader;
static ev_timer retry;

static void on_readable(struct ev_loop *loop, ev_io *io, int events)
{
    char bytes[64 << 10];
    ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
    int error = count < 0 ? errno : 0;
    if (error == EAGAIN || error == EINTR)
        return;
    ev_io_stop(loop, io);
    if (error == EIO && tcgetpgrp(STDIN_FILENO) > 0) {
        /* In the background, what is typed is the shell's until this job is in front again. */
        ev_timer_set(&retry, BACKGROUND_RETRY_SECONDS, 0);
        ev_timer_start(loop, &retry);
        return;
    }
    if (error && error != EBADF) /* nohup leaves stdin open for writing only */
        message("cannot read stdin: %s", strerror(error));
    channel_send(destination, FRAME_INPUT, bytes, error ? 0 : (size_t)count);
}

static void on_retry(struct ev_loop *loop, ev_timer *timer, int events)
{
    input_taken();
}

void input_open(struct channel *agent)
{
    destination = agent;
    signal(SIGTTIN, SIG_IGN); /* so that a read in the background fails, and does not stop us */
    ev_init(&retry, on_retry);
    ev_io_init(&reader, on_readable, STDIN_FILENO, EV_READ);
    input_taken();
}

void input_taken(void)
{
    if (destination)
        ev_io_start(EV_DEFAULT, &reader);
}
