/* Resumable channels, over a link that delivers random amounts and is cut at random bytes. */
#include "tests/unit/unit.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/control/channel.h"

enum { FRAMES = 3000, LONGEST = 100000 };

struct end {
    struct channel channel;
    int far_fd; /* what the link reads and writes */
    uint32_t sent, delivered;
    int losses;
};

static struct end ends[2];
static unsigned seed;

static size_t random_below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}

static size_t length_of(uint32_t number)
{
    return number % 50 ? number % 40 : number * 7919 % LONGEST;
}

static void on_frame(struct channel *channel, enum control_type type, struct wire_reader *body)
{
    struct end *end = CONTAINER_OF(channel, struct end, channel);
    uint32_t number = end->delivered++;
    assert_int_equal(wire_get_u32(body), number);
    assert_int_equal(body->left, length_of(number));
    for (size_t i = 0; i < body->left; i++)
        assert_int_equal(body->next[i], (char)(number + i));
}

static void on_lost(struct channel *channel, const char *why)
{
    assert_null(why);
    CONTAINER_OF(channel, struct end, channel)->losses++;
}

static void send_next(struct end *end)
{
    struct buffer *frame = channel_begin(&end->channel, CONTROL_OUTPUT);
    uint32_t number = end->sent++;
    wire_put_u32(frame, number);
    for (size_t i = 0; i < length_of(number); i++)
        buffer_append(frame, &(char){ (char)(number + i) }, 1);
    channel_end(&end->channel);
}

static int new_stream(struct end *end)
{
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    end->far_fd = fds[1];
    return fds[0];
}

static void carry(const struct end *from, const struct end *to, size_t most)
{
    static char bytes[LONGEST];
    ssize_t count = recv(from->far_fd, bytes, most, MSG_PEEK);
    if (count > 0 && (count = write(to->far_fd, bytes, (size_t)count)) > 0)
        assert_int_equal(read(from->far_fd, bytes, (size_t)count), count);
    ev_run(EV_DEFAULT, EVRUN_NOWAIT);
}

static int open_ends(void **state)
{
    for (int i = 0; i < 2; i++) {
        ends[i] = (struct end){ .channel = { .on_frame = on_frame, .on_lost = on_lost } };
        int fd = new_stream(&ends[i]);
        assert_int_equal(channel_open(&ends[i].channel, fd, fd, NULL), 0);
        ends[i].channel.is_resumable = true;
    }
    return 0;
}

static int close_ends(void **state)
{
    for (int i = 0; i < 2; i++) {
        channel_free(&ends[i].channel);
        close(ends[i].far_fd);
    }
    return 0;
}

static void every_frame_arrives_once_and_in_order(void **state)
{
    int cuts = 0;
    seed = 1;
    while (ends[0].delivered < FRAMES || ends[1].delivered < FRAMES) {
        size_t side = random_below(2);
        if (ends[side].sent < FRAMES && random_below(2))
            send_next(&ends[side]);
        carry(&ends[side], &ends[!side], 1 + random_below(random_below(2) ? 20 : LONGEST));
        if (random_below(40))
            continue;
        cuts++;
        for (int i = 0; i < 2; i++) {
            close(ends[i].far_fd);
            if (random_below(2)) /* It may or may not have noticed, and may go on sending. */
                ev_run(EV_DEFAULT, EVRUN_NOWAIT);
            if (ends[i].sent < FRAMES)
                send_next(&ends[i]);
            channel_resume(&ends[i].channel, new_stream(&ends[i]));
        }
    }
    assert_true(cuts > 100 && ends[0].losses > 0);
    for (int i = 0; i < 20; i++)
        carry(&ends[i % 2], &ends[!(i % 2)], LONGEST);
    assert_in_range(buffer_length(&ends[0].channel.unacknowledged), 0, 512);
}

static void a_goodbye_is_seen_after_half_a_frame(void **state)
{
    ends[0].sent = ends[1].delivered = 50;
    send_next(&ends[0]);
    carry(&ends[0], &ends[1], 1000);
    assert_true(channel_write_goodbye(ends[1].far_fd));
    assert_int_equal(shutdown(ends[1].far_fd, SHUT_WR), 0);
    while (!ends[1].losses)
        ev_run(EV_DEFAULT, EVRUN_ONCE);
    assert_true(ends[1].channel.had_goodbye && !ends[1].channel.is_open);
    assert_int_equal(ends[1].delivered, 50);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    ev_default_loop(EVFLAG_NOENV);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(every_frame_arrives_once_and_in_order, open_ends,
                                        close_ends),
        cmocka_unit_test_setup_teardown(a_goodbye_is_seen_after_half_a_frame, open_ends,
                                        close_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
