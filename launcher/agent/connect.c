#include "launcher/agent/connect.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "common/buffer.h"
#include "common/netaddr.h"
#include "common/text.h"
#include "common/token.h"
#include "launcher/control/channel.h"

enum {
    MOST_ADDRESSES = 16,
    STDIN_HEAD_START_MS = 500,
    NEXT_ADDRESS_MS = 200,
    MOST_KNOCKS = 8, /* in a flood of strangers, the head may hang up before it hears one */
    GIVE_UP_SECONDS = 30
};

struct head_connection {
    const char *address;
    struct token heard;
    size_t length;
    int knocks;
    const char *failure;
};

struct head_search {
    struct token knock, answer;
    int port;
    int count, started;
    struct head_connection attempts[MOST_ADDRESSES];
    struct pollfd polled[MOST_ADDRESSES + 1]; /* the last is stdin; -1 where there is no hope */
};

static int take_stdio(int *in, int *out, struct cause *cause)
{
    /* The channel moves out of the way, so that nothing stray can be written into it. */
    if ((*in = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) < 0 ||
        (*out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) < 0 ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return cause_from_errno(cause, "cannot take the channel");
    return 0;
}

static bool parse(char **words, struct head_search *search)
{
    if (!words[1] || !words[2] ||
        text_from_hex(words[0], &search->knock, sizeof search->knock) != sizeof search->knock ||
        text_from_hex(words[1], &search->answer, sizeof search->answer) != sizeof search->answer)
        return false;
    for (words += 2; search->count < MOST_ADDRESSES && words[search->count + 1]; search->count++)
        search->attempts[search->count].address = words[search->count + 1];
    for (int i = 0; i < MOST_ADDRESSES; i++)
        search->polled[i].fd = -1;
    search->polled[MOST_ADDRESSES] = (struct pollfd){ STDIN_FILENO, POLLIN, 0 };
    return text_to_int(words[0], 1, UINT16_MAX, &search->port);
}

static void start_attempt(struct head_search *search, int i)
{
    search->attempts[i].length = 0;
    search->attempts[i].knocks++;
    struct in6_addr address;
    int fd = netaddr_parse(search->attempts[i].address, &address)
                 ? netaddr_connect(&address, (uint16_t)search->port)
                 : -EINVAL;
    search->attempts[i].failure = strerror(fd < 0 ? -fd : ETIMEDOUT);
    search->polled[i] = (struct pollfd){ fd < 0 ? -1 : fd, POLLOUT, 0 };
}

/* Returns true once the head has answered on this attempt. */
static bool advance(struct head_search *search, int i)
{
    struct head_connection *attempt = &search->attempts[i];
    struct pollfd *polled = &search->polled[i];
    bool knocking = polled->events == POLLOUT;
    ssize_t count = knocking ? send(polled->fd, &search->knock, sizeof search->knock, MSG_NOSIGNAL)
                             : recv(polled->fd, attempt->heard.bytes + attempt->length,
                                    sizeof attempt->heard - attempt->length, 0);
    polled->events = POLLIN;
    if (count > 0 && (knocking || (attempt->length += (size_t)count) < sizeof attempt->heard))
        return false;
    if (count > 0 && token_equal(&attempt->heard, &search->answer) &&
        setsockopt(polled->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) == 0)
        return true;
    bool hung_up = count == 0 || (count < 0 && (errno == ECONNRESET || errno == EPIPE));
    attempt->failure = count < 0 ? strerror(errno) : "not accepted";
    close(polled->fd);
    polled->fd = -1;
    if (hung_up && attempt->knocks < MOST_KNOCKS)
        start_attempt(search, i);
    return false;
}

static bool has_hope(const struct head_search *search)
{
    for (size_t i = 0; i < COUNT_OF(search->polled); i++)
        if (search->polled[i].fd >= 0)
            return true;
    return false;
}

/* Returns the index in `polled` of what leads to the head, or -1. */
static int find_head(struct head_search *search)
{
    struct pollfd *input = &search->polled[MOST_ADDRESSES];
    int64_t deadline = now_ns() + GIVE_UP_SECONDS * INT64_C(1000000000);
    while (now_ns() < deadline && (has_hope(search) || search->started < search->count)) {
        int wait = search->started ? NEXT_ADDRESS_MS : STDIN_HEAD_START_MS;
        int ready = has_hope(search) ? poll(search->polled, COUNT_OF(search->polled), wait) : 0;
        if (ready < 0 && errno != EINTR)
            return -1;
        if (ready == 0 && search->started < search->count)
            start_attempt(search, search->started++);
        for (int i = 0; ready > 0 && i < search->started; i++)
            if (search->polled[i].revents && advance(search, i))
                return i;
        if (ready <= 0 || !input->revents)
            continue;
        char byte;
        if (read(STDIN_FILENO, &byte, 1) == 1 && byte == CHANNEL_PROBE)
            return MOST_ADDRESSES;
        input->fd = -1;
    }
    return -1;
}

int connect_to_head(char **words, int *in, int *out, struct cause *cause)
{
    struct head_search search = { 0 };
    if (!*words)
        return take_stdio(in, out, cause);
    if (!parse(words, &search))
        return cause_set(cause, -EINVAL, "the command line is damaged");
    int found = find_head(&search);
    struct buffer failures = { 0 };
    for (int i = 0; i < search.started; i++) {
        buffer_printf(&failures, "%s %s (%s)", i ? "," : "", search.attempts[i].address,
                      search.attempts[i].failure);
        if (i != found && search.polled[i].fd >= 0)
            close(search.polled[i].fd);
    }
    cause_set(cause, 0, "there is no stdin, and mpirun's port %d cannot be reached at%s",
              search.port, buffer_bytes(&failures));
    buffer_free(&failures);
    if (found == MOST_ADDRESSES)
        return take_stdio(in, out, cause);
    *in = *out = found < 0 ? -1 : search.polled[found].fd;
    return found < 0 ? -EHOSTUNREACH : 0;
}
