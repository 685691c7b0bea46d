#include "launcher/agent/connect.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "common/buffer.h"
#include "common/connect_race.h"
#include "common/netaddr.h"
#include "common/text.h"
#include "launcher/control/channel.h"
#include "launcher/control/cipher.h"

enum {
    STDIN_HEAD_START_MS = 500, /* for the secret, which is sent at once */
    PROBE_HEAD_START_MS = 2000,
    NEXT_ADDRESS_MS = 200,
    FIRST_RETRY_MS = 5,
    LONGEST_RETRY_MS = 400,
    GIVE_UP_MS = 30000,
    TASK_GIVE_UP_MS = 10000, /* for a task of srun's that reaches nobody: it has another way */
};

enum route { ROUTE_NONE, ROUTE_STDIO, ROUTE_SOCKET };

struct search {
    struct connect_race race;
    struct key head_key;
    struct credentials credentials;
    struct sealed_credentials hello;
    bool has_ticket;
    char heard[KEY_TEXT_SIZE + 1]; /* on stdin: CHANNEL_SECRET and the secret */
    size_t heard_count;
    int retry_ms;                /* 0 until the head has hung up */
    int64_t next_at, give_up_at; /* when to start another attempt, and when to stop */
};

static int64_t in_ms(int ms)
{
    return now_ns() + ms * NS_PER_MS;
}

