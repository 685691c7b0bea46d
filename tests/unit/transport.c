#include "tests/unit/unit.h"

#include <pthread.h>
#include <sched.h>

#include "common/buffer.h"
#include "common/settings.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/ring.h"
#include "transport/tcp/retry.h"

enum { WRITERS = 3, FRAMES = 20000 };

static struct ring ring;

static size_t length_of(int writer, int index)
{
    unsigned seed = (unsigned)(writer * FRAMES + index);
    return (size_t)rand_r(&seed) % (index % 16 ? 100 : RING_MAX_PAYLOAD + 1);
}

static void *write_frames(void *number)
{
    int writer = *(int *)number;
    unsigned char payload[RING_MAX_PAYLOAD];
    struct nontemporal_tuner tuner = { 0 };
    for (int i = 0; i < FRAMES; i++) {
        int header[TRANSPORT_HEADER_SIZE / sizeof(int)] = { i };
        size_t length = length_of(writer, i);
        memset(payload, writer + i, length);
        while (ring_put(&ring, &(struct ring_frame){ writer, header, payload, length }, &tuner) ==
               RING_FULL)
            sched_yield();
    }
    return NULL;
}

/* Starts a little before both counters of a position wrap round. */
static void reset_ring(void)
{
    memset(&ring, 0, sizeof ring);
    ring.read = (uint64_t)(0U - 3 * RING_SLOTS) << 32 | (0U - RING_AREA);
    ring.tail = ring.read;
    ring.head = ring.read;
    ring.head_seen = ring.read;
}

static void frames_from_many_writers_arrive_whole_and_in_order(void **state)
{
    reset_ring();
    pthread_t threads[WRITERS];
    int numbers[WRITERS], counts[WRITERS] = { 0 };
    for (int i = 0; i < WRITERS; i++) {
        numbers[i] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, write_frames, &numbers[i]), 0);
    }
    unsigned char expected[RING_MAX_PAYLOAD];
    for (int i = 0; i < WRITERS * FRAMES; i++) {
        struct ring_frame frame;
        while (!ring_peek(&ring, &frame))
            sched_yield();
        int index = counts[frame.source]++;
        assert_int_equal(*(const int *)frame.header, index);
        assert_int_equal(frame.length, length_of(frame.source, index));
        memset(expected, frame.source + index, frame.length);
        assert_int_equal(memcmp(frame.payload, expected, frame.length), 0);
        ring_consume(&ring, &frame);
        ring_release(&ring);
    }
    for (int i = 0; i < WRITERS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
}

static void only_the_first_writer_wakes_a_sleeper(void **state)
{
    reset_ring();
    struct ring_frame frame = { .header = (char[TRANSPORT_HEADER_SIZE]){ 0 } };
    assert_true(ring_try_sleep(&ring));
    assert_true(ring_try_sleep(&ring));
    assert_int_equal(ring_put(&ring, &frame, NULL), RING_PUT_WAKE_READER);
    assert_false(ring_try_sleep(&ring));
    for (int i = 1; i < RING_SLOTS; i++)
        assert_int_equal(ring_put(&ring, &frame, NULL), RING_PUT);
    assert_int_equal(ring_put(&ring, &frame, NULL), RING_FULL);
    assert_true(ring_peek(&ring, &frame));
    ring_consume(&ring, &frame);
    assert_false(ring_has_room(&ring, 0));
    ring_release(&ring);
    assert_true(ring_has_room(&ring, 0));
}

static void a_descriptor_is_taken_only_with_the_token(void **state)
{
    struct doorbell_name giver_name, taker_name;
    int giver = doorbell_open(&giver_name), taker = doorbell_open(&taker_name), ends[2];
    struct token right, wrong;
    assert_int_equal(token_create(&right) | token_create(&wrong) | pipe(ends), 0);
    assert_int_equal(doorbell_ring(giver, &taker_name), 0);
    assert_int_equal(doorbell_give_fd(giver, &taker_name, &wrong, ends[0]), 0);
    assert_int_equal(doorbell_give_fd(giver, &taker_name, &right, ends[1]), 0);
    assert_int_equal(write(doorbell_take_fd(taker, &right), "x", 1), 1);
}

