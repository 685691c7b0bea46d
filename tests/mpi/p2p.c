/* Point-to-point messages: lengths, matching order, probes, tests and waits. */
#include "waiting.h"

/* Lengths on both sides of each threshold in the transports, such as the eager limits. */
static const int lengths[] = { 0,     1,     8,     39,    40,      41,      64,
                               1024,  1025,  8192,  16384, 16385,   32768,   32769,
                               65535, 65536, 65537, 99999, 1 << 18, 1 << 20, (3 << 20) + 1 };

static void check_status(const MPI_Status *status, int source, int tag, int bytes)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK(status->MPI_SOURCE == source && status->MPI_TAG == tag && count == bytes);
}

/* This case runs first, so both ends of every pair connect at the same moment. */
static void everyone_to_everyone(void)
{
    int *in = allocate(size, sizeof(int));
    MPI_Request *requests = allocate(2 * (size_t)size, sizeof(MPI_Request));
    for (int peer = 0; peer < size; peer++) {
        MPI_Isend(&rank, 1, MPI_INT, peer, 0, WORLD, &requests[peer]);
        MPI_Irecv(&in[peer], 1, MPI_INT, peer, 0, WORLD, &requests[size + peer]);
    }
    MPI_Waitall(2 * size, requests, MPI_STATUSES_IGNORE);
    for (int peer = 0; peer < size; peer++)
        CHECK(in[peer] == peer && requests[peer] == MPI_REQUEST_NULL);
    free(in);
    free(requests);
}

static void every_length_expected(void)
{
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        unsigned char *out = patterned(lengths[i], rank + i), *in = allocate(lengths[i] + 8, 1);
        MPI_Status status;
        MPI_Sendrecv(out, lengths[i], MPI_BYTE, next, i, in, lengths[i] + 8, MPI_BYTE, previous, i,
                     WORLD, &status);
        check_status(&status, previous, i, lengths[i]);
        CHECK(has_pattern(in, lengths[i], previous + i) && in[lengths[i]] == 0);
        free(out);
        free(in);
    }
}

static void every_length_probed_first(void)
{
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        unsigned char *out = patterned(lengths[i], rank + i), *in = allocate(lengths[i], 1);
        MPI_Request request;
        MPI_Status status;
        MPI_Isend(out, lengths[i], MPI_BYTE, next, i, WORLD, &request);
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        check_status(&status, previous, i, lengths[i]);
        MPI_Recv(in, lengths[i], MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        check_status(&status, previous, i, lengths[i]);
        CHECK(has_pattern(in, lengths[i], previous + i));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        free(out);
        free(in);
    }
}

