#include "tests/unit/unit.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>

#include "common/alloc.h"
#include "tests/other_job.h"
#include "transport/fabric/reorder.h"
#include "transport/fabric/send_window.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/ring.h"

/* The ring */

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
        while (ring_put(&ring, &(struct ring_frame){ (uint32_t)writer, header, payload, length },
                        &tuner) == RING_FULL)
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
        while (!ring_peek(&ring, WRITERS, &frame))
            sched_yield();
        int writer = (int)frame.writer, index = counts[writer]++;
        assert_int_equal(*(const int *)frame.header, index);
        assert_int_equal(frame.length, length_of(writer, index));
        memset(expected, writer + index, frame.length);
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
    for (int i = 1; i <= RING_SLOTS / 8; i++) {
        assert_true(ring_peek(&ring, WRITERS, &frame));
        ring_consume(&ring, &frame);
        assert_false(ring_has_room(&ring, 0));
        assert_int_equal(ring_release(&ring), i == RING_SLOTS / 8);
    }
    assert_true(ring_has_room(&ring, 0));
}

static void a_slot_from_an_unknown_writer_ends_the_reader(void **state)
{
    reset_ring();
    struct ring_frame frame = { .writer = WRITERS, .header = (char[TRANSPORT_HEADER_SIZE]){ 0 } };
    assert_int_equal(ring_put(&ring, &frame, NULL), RING_PUT);
    assert_true(ring_peek(&ring, WRITERS + 1, &frame));
    int errors[2], status;
    assert_int_equal(pipe(errors) | fflush(NULL), 0);
    pid_t child = fork();
    if (child == 0) {
        dup2(errors[1], STDERR_FILENO);
        ring_peek(&ring, WRITERS, &frame);
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) != 0);
    char text[256] = "";
    assert_true(read(errors[0], text, sizeof text - 1) > 0);
    assert_contains(text, "overwritten the job's shared memory");
    close(errors[0]);
    close(errors[1]);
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

/* A process, as the layer above a transport. It records the frames that it is given. */

enum { JOB = 7, OTHER_JOB = 9, MAX_RECORDED = 2 * RING_SLOTS };

struct process {
    struct transport_user user;
    struct proc_table *procs;
    struct transport_address address;
    struct process *other; /* the only process whose address it can fetch */
    int count;
    struct record {
        int peer, number;
        size_t length;
    } frames[MAX_RECORDED];
};

/* A frame's header holds a number, and each byte of its payload is the low byte of that number. */
struct numbered_frame {
    int header[TRANSPORT_HEADER_SIZE / sizeof(int)];
    unsigned char payload[100];
};

static struct numbered_frame numbered(int number)
{
    struct numbered_frame frame = { .header = { number } };
    memset(frame.payload, number, sizeof frame.payload);
    return frame;
}

static bool record_frame(struct transport_user *user, int peer, const void *header,
                         const void *payload, size_t length)
{
    struct process *process = CONTAINER_OF(user, struct process, user);
    int number;
    memcpy(&number, header, sizeof number);
    struct numbered_frame expected = numbered(number);
    assert_memory_equal(payload, expected.payload, length);
    assert_in_range(process->count, 0, MAX_RECORDED - 1);
    process->frames[process->count++] = (struct record){ peer, number, length };
    return true;
}

static int fetch_address(struct transport_user *user, const char *name, int peer,
                         struct transport_address *out)
{
    const struct process *other = CONTAINER_OF(user, struct process, user)->other;
    if (proc_table_find(user->procs, proc_name_of(other->procs, other->procs->self)) != peer)
        return -ENOENT;
    *out = other->address;
    return 0;
}

static struct process *process_create(struct proc_name name, int size, const int host_of[])
{
    struct process *process = alloc_zeroed(1, sizeof *process);
    process->procs = proc_table_create(name, size, host_of);
    process->user = (struct transport_user){ process->procs, .address_of = fetch_address,
                                             .frame = record_frame };
    return process;
}

