/* tcp.c - the TCP transport on loopback: two of them in one process, and one of them against a peer
 * that the test plays by hand, so that it can choose the order of the handshake's events. */
#include "tests/unit/unit.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/settings.h"
#include "tests/other_job.h"
#include "transport/tcp/address.h"
#include "transport/tcp/retry.h"

enum { PATIENCE_SECONDS = 20 };

/* A process with its transport, and what its upcalls have seen. */
struct process {
    struct transport_user user;
    struct proc_table *procs;
    struct transport *transport; /* NULL while it has none */
    struct transport_address address;
    struct process *other;
    int other_peer; /* the other's index in `procs` */

    struct buffer delivered; /* each frame's header and payload */
    int frames, transfers_done;
    struct cause failure;
};

/* They belong to different jobs, and each numbers its own job first. So `low` is peer 1 to itself
 * and peer 4 to `high`, which is peer 0 to itself and peer 2 to `low`. */
static struct process low, high;
static const struct proc_name low_name = { 7, 1 }, high_name = { 9, 0 };
static const int hosts[3] = { 0, 0, 0 };
static int64_t deadline;

static struct process *process_of(struct transport_user *user, int peer)
{
    struct process *process = CONTAINER_OF(user, struct process, user);
    assert_int_equal(peer, process->other_peer);
    return process;
}

static int address_of(struct transport_user *user, const char *name, int peer,
                      struct transport_address *out)
{
    *out = process_of(user, peer)->other->address;
    return 0;
}

static bool on_frame(struct transport_user *user, int peer, const void *header, const void *payload,
                     size_t length)
{
    struct process *process = process_of(user, peer);
    buffer_append(&process->delivered, header, TRANSPORT_HEADER_SIZE);
    buffer_append(&process->delivered, payload, length);
    process->frames++;
    return false;
}

static void on_transfer_done(struct transport_user *user, struct bulk_transfer *transfer)
{
    CONTAINER_OF(user, struct process, user)->transfers_done++;
}

static void on_failure(struct transport_user *user, int peer, const char *why)
{
    cause_set(&process_of(user, peer)->failure, 0, "%s", why);
}

static int size_of_job(struct proc_name name)
{
    return name.job == low_name.job ? 2 : 3;
}

static void create_process(struct process *process, struct proc_name name, struct process *other)
{
    *process = (struct process){ .procs = proc_table_create(name, size_of_job(name), hosts),
                                 .other = other,
                                 .other_peer = PROC_UNKNOWN };
    process->user = (struct transport_user){ .procs = process->procs,
                                             .address_of = address_of,
                                             .frame = on_frame,
                                             .transfer_done = on_transfer_done,
                                             .failed = on_failure };
    assert_int_equal(tcp_transport.create(&process->user, &process->transport, &process->address,
                                          &process->failure),
                     0);
}

static struct proc_name name_of(const struct process *process)
{
    return proc_name_of(process->procs, process->procs->self);
}

static void learn_of_other(struct process *process)
{
    struct proc_name name = name_of(process->other);
    process->other_peer =
        add_other_job(process->procs, name.job, size_of_job(name), hosts) + name.rank;
}

static void destroy_transport(struct process *process)
{
    if (process->transport)
        tcp_transport.destroy(process->transport);
    process->transport = NULL;
}

/* Neither has the other in its table yet. */
static int create_unacquainted(void **state)
{
    assert_int_equal(setting_export("btl_tcp_if_include", "lo", true), 0);
    assert_int_equal(setting_export("host_timeout", "20", true), 0);
    deadline = now_ns() + PATIENCE_SECONDS * NS_PER_SECOND;
    create_process(&low, low_name, &high);
    create_process(&high, high_name, &low);
    return 0;
}

static int create_both(void **state)
{
    create_unacquainted(state);
    learn_of_other(&low);
    learn_of_other(&high);
    return 0;
}

static int destroy_both(void **state)
{
    struct process *both[] = { &low, &high };
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        destroy_transport(both[i]);
        proc_table_destroy(both[i]->procs);
        buffer_free(&both[i]->delivered);
    }
    return 0;
}

/* Polls both transports once. If neither has work, it sleeps briefly on their descriptors. */
static void make_progress(void)
{
    assert_true(now_ns() < deadline);
    struct transport *both[] = { low.transport, high.transport };
    bool has_moved = false;
    for (size_t i = 0; i < COUNT_OF(both); i++)
        has_moved |= both[i] && tcp_transport.progress.poll(both[i]);
    if (has_moved)
        return;
    int timeout_ms = 10;
    struct pollfd armed[COUNT_OF(both)];
    for (size_t i = 0; i < COUNT_OF(both); i++)
        armed[i] = (struct pollfd){ both[i] ? tcp_transport.progress.arm(both[i], &timeout_ms) : -1,
                                    POLLIN, 0 };
    assert_true(poll(armed, COUNT_OF(armed), timeout_ms) >= 0);
}

