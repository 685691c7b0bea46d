/* tcp.c - rank 1 writes to rank 0's TCP transport, and so to its protocol and matching, while rank
 * 0 sends and receives. Each part of an input is a byte that chooses a step, and its bytes. */
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/alloc.h"
#include "mpi/engine/gpu_stats.h"
#include "mpi/engine/peer.h"
#include "mpi/engine/protocol.h"
#include "mpi/engine/unexpected.h"
#include "tests/fuzz/fuzz.h"
#include "transport/tcp/address.h"
#include "transport/tcp/connector.h"

/* WRITE_FRAME puts a true length before the header and payload, however they are mutated. */
enum step {
    WRITE_BYTES,
    WRITE_FRAME,
    RECEIVE,
    SEND,
    CANCEL,
    HANG_UP,
    ADDRESS_ARRIVES,
    CARD_ARRIVES,
    STEPS
};
enum { PEER = 1, MAX_REQUESTS = 16, MAX_COUNT = 1 << 17 };

static struct datatype bytes = { .size = 1, .extent = 1, .dense = true };
static struct datatype spaced_bytes = { .size = 1,
                                        .extent = 2,
                                        .repeats = 1,
                                        .block_count = 1,
                                        .blocks = &(struct datatype_block){ .bytes = 1,
                                                                            .type = &bytes } };

static struct {
    struct engine *engine;
    struct transport *transport;
    connector_callback *connected;
    void *connected_context;
    int connector_eventfd; /* it never becomes readable */
    int peer_fd;           /* rank 1's end of the connection */
    uint32_t context;
    struct p2p_request *requests[MAX_REQUESTS]; /* NULL once done */
    int started;
    bool has_ended; /* as a rank does on a malformed frame */
} rank;

/* Stand-ins for the connector, so that an input starts after the handshake */

int connector_create(struct transport_user *user, connector_callback *connected, void *context,
                     struct connector **out, struct transport_address *address, struct cause *cause)
{
    rank.connected = connected;
    rank.connected_context = context;
    rank.connector_eventfd = eventfd(0, 0);
    *out = NULL;
    return rank.connector_eventfd < 0 ? -errno : 0;
}

int connector_fd(const struct connector *connector)
{
    return rank.connector_eventfd;
}

void connector_connect(struct connector *connector, int peer)
{
}

void connector_forget(struct connector *connector, int peer)
{
}

bool connector_explain(const struct connector *connector, int peer, struct cause *cause)
{
    return false;
}

void connector_progress(struct connector *connector)
{
}

void connector_destroy(struct connector *connector)
{
    close(rank.connector_eventfd);
}

/* Makes each write leave at once, and close leave no port in TIME_WAIT. Returns the socket. */
static int tune_socket(long fd)
{
    struct linger reset = { .l_onoff = true };
    if (setsockopt((int)fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        setsockopt((int)fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) < 0)
        abort();
    return (int)fd;
}

static void connect_peer(void)
{
    static int listener;
    static struct sockaddr_in address = { .sin_family = AF_INET };
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t length = sizeof address;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (!address.sin_port &&
        ((listener = socket(AF_INET, SOCK_STREAM, 0)) < 0 || bind(listener, name, length) < 0 ||
         listen(listener, 1) < 0 || getsockname(listener, name, &length) < 0))
        abort();
    /* libFuzzer's alarm would interrupt a blocking connect. */
    rank.peer_fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (connect(tune_socket(rank.peer_fd), name, length) < 0 && errno != EINPROGRESS)
        abort();
    int fd = tune_socket(TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, SOCK_NONBLOCK)));
    rank.connected(rank.connected_context, PEER, fd);
}

/* Stand-ins for the rest of the library */

static bool on_frame(struct transport_user *user, int peer, const void *header, const void *payload,
                     size_t length)
{
    char *copy = fuzz_copy(payload, length);
    jmp_buf malformed;
    fuzz_on_fatal = &malformed;
    if (setjmp(malformed))
        rank.has_ended = true;
    if (!rank.has_ended)
        protocol_on_frame(user, peer, header, copy, length);
    fuzz_on_fatal = NULL;
    free(copy);
    return false;
}