static void process_destroy(struct process *process)
{
    proc_table_destroy(process->procs);
    free(process);
}

/* Checks that the process has been given just the frames from 0 to `count` - 1, in order. */
static void expect_frames(const struct process *process, int peer, int count)
{
    assert_int_equal(process->count, count);
    for (int i = 0; i < count; i++) {
        assert_int_equal(process->frames[i].peer, peer);
        assert_int_equal(process->frames[i].number, i);
    }
}

/* Two shm transports. They are ranks 1 and 3 of four, so their indices differ from their peers. */

enum { LOW_RANK = 1, HIGH_RANK = 3 };

struct shm_side {
    struct process *process;
    struct transport *transport;
    void *link; /* to the other side */
};

struct shm_pair {
    struct shm_side low, high;
};

static struct shm_side create_shm_side(int rank)
{
    struct shm_side side = { .process = process_create((struct proc_name){ JOB, rank }, 4,
                                                       (const int[]){ 0, 1, 0, 1 }) };
    struct cause cause;
    assert_int_equal(
        shm_transport.create(&side.process->user, &side.transport, &side.process->address, &cause),
        0);
    return side;
}

static void destroy_shm_side(const struct shm_side *side)
{
    shm_transport.destroy(side->transport);
    process_destroy(side->process);
}

/* The lower rank starts first, so the segment is waiting when the other one asks for it. */
static int create_shm_pair(void **state)
{
    struct shm_pair *pair = *state = alloc_zeroed(1, sizeof *pair);
    *pair = (struct shm_pair){ create_shm_side(LOW_RANK), create_shm_side(HIGH_RANK) };
    pair->low.process->other = pair->high.process;
    pair->high.process->other = pair->low.process;
    struct cause cause;
    assert_int_equal(shm_transport.start(pair->low.transport, &cause), 0);
    assert_int_equal(shm_transport.start(pair->high.transport, &cause), 0);
    pair->low.link = shm_transport.frames.connect(pair->low.transport, HIGH_RANK);
    pair->high.link = shm_transport.frames.connect(pair->high.transport, LOW_RANK);
    return 0;
}

static int destroy_shm_pair(void **state)
{
    struct shm_pair *pair = *state;
    destroy_shm_side(&pair->low);
    destroy_shm_side(&pair->high);
    free(pair);
    return 0;
}

static int shm_send(const struct shm_side *from, int number, size_t length)
{
    struct numbered_frame frame = numbered(number);
    return shm_transport.frames.send(from->link, frame.header, frame.payload, length);
}

static void shm_poll_all(const struct shm_side *side)
{
    while (shm_transport.progress.poll(side->transport))
        continue;
}

static int shm_arm(const struct shm_side *side)
{
    return shm_transport.progress.arm(side->transport, &(int){ INT32_MAX });
}

static bool is_readable(int fd)
{
    assert_true(fd >= 0);
    return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) == 1;
}

static void shm_frames_name_the_readers_peer(void **state)
{
    const struct shm_pair *pair = *state;
    const size_t lengths[] = { 0, RING_INLINE, RING_INLINE + 1, 100 };
    for (int i = 0; i < (int)COUNT_OF(lengths); i++)
        assert_int_equal(shm_send(&pair->low, i, lengths[i]), 0);
    assert_int_equal(shm_send(&pair->high, 0, 1), 0);
    shm_poll_all(&pair->low);
    shm_poll_all(&pair->high);
    expect_frames(pair->low.process, HIGH_RANK, 1);
    expect_frames(pair->high.process, LOW_RANK, COUNT_OF(lengths));
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        assert_int_equal(pair->high.process->frames[i].length, lengths[i]);
}

