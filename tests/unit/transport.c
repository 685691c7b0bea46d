#include "tests/unit/unit.h"

#include <pthread.h>
#include <sched.h>

#include "transport/shm/doorbell.h"
#include "transport/shm/ring.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_from_many_writers_arrive_whole_and_in_order),
        cmocka_unit_test(only_the_first_writer_wakes_a_sleeper),
        cmocka_unit_test(a_descriptor_is_taken_only_with_the_token),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
