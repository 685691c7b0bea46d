#include "launcher/head/stdio/input.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/control/launch_message.h"

#define BACKGROUND_RETRY_SECONDS 0.5

/* What a host wants. A busy one has yet to take the last piece. */
enum demand { WANTS_NONE, WANTS_MORE, IS_BUSY, DEMANDS };

struct input {
    struct agent_link *links;
    int count;
    struct output *output;
    enum demand *demands; /* for each host */
    int counts[DEMANDS];  /* of the hosts with each demand */
    ev_io reader;
    ev_timer retry;
};

static void set_demand(struct input *input, int host, enum demand demand)
{
    input->counts[input->demands[host]]--;
    input->counts[input->demands[host] = demand]++;
}

static void read_if_wanted(struct input *input)
{
    if (input->counts[WANTS_MORE] && !input->counts[IS_BUSY])
        ev_io_start(EV_DEFAULT, &input->reader);
    else
        ev_io_stop(EV_DEFAULT, &input->reader);
}

static void on_readable(struct ev_loop *loop, ev_io *io, int events)
{
    struct input *input = CONTAINER_OF(io, struct input, reader);
    static char bytes[64 << 10]; /* the stack may be small */
    ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
    int error = count < 0 ? errno : 0;
    if (error == EAGAIN || error == EINTR)
        return;
    ev_io_stop(loop, io);
    if (error == EIO && tcgetpgrp(STDIN_FILENO) > 0) {
        /* mpirun is in the background, and what is typed is the shell's until that changes. */
        ev_timer_set(&input->retry, BACKGROUND_RETRY_SECONDS, 0);
        ev_timer_start(loop, &input->retry);
        return;
    }
    if (error && error != EBADF) /* nohup leaves stdin open for writing only. */
        output_message(input->output, "cannot read stdin: %s", strerror(error));
    for (int host = 0; host < input->count; host++) {
        if (input->demands[host] != WANTS_MORE)
            continue;
        channel_send(&input->links[host].channel, CONTROL_INPUT, bytes, error ? 0 : (size_t)count);
        set_demand(input, host, count > 0 ? IS_BUSY : WANTS_NONE);
    }
}

static void on_retry(struct ev_loop *loop, ev_timer *timer, int events)
{
    read_if_wanted(CONTAINER_OF(timer, struct input, retry));
}

struct input *input_create(const struct job *job, const struct placement *placement,
                           struct agent_link *links, struct output *output)
{
    struct input *input = alloc_zeroed(1, sizeof *input);
    *input = (struct input){
        .links = links,
        .count = job->hosts.count,
        .output = output,
        .demands = alloc_zeroed((size_t)job->hosts.count, sizeof *input->demands),
        .counts[WANTS_NONE] = job->hosts.count,
    };
    for (int rank = 0; rank < placement->size; rank++)
        if (launch_message_reads_stdin(job->stdin_rank, rank))
            set_demand(input, placement->ranks[rank].host, WANTS_MORE);
    ev_init(&input->retry, on_retry);
    ev_io_init(&input->reader, on_readable, STDIN_FILENO, EV_READ);
    read_if_wanted(input);
    return input;
}

void input_destroy(struct input *input)
{
    if (!input)
        return;
    ev_io_stop(EV_DEFAULT, &input->reader);
    ev_timer_stop(EV_DEFAULT, &input->retry);
    free(input->demands);
    free(input);
}

void input_taken(struct input *input, int host, bool wants_more)
{
    if (input->demands[host] == WANTS_NONE)
        return;
    set_demand(input, host, wants_more ? WANTS_MORE : WANTS_NONE);
    read_if_wanted(input);
}