static void a_frame_wakes_a_sleeping_reader(void **state)
{
    const struct shm_pair *pair = *state;
    for (int i = 0; i < 2; i++) {
        int fd = shm_arm(&pair->high);
        assert_false(is_readable(fd));
        assert_int_equal(shm_send(&pair->low, i, 1), 0);
        assert_true(is_readable(fd));
        assert_int_equal(shm_arm(&pair->high), -EAGAIN);
        shm_poll_all(&pair->high);
    }
    expect_frames(pair->high.process, LOW_RANK, 2);
}

static void room_wakes_a_writer_that_found_the_ring_full(void **state)
{
    const struct shm_pair *pair = *state;
    for (int i = 0; i < RING_SLOTS; i++)
        assert_int_equal(shm_send(&pair->high, i, 1), 0);
    assert_int_equal(shm_send(&pair->high, RING_SLOTS, 1), -EAGAIN);
    int fd = shm_arm(&pair->high);
    assert_false(is_readable(fd));
    assert_true(shm_transport.progress.poll(pair->low.transport));
    assert_true(is_readable(fd));
    assert_int_equal(shm_arm(&pair->high), -EAGAIN);
    assert_int_equal(shm_send(&pair->high, RING_SLOTS, 1), 0);
    assert_false(is_readable(shm_arm(&pair->high)));
    shm_poll_all(&pair->low);
    expect_frames(pair->low.process, HIGH_RANK, RING_SLOTS + 1);
}

static void shm_reaches_only_those_in_its_segment(void **state)
{
    const struct shm_pair *pair = *state;
    struct proc_table *procs = pair->low.process->procs;
    int newcomer = add_other_job(procs, OTHER_JOB, 1, (const int[]){ 1 });
    assert_true(shm_transport.reaches(procs, HIGH_RANK));
    assert_false(shm_transport.reaches(procs, 2));
    assert_false(shm_transport.reaches(procs, newcomer));
}

/* Reordering. The sender is rank 1 of a job of two, and the receiver rank 0 of a job of three. Each
 * adds the other's job to its table late, so the two tables disagree about every peer. */

enum { SENDER_PEER = 3 + 1, RECEIVER_PEER = 2 + 0, PAYLOAD = 10 };

struct reorder_side {
    struct process *process;
    struct reorder reorder;
    struct reorder_link *link; /* to the other side */
};

struct reorder_pair {
    struct reorder_side sender, receiver;
};

static void init_reorder_side(struct reorder_side *side, struct proc_name name, int size,
                              uint32_t other_job, int other_size)
{
    static const int hosts[] = { 0, 1, 2 };
    struct cause cause;
    side->process = process_create(name, size, hosts);
    assert_int_equal(reorder_init(&side->reorder, &side->process->user, sizeof(struct reorder_link),
                                  &side->process->address, &cause),
                     0);
    side->process->address.length++; /* a fabric appends its own part */
    add_other_job(side->process->procs, other_job, other_size, hosts);
}

static void connect_reorder_side(struct reorder_side *side, struct process *other, int peer)
{
    struct transport_address address;
    side->process->other = other;
    side->link = reorder_get_link(&side->reorder, peer);
    assert_true(reorder_fetch_address(side->link, "fabric", &address));
    assert_int_equal(address.length, 1);
}

static int create_reorder_pair(void **state)
{
    struct reorder_pair *pair = *state = alloc_zeroed(1, sizeof *pair);
    init_reorder_side(&pair->sender, (struct proc_name){ JOB, 1 }, 2, OTHER_JOB, 3);
    init_reorder_side(&pair->receiver, (struct proc_name){ OTHER_JOB, 0 }, 3, JOB, 2);
    connect_reorder_side(&pair->sender, pair->receiver.process, RECEIVER_PEER);
    connect_reorder_side(&pair->receiver, pair->sender.process, SENDER_PEER);
    return 0;
}

static int destroy_reorder_pair(void **state)
{
    struct reorder_pair *pair = *state;
    reorder_free(&pair->sender.reorder);
    reorder_free(&pair->receiver.reorder);
    process_destroy(pair->sender.process);
    process_destroy(pair->receiver.process);
    free(pair);
    return 0;
}