#define PROGRESS_UNTIL(condition)                                                                  \
    while (!(condition))                                                                           \
    make_progress()

static void *connect_to_other(struct process *process)
{
    return tcp_transport.frames.connect(process->transport, process->other_peer);
}

static char *random_bytes(size_t length)
{
    static unsigned seed = 1;
    char *bytes = alloc_zeroed(length, 1);
    for (size_t i = 0; i < length; i++)
        bytes[i] = (char)rand_r(&seed);
    return bytes;
}

/* Sends frames of each length that the sender treats differently, and checks what is delivered. */
static void check_frames_from(struct process *sender)
{
    static const size_t lengths[] = { 0, 1, 1024, 1025, TRANSPORT_MAX_FRAME, 20000, 8 };
    struct process *receiver = sender->other;
    struct buffer sent = { 0 };
    void *link = connect_to_other(sender);
    buffer_clear(&receiver->delivered);
    receiver->frames = 0;
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        char *frame = random_bytes(TRANSPORT_HEADER_SIZE + lengths[i]);
        PROGRESS_UNTIL(
            !tcp_transport.frames.send(link, frame, frame + TRANSPORT_HEADER_SIZE, lengths[i]));
        buffer_append(&sent, frame, TRANSPORT_HEADER_SIZE + lengths[i]);
        free(frame);
    }
    PROGRESS_UNTIL(receiver->frames == COUNT_OF(lengths));
    assert_int_equal(buffer_length(&receiver->delivered), buffer_length(&sent));
    assert_memory_equal(buffer_bytes(&receiver->delivered), buffer_bytes(&sent),
                        buffer_length(&sent));
    assert_string_equal(sender->failure.text, "");
    buffer_free(&sent);
}

static void frames_pass_between_processes_that_number_peers_differently(void **state)
{
    assert_int_not_equal(low.other_peer, high.procs->self);
    assert_int_not_equal(high.other_peer, low.procs->self);
    check_frames_from(&high);
    check_frames_from(&low);
}

static void both_ends_may_connect_at_once(void **state)
{
    connect_to_other(&low);
    connect_to_other(&high);
    check_frames_from(&low);
    check_frames_from(&high);
}

static void bulk_data_goes_to_the_buffer_that_was_posted_for_it(void **state)
{
    /* The first is more than a socket's buffers hold, so its push is interrupted. */
    static const size_t lengths[] = { 16 << 20, 100 };
    struct bulk_transfer from[2], into[2];
    struct bulk_descriptor offer, accepted[2];
    check_frames_from(&low);
    void *sender = connect_to_other(&low), *receiver = connect_to_other(&high);
    for (int i = 1; i >= 0; i--) {
        from[i] = (struct bulk_transfer){ .data = random_bytes(lengths[i]), .length = lengths[i] };
        into[i] =
            (struct bulk_transfer){ .data = alloc_zeroed(lengths[i], 1), .length = lengths[i] };
        tcp_transport.bulk.offer(sender, &from[i], &offer);
        assert_int_equal(tcp_transport.bulk.accept(receiver, &offer, &into[i], &accepted[i]),
                         BULK_POSTED);
    }
    for (int i = 0; i < 2; i++)
        PROGRESS_UNTIL(!tcp_transport.bulk.push(sender, &accepted[i], &from[i]));
    check_frames_from(&low);
    assert_int_equal(low.transfers_done, 2);
    assert_int_equal(high.transfers_done, 2);
    for (int i = 0; i < 2; i++)
        assert_true(memcmp(into[i].data, from[i].data, lengths[i]) == 0);

    PROGRESS_UNTIL(!tcp_transport.bulk.push(sender, &accepted[1], &from[1]));
    PROGRESS_UNTIL(*high.failure.text);
    assert_string_equal(high.failure.text, "it sent data that was not asked for");
    for (int i = 0; i < 2; i++) {
        free(from[i].data);
        free(into[i].data);
    }
}

static void a_link_fails_when_its_peer_goes(void **state)
{
    check_frames_from(&low);
    destroy_transport(&high);
    PROGRESS_UNTIL(*low.failure.text);
    assert_string_equal(low.failure.text, "it closed the connection");
}

/* From here on, the test plays one of the two processes. */

struct played_process {
    struct process *real; /* the other one */
    struct tcp_address address, real_address;
    int socket; /* bound to the port in `address` */
};

struct hello {
    struct proc_name from;
    struct token token;
};

