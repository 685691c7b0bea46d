/* Random sends, receives, probes and cancels against a model of the matching rules.
 * Rank 0 receives. It tells the others what to send and waits to hear that they have, so it knows
 * the order of arrival. That relies on messages between two ranks keeping their order across
 * communicators, as they do in MPICH too. */
#include "harness.h"

enum { STEPS = 3000, TAGS = 3, LONG = 20000, COMMS = 2 };

struct envelope {
    int comm, source, tag;
};

struct order {
    enum { SEND, SEND_SYNCHRONOUSLY, CANCEL, STOP } what;
    int id, length, comm, tag;
};

static struct message {
    struct envelope envelope;
    int length;
    bool is_waiting, is_synchronous;
    MPI_Message claim;
} messages[STEPS];

static struct receive {
    struct envelope wanted;
    bool is_waiting;
    int *data;
    MPI_Request request;
} receives[STEPS];

static MPI_Comm comms[COMMS];
static int message_count, receive_count;
static uint64_t state;

static void obey(void)
{
    static MPI_Request requests[STEPS];
    static int *buffers[STEPS], sent[STEPS];
    int count = 0;
    for (;;) {
        struct order order;
        int cancelled = false;
        MPI_Recv(&order, sizeof order, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        if (order.what == STOP)
            break;
        if (order.what == CANCEL) {
            MPI_Status status;
            MPI_Cancel(&requests[order.id]);
            MPI_Wait(&requests[order.id], &status);
            MPI_Test_cancelled(&status, &cancelled);
        } else {
            int *data = buffers[sent[count++] = order.id] = allocate(order.length, sizeof(int));
            data[0] = data[order.length - 1] = order.id;
            (order.what == SEND ? MPI_Isend : MPI_Issend)(data, order.length, MPI_INT, 0, order.tag,
                                                          comms[order.comm], &requests[order.id]);
        }
        MPI_Send(&cancelled, 1, MPI_INT, 0, 0, WORLD);
    }
    for (int i = 0; i < count; i++) {
        MPI_Wait(&requests[sent[i]], MPI_STATUS_IGNORE);
        free(buffers[sent[i]]);
    }
}

static int command(int sender, struct order order)
{
    int answer;
    MPI_Sendrecv(&order, sizeof order, MPI_BYTE, sender, 0, &answer, 1, MPI_INT, sender, 0, WORLD,
                 MPI_STATUS_IGNORE);
    return answer;
}

static bool fits(struct envelope wanted, struct envelope got)
{
    return wanted.comm == got.comm &&
           (wanted.source == MPI_ANY_SOURCE || wanted.source == got.source) &&
           (wanted.tag == MPI_ANY_TAG || wanted.tag == got.tag);
}

static int oldest_message(struct envelope wanted)
{
    for (int id = 0; id < message_count; id++)
        if (messages[id].is_waiting && fits(wanted, messages[id].envelope))
            return id;
    return -1;
}

/* A wildcard may choose any sender, but must then take that sender's oldest. */
static int message_found(struct envelope wanted, const MPI_Status *status)
{
    CHECK(wanted.source == MPI_ANY_SOURCE || wanted.source == status->MPI_SOURCE);
    wanted.source = status->MPI_SOURCE;
    int id = oldest_message(wanted), count;
    MPI_Get_count(status, MPI_INT, &count);
    CHECK(id >= 0 && status->MPI_TAG == messages[id].envelope.tag && count == messages[id].length);
    return id;
}

static void end_receive(struct receive *receive)
{
    MPI_Status status;
    MPI_Wait(&receive->request, &status);
    int id = message_found(receive->wanted, &status);
    CHECK(receive->data[0] == id && receive->data[messages[id].length - 1] == id);
    messages[id].is_waiting = receive->is_waiting = false;
    free(receive->data);
}

static struct envelope random_envelope(bool has_wildcards)
{
    struct envelope e;
    e.comm = random_below(&state, COMMS);
    e.source = has_wildcards && !random_below(&state, 3) ? MPI_ANY_SOURCE
                                                         : 1 + random_below(&state, size - 1);
    e.tag = has_wildcards && !random_below(&state, 3) ? MPI_ANY_TAG
                                                      : random_below(&state, TAGS) * 16000;
    return e;
}

static void send_one(void)
{
    int id = message_count++;
    struct message *m = &messages[id];
    *m = (struct message){ random_envelope(false), .is_waiting = true, .claim = MPI_MESSAGE_NULL };
    m->length = random_below(&state, 8) ? 1 + id % 50 : LONG;
    m->is_synchronous = !random_below(&state, 3);
    command(m->envelope.source, (struct order){ m->is_synchronous ? SEND_SYNCHRONOUSLY : SEND, id,
                                                m->length, m->envelope.comm, m->envelope.tag });
    for (int i = 0; i < receive_count && m->is_waiting; i++)
        if (receives[i].is_waiting && fits(receives[i].wanted, m->envelope))
            end_receive(&receives[i]);
}

static void receive_one(struct envelope wanted)
{
    struct receive *r = &receives[receive_count++];
    *r = (struct receive){ wanted, true, allocate(LONG, sizeof(int)), MPI_REQUEST_NULL };
    MPI_Irecv(r->data, LONG, MPI_INT, wanted.source, wanted.tag, comms[wanted.comm], &r->request);
    if (oldest_message(wanted) >= 0)
        end_receive(r);
}

static void probe_one(bool claims)
{
    struct envelope wanted = random_envelope(true);
    MPI_Status status;
    MPI_Message claim = MPI_MESSAGE_NULL;
    int found;
    if (claims)
        MPI_Improbe(wanted.source, wanted.tag, comms[wanted.comm], &found, &claim, &status);
    else
        MPI_Iprobe(wanted.source, wanted.tag, comms[wanted.comm], &found, &status);
    CHECK(found == (oldest_message(wanted) >= 0));
    if (found) {
        struct message *m = &messages[message_found(wanted, &status)];
        m->is_waiting = !claims;
        m->claim = claim;
    }
}

static void receive_claim(int id)
{
    static int data[LONG];
    if (messages[id].claim == MPI_MESSAGE_NULL)
        return;
    MPI_Mrecv(data, LONG, MPI_INT, &messages[id].claim, MPI_STATUS_IGNORE);
    CHECK(data[0] == id && data[messages[id].length - 1] == id);
    CHECK(messages[id].claim == MPI_MESSAGE_NULL);
}

static void cancel_receive(struct receive *receive)
{
    if (!receive->is_waiting)
        return;
    MPI_Status status;
    int cancelled;
    MPI_Cancel(&receive->request);
    MPI_Wait(&receive->request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    receive->is_waiting = false;
    free(receive->data);
}

static void cancel_send(int id)
{
    struct message *m = &messages[id];
    if (!m->is_synchronous || !is_muster())
        return;
    receive_claim(id);
    CHECK(command(m->envelope.source, (struct order){ CANCEL, .id = id }) == m->is_waiting);
    m->is_waiting = m->is_synchronous = false;
}

static int recent(int count)
{
    return count - 1 - random_below(&state, count < 20 ? count : 20);
}

static void direct(void)
{
    message_count = receive_count = 0;
    for (int step = 0; step < STEPS; step++) {
        int choice = random_below(&state, 20),
            sends = step / 200 % 2 ? 11 : 4; /* fill, then drain */
        if (choice < sends)
            send_one();
        else if (choice < 14)
            receive_one(random_envelope(true));
        else if (choice < 17)
            probe_one(choice == 14);
        else if (choice == 17 && receive_count)
            cancel_receive(&receives[recent(receive_count)]);
        else if (choice == 18 && message_count)
            cancel_send(recent(message_count));
        else if (message_count)
            receive_claim(recent(message_count));
    }
    for (int i = 0; i < receive_count; i++)
        cancel_receive(&receives[i]);
    for (int id = 0; id < message_count; id++) {
        receive_count = 0;
        receive_claim(id);
        if (messages[id].is_waiting)
            receive_one(messages[id].envelope);
    }
    for (int sender = 1; sender < size; sender++)
        MPI_Send(&(struct order){ .what = STOP }, sizeof(struct order), MPI_BYTE, sender, 0, WORLD);
}

static void random_orderings(void)
{
    CHECK(size > 1);
    state = (uint64_t)number_from("SEED");
    for (int turn = 0; turn < number_from("EFFORT"); turn++) {
        for (int i = 0; i < COMMS; i++)
            MPI_Comm_dup(WORLD, &comms[i]);
        (rank == 0 ? direct : obey)();
        for (int i = 0; i < COMMS; i++)
            MPI_Comm_free(&comms[i]);
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = { CASE(random_orderings) };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