/* Moves the channel to other descriptors, so that nothing can print into it by mistake. */
static int take_stdio(struct head_connection *out, struct cause *cause)
{
    *out = (struct head_connection){ 0 };
    if ((out->in = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) < 0 ||
        (out->out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) < 0 ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return cause_from_errno(cause, "cannot take the channel");
    return 0;
}

static bool parse_key(const char *text, struct key *out)
{
    return text_from_hex(text, out, sizeof *out) == sizeof *out;
}

static bool parse(char **words, struct search *search)
{
    int port;
    search->has_ticket = strcmp(words[0], NO_TICKET) != 0;
    if (!words[1] || !words[2] ||
        (search->has_ticket &&
         !parse_key(words[0], &search->credentials.items[CREDENTIAL_TICKET])) ||
        !parse_key(words[1], &search->head_key) || !text_to_int(words[2], 1, UINT16_MAX, &port))
        return false;
    search->race.port = (uint16_t)port;
    for (words += 3; *words && search->race.count < CONNECT_RACE_MAX_ADDRESSES; words++) {
        struct in6_addr address;
        if (!netaddr_parse(*words, &address))
            return false;
        connect_race_add(&search->race, &address);
    }
    return true;
}

static bool seal_hello(struct search *search)
{
    return cipher_seal_credentials(&search->credentials, &search->head_key, &search->hello);
}

/* The head hangs up until it has the agent's key, and may evict it in a flood of strangers. */
static bool was_hung_up_on(const struct connect_attempt *attempt)
{
    int error = attempt->error;
    return attempt->state == CONNECT_IDLE &&
           (error == CONNECT_NO_REPLY || error == ECONNRESET || error == EPIPE);
}

/* Returns true once the head has answered. */
static bool advance(struct search *search)
{
    for (struct connect_attempt *ended; (ended = connect_race_advance(&search->race));) {
        if (ended->state == CONNECT_WON)
            return true;
        if (!was_hung_up_on(ended))
            continue;
        if (!search->retry_ms && !search->heard_count)
            search->give_up_at = in_ms(search->has_ticket ? CONNECT_BACK_PATIENCE_MS : GIVE_UP_MS);
        search->retry_ms = search->retry_ms ? 2 * search->retry_ms : FIRST_RETRY_MS;
        if (search->retry_ms > LONGEST_RETRY_MS)
            search->retry_ms = LONGEST_RETRY_MS;
        search->next_at = in_ms(search->retry_ms);
    }
    return false;
}

static void start_attempts(struct search *search)
{
    struct connect_race *race = &search->race;
    for (int i = 0; i < race->started; i++)
        if (was_hung_up_on(&race->attempts[i]))
            connect_race_start(race, &race->attempts[i]);
    connect_race_start_next(race);
    search->next_at = in_ms(NEXT_ADDRESS_MS);
}

static bool may_yet_connect(const struct connect_race *race)
{
    for (int i = 0; i < race->started; i++)
        if (race->attempts[i].state != CONNECT_IDLE || was_hung_up_on(&race->attempts[i]))
            return true;
    return race->started < race->count;
}

/* Reads a byte at a time, since the channel may follow. Returns 1 once the head has answered, and
 * -1 if stdin does not lead to the head. */
static int read_stdin(struct search *search)
{
    char byte;
    if (read(STDIN_FILENO, &byte, 1) != 1)
        return -1;
    if (search->heard_count == KEY_TEXT_SIZE)
        return byte == CHANNEL_PROBE ? 1 : -1;
    search->heard[search->heard_count++] = byte;
    if (*search->heard != CHANNEL_SECRET)
        return -1;
    if (search->heard_count < KEY_TEXT_SIZE)
        return 0;
    search->next_at = in_ms(PROBE_HEAD_START_MS);
    return parse_key(search->heard + 1, &search->credentials.items[CREDENTIAL_SECRET]) &&
                   seal_hello(search)
               ? 0
               : -1;
}

static enum route find_head(struct search *search)
{
    struct connect_race *race = &search->race;
    bool may_have_stdin = search->has_ticket;
    search->next_at = in_ms(may_have_stdin ? STDIN_HEAD_START_MS : 0);
    search->give_up_at = in_ms(search->has_ticket ? GIVE_UP_MS : TASK_GIVE_UP_MS);
    while (may_have_stdin || may_yet_connect(race)) {
        /* The head may have accepted a hello already, and then no longer listens on stdout. */
        bool awaits_reply = connect_race_count(race, CONNECT_AWAITING_REPLY);
        if (now_ns() > search->give_up_at + (awaits_reply ? GIVE_UP_MS * NS_PER_MS : 0))
            break;
        if (now_ns() >= search->next_at)
            start_attempts(search);
        struct pollfd polled[] = { { race->epoll, POLLIN, 0 },
                                   { may_have_stdin && !awaits_reply ? STDIN_FILENO : -1, POLLIN,
                                     0 } };
        int64_t wait = (search->next_at - now_ns()) / NS_PER_MS;
        if (poll(polled, COUNT_OF(polled), wait > 0 ? (int)wait + 1 : 1) < 0 && errno != EINTR)
            break;
        int heard = polled[1].revents ? read_stdin(search) : 0;
        if (heard > 0)
            return ROUTE_STDIO;
        if (heard < 0) {
            may_have_stdin = false;
            search->next_at = 0;
        }
        if (polled[0].revents && advance(search))
            return ROUTE_SOCKET;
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

int connect_to_head(char **words, struct head_connection *out, struct cause *cause)
{
    if (!*words)
        return take_stdio(out, cause);
    struct key_pair keys;
    if (cipher_create_keys(&keys) < 0)
        return cause_set(cause, -EIO, "cannot start libsodium");
    struct search search = {
        .race = { .hello = &search.hello, .hello_length = sizeof search.hello },
        .credentials.items[CREDENTIAL_KEY] = keys.public,
    };
    struct connect_race *race = &search.race;
    if (!parse(words, &search) || !seal_hello(&search) ||
        !(out->cipher = cipher_create(&keys, &search.head_key, false, &race->reply)))
        return cause_set(cause, -EINVAL, "the command line is damaged");
    if ((race->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return cause_from_errno(cause, "cannot connect back");
    char text[KEY_TEXT_SIZE];
    text_to_hex(&keys.public, sizeof keys.public, text);
    (void)dprintf(STDOUT_FILENO, KEY_ANNOUNCEMENT "%s\n", text); /* There may be no stdout. */
    enum route route = find_head(&search);
    int rc = route == ROUTE_NONE ? describe_failures(race, words + 3, cause) : 0;
    out->in = out->out = connect_race_finish(race);
    close(race->epoll);
    if (route != ROUTE_SOCKET)
        cipher_destroy(out->cipher);
    if (route == ROUTE_STDIO)
        return take_stdio(out, cause);
    if (rc == 0) /* without this option the channel is only slower */
        (void)setsockopt(out->in, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    return rc;
}