/* Makes the headers of the sender's next frames, which are numbered from 0. */
static void make_headers(struct reorder_pair *pair, struct reorder_header out[], int count)
{
    for (int i = 0; i < count; i++) {
        struct numbered_frame frame = numbered(i);
        out[i] = reorder_make_header(pair->sender.link, frame.header);
        pair->sender.link->sent++;
    }
}

static void *arrive(struct reorder_pair *pair, struct reorder_header header)
{
    int number;
    memcpy(&number, header.user_header, sizeof number);
    struct numbered_frame frame = numbered(number);
    return reorder_receive(&pair->receiver.reorder, &header, frame.payload, PAYLOAD);
}

/* Makes the link's counts wrap round within the next few frames. */
static void skip_to_the_wrap(struct reorder_pair *pair)
{
    pair->sender.link->sent = pair->sender.link->acked = pair->receiver.link->delivered = 0U - 2;
}

static void frames_are_delivered_in_sequence(void **state)
{
    struct reorder_pair *pair = *state;
    static const struct {
        int frame, delivered;
    } arrivals[] = {
        { 3, 0 }, { 1, 0 }, { 5, 0 }, { 0, 2 }, { 4, 2 }, { 2, 6 }, { 6, 7 }, { 8, 7 }
    };
    struct reorder_header headers[9];
    skip_to_the_wrap(pair);
    make_headers(pair, headers, COUNT_OF(headers));
    for (size_t i = 0; i < COUNT_OF(arrivals); i++) {
        assert_ptr_equal(arrive(pair, headers[arrivals[i].frame]), pair->receiver.link);
        expect_frames(pair->receiver.process, SENDER_PEER, arrivals[i].delivered);
    }
    for (int i = 0; i < pair->receiver.process->count; i++)
        assert_int_equal(pair->receiver.process->frames[i].length, PAYLOAD);
}

static void a_tail_is_joined_to_its_frame_in_any_order(void **state)
{
    struct reorder_pair *pair = *state;
    struct numbered_frame frame = numbered(0);
    struct reorder_header tail = reorder_make_tail_header(pair->sender.link), headers[2];
    pair->sender.link->sent++;
    make_headers(pair, headers, COUNT_OF(headers));
    arrive(pair, headers[0]);
    assert_null(
        reorder_receive(&pair->receiver.reorder, &tail, frame.payload, REORDER_MAX_TAIL + 1));
    expect_frames(pair->receiver.process, SENDER_PEER, 0);
    reorder_receive(&pair->receiver.reorder, &tail, frame.payload, REORDER_MAX_TAIL);
    arrive(pair, headers[1]);
    expect_frames(pair->receiver.process, SENDER_PEER, 2);
    assert_int_equal(pair->receiver.process->frames[0].length, PAYLOAD + REORDER_MAX_TAIL);
    assert_int_equal(pair->receiver.process->frames[1].length, PAYLOAD);
}

static void acks_never_go_backwards_or_beyond_what_was_sent(void **state)
{
    struct reorder_pair *pair = *state;
    struct reorder_header headers[4];
    struct reorder_ack acks[COUNT_OF(headers)];
    skip_to_the_wrap(pair);
    make_headers(pair, headers, COUNT_OF(headers));
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        arrive(pair, headers[i]);
        acks[i] = reorder_make_ack(pair->receiver.link);
    }
    struct reorder_ack too_far = acks[3], forged = acks[3];
    too_far.delivered++;
    forged.keyed_job ^= UINT64_C(1) << 63;
    const struct {
        const struct reorder_ack *ack;
        uint32_t unacked;
    } arrivals[] = { { &acks[0], 3 }, { &acks[2], 1 }, { &acks[2], 1 }, { &acks[1], 1 },
                     { &acks[0], 1 }, { &too_far, 1 }, { &forged, 1 },  { &acks[3], 0 } };
    const struct reorder_link *link = pair->sender.link;
    for (size_t i = 0; i < COUNT_OF(arrivals); i++) {
        reorder_receive_ack(&pair->sender.reorder, arrivals[i].ack);
        assert_int_equal(link->sent - link->acked, arrivals[i].unacked);
    }
}