static struct netaddr_interface interface(const char *text, int v4_prefix)
{
    struct netaddr_interface result = { .prefix_bits = 96 + v4_prefix };
    assert_true(netaddr_parse(text, &result.address));
    return result;
}

static void check_order(struct tcp_address listing, bool same_host, const char *expected)
{
    const struct netaddr_interface own[] = { interface("127.0.0.1", 8), interface("172.17.0.1", 16),
                                             interface("10.1.0.5", 24) };
    tcp_address_sort(&listing, same_host, own, COUNT_OF(own));
    struct buffer order = { 0 };
    for (int i = 0; i < listing.count; i++) {
        char text[INET6_ADDRSTRLEN];
        netaddr_format(&listing.addresses[i], text);
        buffer_printf(&order, "%s ", text);
    }
    assert_string_equal(buffer_bytes(&order), expected);
    buffer_free(&order);
}

static void the_likeliest_address_is_tried_first(void **state)
{
    const struct netaddr_interface theirs[] = { interface("127.0.0.1", 8),
                                                interface("172.17.0.1", 16),
                                                interface("10.2.0.6", 24),
                                                interface("10.1.0.6", 24) };
    struct tcp_address sent = { 0 }, received;
    struct transport_address published;
    tcp_address_set_ips(&sent, theirs, COUNT_OF(theirs));
    tcp_address_encode(&sent, &published);
    assert_true(tcp_address_decode(&published, &received));
    check_order(received, false, "10.1.0.6 10.2.0.6 ");
    check_order(received, true, "127.0.0.1 10.1.0.6 10.2.0.6 ");
    published.length--;
    assert_false(tcp_address_decode(&published, &received));
    tcp_address_set_ips(&sent, theirs, 2); /* this machine under another name */
    check_order(sent, false, "172.17.0.1 ");
}

static void refusals_end_a_dial_sooner_than_silence(void **state)
{
    struct retry routes = { .listing.count = 2, .seconds = 20 };
    for (int turn = 0; turn < 2; turn++) {
        retry_note_failure(&routes, 0, ECONNREFUSED);
        retry_note_failure(&routes, 1, EHOSTUNREACH);
    }
    retry_note_failure(&routes, 1, ECONNREFUSED);
    assert_int_equal(setting_export("host_timeout", "20", true), 0);
    assert_false(retry_is_hopeless(&routes));
    routes.seconds = 23;
    assert_true(retry_is_hopeless(&routes));
    assert_int_equal(setting_export("host_timeout", "0", true), 0);
    assert_false(retry_is_hopeless(&routes));
    retry_note_failure(&routes, 1, ROUTE_WRONG_ANSWER);
    assert_true(retry_is_hopeless(&routes));
}

static void a_long_list_of_failures_keeps_its_remedy(void **state)
{
    struct retry routes = { .listing = { .port = 65535, .count = TCP_ADDRESS_MAX_IPS } };
    memset(routes.listing.addresses, 0xfd, sizeof routes.listing.addresses);
    struct cause cause;
    retry_explain(&routes, &cause);
    assert_in_range(strlen(cause.text), 1, 399);
    assert_non_null(strstr(cause.text, "fdfd (Connection timed out) and 21 more; let "));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_from_many_writers_arrive_whole_and_in_order),
        cmocka_unit_test(only_the_first_writer_wakes_a_sleeper),
        cmocka_unit_test(a_descriptor_is_taken_only_with_the_token),
        cmocka_unit_test(the_likeliest_address_is_tried_first),
        cmocka_unit_test(refusals_end_a_dial_sooner_than_silence),
        cmocka_unit_test(a_long_list_of_failures_keeps_its_remedy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