static struct played_process play(struct process *process)
{
    struct played_process played = { .real = process->other,
                                     .socket = socket(AF_INET, SOCK_STREAM, 0) };
    struct sockaddr_in bound = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    struct sockaddr *name = (struct sockaddr *)&bound;
    assert_int_equal(bind(played.socket, name, sizeof bound), 0);
    assert_int_equal(getsockname(played.socket, name, &(socklen_t){ sizeof bound }), 0);
    assert_true(tcp_address_decode(&process->address, &played.address) &&
                tcp_address_decode(&played.real->address, &played.real_address) &&
                netaddr_parse("127.0.0.1", &played.address.ips[0]));
    played.address.port = ntohs(bound.sin_port);
    played.address.count = 1;
    tcp_address_encode(&played.address, &process->address);
    destroy_transport(process);
    return played;
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) == 1;
}

/* Whether all that was written to a socket has reached the other end's kernel. */
static bool is_acknowledged(int fd)
{
    int unacknowledged;
    assert_int_equal(ioctl(fd, SIOCOUTQ, &unacknowledged), 0);
    return unacknowledged == 0;
}

static void expect_bytes(int fd, const void *expected, size_t length)
{
    char bytes[64];
    PROGRESS_UNTIL(is_readable(fd));
    assert_int_equal(read(fd, bytes, sizeof bytes), length);
    assert_memory_equal(bytes, expected, length);
}

static void expect_hangup(int fd)
{
    expect_bytes(fd, "", 0);
    close(fd);
}

static void expect_reply(const struct played_process *played, int fd)
{
    expect_bytes(fd, &played->real_address.reply_token, sizeof(struct token));
}

/* Checks that the real process's frames travel on this connection, and closes it. */
static void expect_to_be_the_link(const struct played_process *played, int fd)
{
    const struct {
        uint32_t length;
        char header_and_payload[TRANSPORT_HEADER_SIZE + 4];
    } record = { 4, "a frame's headerabc" };
    const char *header = record.header_and_payload;
    void *link = connect_to_other(played->real);
    PROGRESS_UNTIL(!tcp_transport.frames.send(link, header, header + TRANSPORT_HEADER_SIZE, 4));
    expect_bytes(fd, &record, sizeof record);
    close(fd);
    close(played->socket);
}

/* Has the real process connect, and returns the connection once its hello has arrived. */
static int receive_hello(const struct played_process *played)
{
    assert_int_equal(listen(played->socket, 1), 0);
    connect_to_other(played->real);
    PROGRESS_UNTIL(is_readable(played->socket));
    /* The unit tests are linked with mpirun's accept shim, so plain accept would not do. */
    int fd = accept4(played->socket, NULL, NULL, 0);
    assert_true(fd >= 0);
    struct hello expected = { name_of(played->real), played->address.hello_token };
    expect_bytes(fd, &expected, sizeof expected);
    return fd;
}

/* Connects to the real process, and returns the connection once that has handled the hello. */
static int send_hello_with(const struct played_process *played, const struct token *token)
{
    int fd = netaddr_connect(&played->address.ips[0], played->real_address.port);
    assert_int_equal(poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, PATIENCE_SECONDS * 1000), 1);
    struct hello hello = { name_of(played->real->other), *token };
    assert_int_equal(write(fd, &hello, sizeof hello), sizeof hello);
    PROGRESS_UNTIL(is_acknowledged(fd));
    PROGRESS_UNTIL(!tcp_transport.progress.poll(played->real->transport));
    return fd;
}

static int send_hello(const struct played_process *played)
{
    return send_hello_with(played, &played->real_address.hello_token);
}

static void send_reply(const struct played_process *played, int fd)
{
    assert_int_equal(write(fd, &played->address.reply_token, sizeof(struct token)),
                     sizeof(struct token));
}

static void when_hellos_cross_the_lower_name_keeps_its_connection(void **state)
{
    struct played_process played = play(&high);
    int from_low = receive_hello(&played), from_high = send_hello(&played);
    assert_false(is_readable(from_high));
    send_reply(&played, from_low);
    expect_hangup(from_high);
    expect_to_be_the_link(&played, from_low);
}

static void when_hellos_cross_the_higher_name_gives_way(void **state)
{
    struct played_process played = play(&low);
    int from_high = receive_hello(&played), from_low = send_hello(&played);
    expect_reply(&played, from_low);
    expect_hangup(from_high);
    expect_to_be_the_link(&played, from_low);
}

static void a_deferred_connection_is_used_if_the_other_fails(void **state)
{
    struct played_process played = play(&high);
    int from_low = receive_hello(&played), earlier = send_hello(&played);
    int from_high = send_hello(&played);
    expect_hangup(earlier);
    close(from_low);
    expect_reply(&played, from_high);
    expect_to_be_the_link(&played, from_high);
}