static void on_failure(struct transport_user *user, int peer, const char *why)
{
    assert(peer == PEER);
}

static void open_engine(void)
{
    rank.engine = engine_create(proc_table_create((struct proc_name){ 0 }, 2, (int[]){ 0, 1 }));
    rank.engine->user.frame = on_frame;
    rank.engine->user.failed = on_failure;
    struct cause cause;
    if (transport_set_add(&rank.engine->transports, &tcp_transport,
                          &(struct transport_address){ 0 }, &cause) < 0)
        abort();
    rank.transport = rank.engine->transports.open[0];
    rank.context = match_open_context(&rank.engine->matcher);
}

struct datatype *datatype_byte = &bytes;
size_t gpu_stats_counts[GPU_PATH_COUNT];

bool datatype_span(const struct datatype *type, MPI_Count count, MPI_Aint *low, MPI_Aint *high)
{
    abort(); /* only for a GPU's memory */
}

/* The engine refers to these, but no step here reaches them. */
#define NEVER_CALLED(name)                                                                         \
    void never_##name(void) __asm__(#name);                                                        \
    void never_##name(void)                                                                        \
    {                                                                                              \
        abort();                                                                                   \
    }
NEVER_CALLED(error_describe)
NEVER_CALLED(object_destroy)
NEVER_CALLED(pmi_client_report_error)
NEVER_CALLED(lock_wake_sleepers)
NEVER_CALLED(progress_thread_shorten_nap)
NEVER_CALLED(progress_thread_watch_burst)
NEVER_CALLED(request_release_hold)
NEVER_CALLED(status_set_cancelled)

/* Only a prefetch has a parent, and that has one child. */
void request_complete(struct request *request)
{
    assert(!request->done);
    request->done = true;
    if (request->parent)
        list_append(&request->engine->ready[false], &request->parent->in_ready);
}

void *request_create(struct engine *engine, size_t size, const struct request_kind *kind,
                     void *owner)
{
    return alloc_zeroed(1, size);
}

/* Steps */

/* A request is freed as soon as it is done, so that ASan sees any later use. */
static void free_requests(bool only_done)
{
    for (int i = 0; i < rank.started; i++) {
        if (!rank.requests[i] || (only_done && !rank.requests[i]->request.done))
            continue;
        free(rank.requests[i]->data.base);
        free(rank.requests[i]);
        rank.requests[i] = NULL;
    }
}

static void start_request(struct wire_reader part, bool is_receive)
{
    struct datatype *type = fuzz_take_choice(&part, 2) ? &spaced_bytes : &bytes;
    int count = wire_get_below(&part, type->dense ? MAX_COUNT : 256);
    struct data data = data_of(alloc_zeroed((size_t)count, (size_t)type->extent), count, type);
    struct envelope envelope = { rank.context, PEER, fuzz_take_choice(&part, 256) };
    int mode = fuzz_take_choice(&part, 4);
    struct p2p_request *req = rank.requests[rank.started++] = alloc_zeroed(1, sizeof *req);
    if (is_receive) {
        envelope.source = mode & 1 ? MPI_ANY_SOURCE : envelope.source;
        envelope.tag = mode & 2 ? MPI_ANY_TAG : envelope.tag;
        protocol_receive(rank.engine, req, data, envelope);
    } else {
        protocol_send(
            req, &(struct send_args){ rank.engine, data, envelope, PEER, .synchronous = mode });
    }
}

static void check_address(struct wire_reader part)
{
    static const struct netaddr_interface own = { .address.s6_addr = { 0xfd }, .prefix_bits = 8 };
    bool same_host = fuzz_take_choice(&part, 2);
    struct transport_address published = { .length = min_size(part.left, sizeof published.bytes) };
    memcpy(published.bytes, part.next, published.length);
    struct tcp_address address;
    if (!tcp_address_decode(&published, &address))
        return;
    int count = address.count;
    tcp_address_sort(&address, same_host, &own, 1);
    assert(address.count <= count && (address.count || !count));
}