static void frames_of_unknown_senders_are_dropped(void **state)
{
    struct reorder_pair *pair = *state;
    struct reorder_header good, bad;
    make_headers(pair, &good, 1);
    for (int bit = 0; bit < 64; bit++) { /* every bit of the key counts */
        bad = good;
        bad.keyed_job ^= UINT64_C(1) << bit;
        assert_null(arrive(pair, bad));
    }
    const int32_t ranks[] = { INT32_MIN, ~2, 2, INT32_MAX };
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        bad = good;
        bad.rank = ranks[i];
        assert_null(arrive(pair, bad));
    }
    assert_null(reorder_receive(&pair->receiver.reorder, &good, "", TRANSPORT_MAX_FRAME + 1));
    expect_frames(pair->receiver.process, SENDER_PEER, 0);
    arrive(pair, good);
    expect_frames(pair->receiver.process, SENDER_PEER, 1);
}

/* The send window */

static void the_window_is_bounded_and_starves_no_link(void **state)
{
    enum {
        PER_LINK = SEND_WINDOW_PER_LINK / TRANSPORT_MAX_FRAME,
        FULL_LINKS = SEND_WINDOW_IN_ALL / SEND_WINDOW_PER_LINK,
        LINKS = FULL_LINKS + 2,
    };
    struct send_window window = { 0 };
    size_t in_flight[LINKS] = { 0 };
    void *taken[LINKS][PER_LINK + 1] = { 0 };
    for (int link = 0; link < LINKS; link++) {
        int count = 0;
        while (
            (taken[link][count] = send_window_take(&window, &in_flight[link], TRANSPORT_MAX_FRAME)))
            assert_in_range(++count, 1, PER_LINK);
        assert_int_equal(count, link < FULL_LINKS ? PER_LINK : 1);
    }
    for (int link = 0; link < LINKS; link++)
        for (void **buffer = taken[link]; *buffer; buffer++)
            send_window_return(&window, &in_flight[link], TRANSPORT_MAX_FRAME, *buffer);
    assert_int_equal(window.in_flight, 0);
    void *again = send_window_take(&window, &in_flight[0], SEND_WINDOW_SHORT_PAYLOAD + 1);
    assert_ptr_equal(again, taken[LINKS - 1][0]);
    free(again);
    send_window_free(&window);
}

#define SHM_TEST(name) cmocka_unit_test_setup_teardown(name, create_shm_pair, destroy_shm_pair)
#define REORDER_TEST(name)                                                                         \
    cmocka_unit_test_setup_teardown(name, create_reorder_pair, destroy_reorder_pair)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_from_many_writers_arrive_whole_and_in_order),
        cmocka_unit_test(only_the_first_writer_wakes_a_sleeper),
        cmocka_unit_test(a_slot_from_an_unknown_writer_ends_the_reader),
        cmocka_unit_test(a_descriptor_is_taken_only_with_the_token),
        SHM_TEST(shm_frames_name_the_readers_peer),
        SHM_TEST(a_frame_wakes_a_sleeping_reader),
        SHM_TEST(room_wakes_a_writer_that_found_the_ring_full),
        SHM_TEST(shm_reaches_only_those_in_its_segment),
        REORDER_TEST(frames_are_delivered_in_sequence),
        REORDER_TEST(a_tail_is_joined_to_its_frame_in_any_order),
        REORDER_TEST(acks_never_go_backwards_or_beyond_what_was_sent),
        REORDER_TEST(frames_of_unknown_senders_are_dropped),
        cmocka_unit_test(the_window_is_bounded_and_starves_no_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
