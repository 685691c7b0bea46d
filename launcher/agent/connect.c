#include "launcher/agent/connect.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "common/buffer.h"
#include "common/connect_race.h"
#include "common/netaddr.h"
#include "common/text.h"
#include "launcher/control/channel.h"

enum {
    STDIN_HEAD_START_MS = 500,
    NEXT_ADDRESS_MS = 200,
    MAX_STARTS = 8, /* for one address: in a flood of strangers, the head may evict the agent */
    GIVE_UP_SECONDS = 30
};

enum route { ROUTE_NONE, ROUTE_STDIO, ROUTE_SOCKET };

/* Moves the channel to other descriptors, so that nothing can print into it by mistake. */
static int take_stdio(int *in, int *out, struct cause *cause)
{
    if ((*in = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) < 0 ||
        (*out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) < 0 ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return cause_from_errno(cause, "cannot take the channel");
    return 0;
}

static bool parse(char **words, struct token *hello, struct connect_race *race)
{
    int port;
    if (!words[1] || !words[2] || text_from_hex(words[0], hello, sizeof *hello) != sizeof *hello ||
        text_from_hex(words[1], &race->reply, sizeof race->reply) != sizeof race->reply ||
        !text_to_int(words[2], 1, UINT16_MAX, &port))
        return false;
    race->port = (uint16_t)port;
    for (words += 3; *words && race->count < CONNECT_RACE_MAX_ADDRESSES; words++) {
        struct in6_addr address;
        if (!netaddr_parse(*words, &address))
            return false;
        connect_race_add(race, &address);
    }
    return true;
}

/* Returns true once the head has answered. */
static bool advance(struct connect_race *race)
{
    for (struct connect_attempt *ended; (ended = connect_race_advance(race));) {
        if (ended->state == CONNECT_WON)
            return true;
        bool hung_up =
            ended->error == CONNECT_NO_REPLY || ended->error == ECONNRESET || ended->error == EPIPE;
        if (hung_up && ended->starts < MAX_STARTS)
            connect_race_start(race, ended);
    }
    return false;
}

static enum route find_head(struct connect_race *race)
{
    struct pollfd polled[] = { { race->epoll, POLLIN, 0 }, { STDIN_FILENO, POLLIN, 0 } };
    struct pollfd *sockets = &polled[0], *input = &polled[1];
    for (int64_t deadline = now_ns() + GIVE_UP_SECONDS * NS_PER_SECOND; now_ns() < deadline;) {
        bool is_waiting = input->fd >= 0 || connect_race_count(race, CONNECT_IDLE) < race->count;
        if (!is_waiting && race->started == race->count)
            break;
        int wait = race->started ? NEXT_ADDRESS_MS : STDIN_HEAD_START_MS;
        int ready = is_waiting ? poll(polled, COUNT_OF(polled), wait) : 0;
        if (ready < 0 && errno != EINTR)
            break;
        if (ready == 0)
            connect_race_start_next(race);
        if (ready > 0 && sockets->revents && advance(race))
            return ROUTE_SOCKET;
        if (ready <= 0 || !input->revents)
            continue;
        char byte;
        if (read(STDIN_FILENO, &byte, 1) == 1 && byte == CHANNEL_PROBE)
            return ROUTE_STDIO;
        input->fd = -1; /* stdin does not lead to the head */
    }
    return ROUTE_NONE;
}

static int describe_failures(const struct connect_race *race, char **addresses, struct cause *cause)
{
    struct buffer failures = { 0 };
    for (int i = 0; i < race->started; i++) {
        int error = race->attempts[i].state == CONNECT_IDLE ? race->attempts[i].error : ETIMEDOUT;
        buffer_printf(&failures, "%s %s (%s)", i ? "," : "", addresses[i],
                      error < 0 ? "not accepted" : strerror(error));
    }
    cause_set(cause, 0, "there is no stdin, and mpirun's port %d cannot be reached at%s",
              race->port, buffer_bytes(&failures));
    buffer_free(&failures);
    return -EHOSTUNREACH;
}

int connect_to_head(char **words, int *in, int *out, struct cause *cause)
{
    if (!*words)
        return take_stdio(in, out, cause);
    struct token hello;
    struct connect_race race = { .hello = &hello, .hello_length = sizeof hello };
    if (!parse(words, &hello, &race))
        return cause_set(cause, -EINVAL, "the command line is damaged");
    if ((race.epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return cause_from_errno(cause, "cannot connect back");
    enum route route = find_head(&race);
    int rc = route == ROUTE_NONE ? describe_failures(&race, words + 3, cause) : 0;
    *in = *out = connect_race_finish(&race);
    close(race.epoll);
    if (route == ROUTE_STDIO)
        return take_stdio(in, out, cause);
    if (rc == 0) /* without this option the channel is only slower */
        (void)setsockopt(*in, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    return rc;
}
