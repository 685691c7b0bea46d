#include "launcher/head/stdio/input.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/control/launch_message.h"
#include "launcher/head/stdio/output.h"

#define BACKGROUND_RETRY_SECONDS 0.5

enum demand { WANTS_NONE, WANTS_MORE, IS_BUSY, DEMANDS };

static struct {
    struct agent_link *links;
    enum demand *demands; /* for each host */
    int count, counts[DEMANDS];
    ev_io reader;
    ev_timer retry;
} input;

static void set_demand(int host, enum demand demand)
{
    input.counts[input.demands[host]]--;
    input.counts[input.demands[host] = demand]++;
}

static void read_if_wanted(void)
{
    (input.counts[WANTS_MORE] && !input.counts[IS_BUSY] ? ev_io_start : ev_io_stop)(EV_DEFAULT,
                                                                                    &input.reader);
}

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
        ev_timer_set(&input.retry, BACKGROUND_RETRY_SECONDS, 0);
        ev_timer_start(loop, &input.retry);
        return;
    }
    if (error && error != EBADF) /* nohup leaves stdin open for writing only */
        output_message("cannot read stdin: %s", strerror(error));
    for (int host = 0; host < input.count; host++) {
        if (input.demands[host] != WANTS_MORE)
            continue;
        channel_send(&input.links[host].channel, CONTROL_INPUT, bytes, error ? 0 : (size_t)count);
        set_demand(host, count > 0 ? IS_BUSY : WANTS_NONE);
    }
}

static void on_retry(struct ev_loop *loop, ev_timer *timer, int events)
{
    read_if_wanted();
}

void input_open(const struct job *job, const struct placement *placement, struct agent_link *links)
{
    input.links = links;
    input.counts[WANTS_NONE] = input.count = job->hosts.count;
    input.demands = alloc_zeroed((size_t)input.count, sizeof *input.demands);
    for (int rank = 0; rank < placement->size; rank++)
        if (launch_message_reads_stdin(job->stdin_rank, rank))
            set_demand(placement->ranks[rank].host, WANTS_MORE);
    signal(SIGTTIN, SIG_IGN); /* so that a read in the background fails, and does not stop us */
    ev_init(&input.retry, on_retry);
    ev_io_init(&input.reader, on_readable, STDIN_FILENO, EV_READ);
    read_if_wanted();
}

void input_taken(int host, bool wants_more)
{
    if (!input.demands || input.demands[host] == WANTS_NONE)
        return;
    set_demand(host, wants_more ? WANTS_MORE : WANTS_NONE);
    read_if_wanted();
}

void input_close(void)
{
    free(input.demands);
}