/* The card of a process of another job, from the handshake at a port. */
static void check_card(struct wire_reader part)
{
    struct proc_table *procs = rank.engine->procs;
    struct foreign_card card = { 0 };
    memcpy(&card, part.next, min_size(part.left, sizeof card));
    if (!procs->host_keys)
        procs->host_keys = alloc_zeroed((size_t)procs->count, sizeof *procs->host_keys);
    rank.engine->card.tcp.length = rank.engine->card.shm.length = 1;
    int peer = foreign_meet(rank.engine, &card, &(struct cause){ 0 });
    assert(peer < 0 || peer == proc_table_find(procs, card.name));
    struct transport_address address;
    if (proc_is_foreign(procs, peer))
        assert(foreign_address(rank.engine, "tcp", peer, &address) == 0 ||
               foreign_address(rank.engine, "shm", peer, &address) == 0);
}

static void write_as_peer(const void *data, size_t length)
{
    (void)send(rank.peer_fd, data, length, MSG_NOSIGNAL); /* either may have left */
}

static void take_step(struct wire_reader part)
{
    enum step step = fuzz_take_choice(&part, STEPS);
    if (step == WRITE_FRAME)
        write_as_peer(&(uint32_t){ (uint32_t)part.left - TRANSPORT_HEADER_SIZE }, sizeof(uint32_t));
    if (step == WRITE_FRAME || step == WRITE_BYTES) {
        write_as_peer(part.next, part.left);
    } else if ((step == RECEIVE || step == SEND) && rank.started < MAX_REQUESTS) {
        start_request(part, step == RECEIVE);
    } else if (step == CANCEL) {
        struct p2p_request *req = rank.requests[fuzz_take_choice(&part, MAX_REQUESTS)];
        if (req)
            protocol_cancel(req);
    } else if (step == HANG_UP) {
        shutdown(rank.peer_fd, SHUT_WR);
    } else if (step == ADDRESS_ARRIVES) {
        check_address(part);
    } else if (step == CARD_ARRIVES) {
        check_card(part);
    }
}

/* Makes progress until nothing moves, and discards what rank 0 sends. */
static void settle(void)
{
    static char discarded[MAX_COUNT];
    for (bool moved = true; moved && !rank.has_ended;) {
        free_requests(true);
        /* After arming, what poll does no longer depends on the clock. */
        tcp_transport.progress.arm(rank.transport, &(int){ 0 });
        moved = tcp_transport.progress.poll(rank.transport);
        moved |= unexpected_start_prefetches(rank.engine);
        LIST_EACH (node, &rank.engine->ready[false]) {
            struct request *prefetch = CONTAINER_OF(node, struct request, in_ready);
            list_remove(&rank.engine->ready[false], node);
            prefetch->kind->advance(prefetch);
        }
        moved |= peer_flush_all(rank.engine);
        moved |= recv(rank.peer_fd, discarded, sizeof discarded, 0) > 0;
    }
}

static int drop_frame(void *link, const void *header, const void *payload, size_t length)
{
    return 0;
}

static int drop_transfer(void *link, const struct bulk_descriptor *accepted,
                         struct bulk_transfer *from)
{
    return 0;
}

/* The engine must be destroyed with nothing queued or posted, even if the connection is lost. */
static void close_protocol(void)
{
    struct transport_ops dropping = tcp_transport;
    dropping.frames.send = drop_frame;
    dropping.bulk.push = drop_transfer;
    peer_get_connected(rank.engine, PEER)->ops = &dropping;
    peer_flush_all(rank.engine);
    for (int i = 0; i < rank.started; i++)
        if (rank.requests[i] && rank.requests[i]->is_receive)
            protocol_cancel(rank.requests[i]);
    engine_destroy(rank.engine);
    free_requests(false);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    memset(&rank, 0, sizeof rank);
    fuzz_clear_environment();
    setenv("MUSTER_EAGER_BUDGET", "4096", true); /* so that credit runs out */
    open_engine();
    connect_peer();
    struct wire_reader input = { data, size, false }, part;
    while (!rank.has_ended && fuzz_take_part(&input, &part)) {
        take_step(part);
        settle();
    }
    close_protocol();
    close(rank.peer_fd);
    return 0;
}