static void the_older_receive_wins(void)
{
    enum { RECEIVES = 6 };
    int sources[RECEIVES] = {
        MPI_ANY_SOURCE, previous, previous, MPI_ANY_SOURCE, previous, previous
    };
    int tags[RECEIVES] = { 2, 1, MPI_ANY_TAG, MPI_ANY_TAG, 1, 2 };
    int sent_tags[RECEIVES] = { 1, 1, 2, 1, 2, 1 }, expected[RECEIVES] = { 2, 0, 1, 3, 5, 4 };
    int got[RECEIVES];
    MPI_Request requests[RECEIVES];
    for (int i = 0; i < RECEIVES; i++)
        MPI_Irecv(&got[i], 1, MPI_INT, sources[i], tags[i], WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (int i = 0; i < RECEIVES; i++)
        MPI_Send(&i, 1, MPI_INT, next, sent_tags[i], WORLD);
    MPI_Waitall(RECEIVES, requests, MPI_STATUSES_IGNORE);
    CHECK(memcmp(got, expected, sizeof got) == 0);
}

enum { MESSAGES = 60, TAGS = 3 };

static int planned_tag(int source, int index)
{
    uint64_t state = (uint64_t)source * MESSAGES + (uint64_t)index;
    random_below(&state, 2);
    return random_below(&state, TAGS);
}

static int planned_length(int source, int index)
{
    return lengths[(source * 5 + index * 11) % (COUNT_OF(lengths) - 2)];
}

/* The model: a receive gets the earliest message of its source that fits its tag. */
static int earliest(const char *taken, int source, int tag)
{
    for (int i = 0; i < MESSAGES; i++)
        if (!taken[source * MESSAGES + i] && (tag == MPI_ANY_TAG || tag == planned_tag(source, i)))
            return i;
    return -1;
}

static void receive_in_random_order(void)
{
    uint64_t state = 1;
    char *taken = allocate(size, MESSAGES);
    unsigned char *in = allocate(1 << 18, 1);
    for (int left = size * MESSAGES; left > 0;) {
        int source = random_below(&state, size);
        int tag = random_below(&state, 2) ? MPI_ANY_TAG : random_below(&state, TAGS);
        if (earliest(taken, source, tag) < 0)
            continue;
        MPI_Status status;
        MPI_Recv(in, 1 << 18, MPI_BYTE, random_below(&state, 2) ? MPI_ANY_SOURCE : source, tag,
                 WORLD, &status);
        source = status.MPI_SOURCE;
        int index = earliest(taken, source, tag);
        CHECK(index >= 0);
        check_status(&status, source, planned_tag(source, index), planned_length(source, index));
        CHECK(has_pattern(in, planned_length(source, index), source + index));
        taken[source * MESSAGES + index] = 1;
        left--;
    }
    free(taken);
    free(in);
}

static void random_receives_follow_the_model(void)
{
    MPI_Request requests[MESSAGES];
    unsigned char *out[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        out[i] = patterned(planned_length(rank, i), rank + i);
        MPI_Isend(out[i], planned_length(rank, i), MPI_BYTE, 0, planned_tag(rank, i), WORLD,
                  &requests[i]);
    }
    if (rank == 0)
        receive_in_random_order();
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++)
        free(out[i]);
}