static void a_deferred_connection_is_not_used_once_it_is_closed(void **state)
{
    struct played_process played = play(&high);
    int from_low = receive_hello(&played), from_high = send_hello(&played);
    assert_int_equal(shutdown(from_high, SHUT_WR), 0);
    PROGRESS_UNTIL(is_acknowledged(from_high));
    close(from_low);
    expect_hangup(from_high);
    from_low = receive_hello(&played);
    send_reply(&played, from_low);
    expect_to_be_the_link(&played, from_low);
}

static void a_hello_needs_the_token_and_a_known_name_and_works_once(void **state)
{
    struct played_process played = play(&high);
    expect_hangup(send_hello(&played));
    learn_of_other(&low);
    expect_hangup(send_hello_with(&played, &played.real_address.reply_token));
    int fd = send_hello(&played);
    expect_reply(&played, fd);
    expect_hangup(send_hello(&played));
    expect_to_be_the_link(&played, fd);
}

static void a_port_that_refuses_is_reported(void **state)
{
    struct played_process played = play(&high); /* its socket does not listen */
    connect_to_other(&low);
    PROGRESS_UNTIL(*low.failure.text);
    assert_contains(low.failure.text, " at 127.0.0.1 (Connection refused); ");
    close(played.socket);
}

/* Addresses and retries */

static struct netaddr_interface interface(const char *text, int v4_prefix)
{
    struct netaddr_interface result = { .prefix_bits = 96 + v4_prefix };
    assert_true(netaddr_parse(text, &result.address));
    return result;
}

static void check_order(struct tcp_address address, bool same_host, const char *expected)
{
    const struct netaddr_interface own[] = { interface("127.0.0.1", 8), interface("172.17.0.1", 16),
                                             interface("10.1.0.5", 24) };
    tcp_address_sort(&address, same_host, own, COUNT_OF(own));
    struct buffer order = { 0 };
    for (int i = 0; i < address.count; i++) {
        char text[INET6_ADDRSTRLEN];
        netaddr_format(&address.ips[i], text);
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

static void refusals_end_the_retries_sooner_than_silence(void **state)
{
    struct connect_race race = { .count = 2, .attempts = { { .refusals = 2 }, { .refusals = 1 } } };
    struct retry retry = { .silent_seconds = 22 };
    assert_int_equal(setting_export("host_timeout", "20", true), 0);
    assert_false(retry_is_hopeless(&retry, &race));
    retry.silent_seconds++;
    assert_true(retry_is_hopeless(&retry, &race));
    assert_int_equal(setting_export("host_timeout", "0", true), 0);
    assert_false(retry_is_hopeless(&retry, &race));
    race.attempts[1].refusals++;
    assert_true(retry_is_hopeless(&retry, &race));
}

static void a_long_list_of_failures_keeps_its_remedy(void **state)
{
    struct connect_race race = { .port = 65535 };
    struct in6_addr longest;
    memset(&longest, 0xfd, sizeof longest);
    while (race.count < TCP_ADDRESS_MAX_IPS)
        connect_race_add(&race, &longest);
    struct cause cause;
    retry_explain(&race, &cause);
    assert_in_range(strlen(cause.text), 1, 399);
    assert_contains(cause.text, "fdfd (Connection timed out) and 21 more; let ");
}

#define WITH_BOTH(test) cmocka_unit_test_setup_teardown(test, create_both, destroy_both)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_BOTH(frames_pass_between_processes_that_number_peers_differently),
        WITH_BOTH(both_ends_may_connect_at_once),
        WITH_BOTH(bulk_data_goes_to_the_buffer_that_was_posted_for_it),
        WITH_BOTH(a_link_fails_when_its_peer_goes),
        WITH_BOTH(when_hellos_cross_the_lower_name_keeps_its_connection),
        WITH_BOTH(when_hellos_cross_the_higher_name_gives_way),
        WITH_BOTH(a_deferred_connection_is_used_if_the_other_fails),
        WITH_BOTH(a_deferred_connection_is_not_used_once_it_is_closed),
        cmocka_unit_test_setup_teardown(a_hello_needs_the_token_and_a_known_name_and_works_once,
                                        create_unacquainted, destroy_both),
        WITH_BOTH(a_port_that_refuses_is_reported),
        cmocka_unit_test(the_likeliest_address_is_tried_first),
        cmocka_unit_test(refusals_end_the_retries_sooner_than_silence),
        cmocka_unit_test(a_long_list_of_failures_keeps_its_remedy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
