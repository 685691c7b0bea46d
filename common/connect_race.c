#include "common/connect_race.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include "common/netaddr.h"
#include "common/util.h"

/* Returns 0 or an errno. */
static int watch(struct connect_race *race, int operation, int fd, uint32_t events)
{
    struct epoll_event event = { .events = events, .data.ptr = race };
    return epoll_ctl(race->epoll, operation, fd, &event) < 0 ? errno : 0;
}

static void set_state(struct connect_attempt *attempt, enum connect_state state)
{
    attempt->state = state;
    attempt->age = 0;
}

/* Makes an attempt idle, and returns its socket. */
static int release(struct connect_race *race, struct connect_attempt *attempt)
{
    ASSERT(attempt->state != CONNECT_IDLE);
    /* Closing the socket would leave it in the epoll set if a child process held a copy. Removing
     * it fails only if it is not there. */
    (void)watch(race, EPOLL_CTL_DEL, attempt->fd, 0);
    set_state(attempt, CONNECT_IDLE);
    return attempt->fd;
}

static void note_failure(struct connect_attempt *attempt, int error)
{
    bool is_refusal = error == ECONNREFUSED || error == EACCES || error == EPERM ||
                      error == EAFNOSUPPORT || error == EMFILE || error == CONNECT_WRONG_REPLY;
    attempt->error = error;
    attempt->refusals = is_refusal ? attempt->refusals + 1 : 0;
}

void connect_race_abandon(struct connect_race *race, struct connect_attempt *attempt, int error)
{
    close(release(race, attempt));
    note_failure(attempt, error);
}

void connect_race_add(struct connect_race *race, const struct in6_addr *address)
{
    ASSERT(race->count < CONNECT_RACE_MAX_ADDRESSES);
    race->attempts[race->count++] =
        (struct connect_attempt){ .address = *address, .error = ETIMEDOUT };
}

bool connect_race_start(struct connect_race *race, struct connect_attempt *attempt)
{
    ASSERT(attempt->state == CONNECT_IDLE);
    attempt->starts++;
    attempt->received = 0;
    do
        attempt->fd = netaddr_connect(&attempt->address, race->port);
    while (attempt->fd == -EMFILE && race->listener && listener_evict_oldest(race->listener));
    if (attempt->fd < 0) {
        note_failure(attempt, -attempt->fd);
        return false;
    }
    set_state(attempt, CONNECT_CONNECTING);
    int error = watch(race, EPOLL_CTL_ADD, attempt->fd, EPOLLOUT);
    if (error)
        connect_race_abandon(race, attempt, error);
    return !error;
}

void connect_race_start_next(struct connect_race *race)
{
    while (race->started < race->count)
        if (connect_race_start(race, &race->attempts[race->started++]))
            return;
}

/* Returns 0, or why the attempt has failed. send also tells how connecting went: it gives EAGAIN
 * until that is over, and then its error if it had one. A new socket's buffer is empty, so the
 * hello goes whole or not at all. */
static int send_hello(struct connect_race *race, struct connect_attempt *attempt)
{
    if (send(attempt->fd, race->hello, race->hello_length, MSG_NOSIGNAL) < 0)
        return errno == EAGAIN ? 0 : errno;
    set_state(attempt, CONNECT_AWAITING_REPLY);
    return watch(race, EPOLL_CTL_MOD, attempt->fd, EPOLLIN);
}

/* Returns 0, or why the attempt has failed. Whatever follows the reply stays unread. */
static int receive_reply(const struct connect_race *race, struct connect_attempt *attempt)
{
    ssize_t count = recv(attempt->fd, attempt->reply.bytes + attempt->received,
                         sizeof attempt->reply - attempt->received, 0);
    if (count < 0)
        return errno == EAGAIN ? 0 : errno;
    if (count == 0)
        return CONNECT_NO_REPLY;
    attempt->received += (size_t)count;
    if (attempt->received < sizeof attempt->reply)
        return 0;
    if (!token_equal(&attempt->reply, &race->reply))
        return CONNECT_WRONG_REPLY;
    set_state(attempt, CONNECT_WON);
    return 0;
}

struct connect_attempt *connect_race_advance(struct connect_race *race)
{
    ASSERT(!connect_race_count(race, CONNECT_WON));
    for (int i = 0; i < race->count; i++) {
        struct connect_attempt *attempt = &race->attempts[i];
        if (attempt->state == CONNECT_IDLE)
            continue;
        int error = attempt->state == CONNECT_CONNECTING ? send_hello(race, attempt)
                                                         : receive_reply(race, attempt);
        if (error)
            connect_race_abandon(race, attempt, error);
        if (error || attempt->state == CONNECT_WON)
            return attempt;
    }
    return NULL;
}

int connect_race_count(const struct connect_race *race, enum connect_state state)
{
    int count = 0;
    for (int i = 0; i < race->count; i++)
        count += race->attempts[i].state == state;
    return count;
}

int connect_race_finish(struct connect_race *race)
{
    int winner = -1;
    for (int i = 0; i < race->count; i++) {
        struct connect_attempt *attempt = &race->attempts[i];
        if (attempt->state == CONNECT_WON)
            winner = release(race, attempt);
        else if (attempt->state != CONNECT_IDLE)
            close(release(race, attempt));
    }
    return winner;
}