/* The senders fill rank 0's ring or socket and fall asleep, so it has to wake them. */
static void blocked_senders_are_woken(void)
{
    enum { FLOOD = 3000, WORDS = 300 };
    int message[WORDS] = { 0 };
    await_blocked_ranks(0);
    for (int i = 0; rank != 0 && i < FLOOD; i++) {
        message[0] = i;
        MPI_Send(message, 1 + i % WORDS, MPI_INT, 0, 0, WORLD);
    }
    if (rank != 0)
        return;
    int *counts = allocate(size, sizeof(int));
    for (int i = 0; i < FLOOD * (size - 1); i++) {
        MPI_Status status;
        MPI_Recv(message, WORDS, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        CHECK(message[0] == counts[status.MPI_SOURCE]++);
    }
    free(counts);
}

/* If a probe searched the unexpected queue afresh for each message, this would outlast the time
 * limit. */
static void a_probe_behind_many_messages(void)
{
    enum { MANY = 300000 };
    if (size != 2)
        return;
    MPI_Request *requests = allocate(MANY + 1, sizeof(MPI_Request));
    for (int i = 0; rank == 1 && i <= MANY; i++)
        MPI_Isend(NULL, 0, MPI_INT, 0, i == MANY, WORLD, &requests[i]);
    if (rank == 1)
        MPI_Waitall(MANY + 1, requests, MPI_STATUSES_IGNORE);
    MPI_Status status;
    if (rank == 0)
        MPI_Probe(1, 1, WORLD, &status);
    for (int i = 0; rank == 0 && i <= MANY; i++) {
        MPI_Recv(NULL, 0, MPI_INT, 1, MPI_ANY_TAG, WORLD, &status);
        check_status(&status, 1, i == MANY, 0);
    }
    free(requests);
}

/* The first delays make a message arrive at about the time when its receiver stops spinning. The
 * last message is sent only when every receiver is asleep. */
static void a_sleeping_receiver_wakes(void)
{
    enum { LAST = 4 };
    for (int delay = 0; delay <= LAST && size > 1; delay++) {
        int value = delay;
        if (delay == LAST)
            await_blocked_ranks(0);
        if (rank == 0) {
            pause_ms(delay);
            MPI_Send(&value, 1, MPI_INT, next, 0, WORLD);
        }
        MPI_Recv(&value, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(value == delay + previous);
        value++;
        if (rank != 0)
            MPI_Send(&value, 1, MPI_INT, next, 0, WORLD);
    }
}

static void synchronous_sends_wait_for_their_receive(void)
{
    int in = -1, done;
    MPI_Request request;
    MPI_Issend(&rank, 1, MPI_INT, next, 0, WORLD, &request);
    MPI_Barrier(WORLD);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Recv(&in, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(in == previous);

    MPI_Irecv(NULL, 0, MPI_INT, previous, 1, WORLD, &request);
    MPI_Ssend(NULL, 0, MPI_INT, next, 1, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void testing_makes_progress(void)
{
    enum { LENGTH = 1 << 20 };
    unsigned char *out = patterned(LENGTH, rank), *in = allocate(LENGTH, 1);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Isend(out, LENGTH, MPI_BYTE, next, 4, WORLD, &requests[0]);
    for (int found = 0; !found;)
        MPI_Iprobe(previous, 4, WORLD, &found, MPI_STATUS_IGNORE);
    MPI_Irecv(in, LENGTH, MPI_BYTE, previous, 4, WORLD, &requests[1]);
    for (int done = 0; !done;)
        MPI_Testall(2, requests, &done, statuses);
    check_status(&statuses[1], previous, 4, LENGTH);
    CHECK(has_pattern(in, LENGTH, previous));
    free(out);
    free(in);
}

static void any_of_several(void)
{
    int in[2], index, flag;
    MPI_Request requests[3] = { MPI_REQUEST_NULL };
    MPI_Status status;
    MPI_Irecv(&in[0], 1, MPI_INT, previous, 1, WORLD, &requests[1]);
    MPI_Irecv(&in[1], 1, MPI_INT, previous, 2, WORLD, &requests[2]);
    MPI_Testany(3, requests, &index, &flag, &status);
    CHECK(!flag && index == MPI_UNDEFINED);
    for (int tag = 2; tag > 0; tag--) {
        MPI_Barrier(WORLD);
        MPI_Send(&rank, 1, MPI_INT, next, tag, WORLD);
        MPI_Waitany(3, requests, &index, &status);
        CHECK(index == tag && requests[index] == MPI_REQUEST_NULL && in[tag - 1] == previous);
        check_status(&status, previous, tag, sizeof(int));
    }
    MPI_Waitany(3, requests, &index, &status);
    CHECK(index == MPI_UNDEFINED);
    check_status(&status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
}

static void the_null_process(void)
{
    int value = 5;
    MPI_Status status;
    MPI_Request request;
    MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Wait(&request, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Probe(MPI_PROC_NULL, 3, WORLD, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK(value == 5);
}

static void a_freed_send_still_arrives(void)
{
    enum { LENGTH = 200000 };
    unsigned char *out = patterned(LENGTH, rank), *in = allocate(LENGTH, 1);
    MPI_Request request;
    MPI_Isend_c(out, LENGTH, MPI_BYTE, next, 0, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Recv_c(in, LENGTH, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(request == MPI_REQUEST_NULL && has_pattern(in, LENGTH, previous));
    MPI_Barrier(WORLD);
    free(out);
    free(in);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(everyone_to_everyone),
        CASE(every_length_expected),
        CASE(every_length_probed_first),
        CASE(the_older_receive_wins),
        CASE(random_receives_follow_the_model),
        CASE(blocked_senders_are_woken),
        CASE(a_probe_behind_many_messages),
        CASE(a_sleeping_receiver_wakes),
        CASE(synchronous_sends_wait_for_their_receive),
        CASE(testing_makes_progress),
        CASE(any_of_several),
        CASE(the_null_process),
        CASE(a_freed_send_still_arrives),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
