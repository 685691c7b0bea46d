/* Point-to-point calls with buffers on a GPU, in whichever kind of memory MEMORY names. */
#include "buffers.h"

static const int usual_lengths[] = { SHORT, MEDIUM };

/* Around the eager limits, and where chunks change in number or size. */
static void lengths_around_each_boundary(void)
{
    static const int boundaries[] = { 1, 16 << 10, 64 << 10, 256 << 10 };
    for (int i = 0; i < COUNT_OF(boundaries); i++)
        for (int length = boundaries[i] - 1; length <= boundaries[i] + 1; length++)
            pass_on(length);
    pass_on((512 << 10) + 1);
    pass_on(2 << 20);
    pass_on(LONG);
}

static void messages_that_come_first(void)
{
    for (int length = SHORT; length <= MEDIUM; length *= MEDIUM / SHORT) {
        struct buffer out = filled(length, rank), in = filled(length, BLANK);
        MPI_Request request;
        MPI_Message message;
        MPI_Isend(out.at, length, MPI_BYTE, next, 0, WORLD, &request);
        MPI_Mprobe(previous, 0, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(in.at, length, MPI_BYTE, &message, MPI_STATUS_IGNORE);
        CHECK(ends_with(in, previous));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(ends_with(out, rank));
    }
}

static void truncation(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int length = SHORT; length <= MEDIUM; length *= MEDIUM / SHORT) {
        for (int room = 0; room < length; room += length / 2 - 1) {
            struct buffer out = filled(length, rank), in = filled(room, BLANK);
            FAILS(MPI_Sendrecv(out.at, length, MPI_BYTE, next, 0, in.at, room, MPI_BYTE, previous,
                               0, WORLD, MPI_STATUS_IGNORE),
                  MPI_ERR_TRUNCATE);
            CHECK(ends_with(in, previous) && ends_with(out, rank));
        }
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void cancel(MPI_Request *request)
{
    MPI_Status status;
    int is_cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    CHECK(is_cancelled);
}

static void cancelling(void)
{
    struct buffer b = filled(MEDIUM, rank);
    MPI_Request request;
    MPI_Irecv(b.at, MEDIUM, MPI_BYTE, previous, 1, WORLD, &request);
    cancel(&request);
    MPI_Isend(b.at, MEDIUM, MPI_BYTE, next, 2, WORLD, &request);
    cancel(&request);
    CHECK(ends_with(b, rank));
    pass_on(MEDIUM);
}

static void freed_sends(void)
{
    for (int length = SHORT; length <= MEDIUM; length *= MEDIUM / SHORT) {
        struct buffer out = filled(length, rank), in = filled(length, BLANK);
        MPI_Request request;
        MPI_Isend(out.at, length, MPI_BYTE, next, 0, WORLD, &request);
        MPI_Request_free(&request);
        MPI_Recv(in.at, length, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(ends_with(in, previous));
        MPI_Barrier(WORLD);
        CHECK(ends_with(out, rank));
    }
}

static void run_thrice(MPI_Request requests[2], struct buffer out, struct buffer in, int partitions)
{
    for (int round = 0; round < 3; round++) {
        refill(out, partitions ? BLANK : rank + round);
        MPI_Startall(2, requests);
        if (partitions)
            refill(out, rank + round);
        for (int i = partitions - 1; i >= 0; i--)
            MPI_Pready(i, requests[0]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(holds(in, previous + round));
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void persistent_and_partitioned(void)
{
    for (int length = SHORT; length <= MEDIUM; length *= MEDIUM / SHORT) {
        struct buffer out = filled(length, BLANK), in = filled(length, BLANK);
        MPI_Request requests[2];
        MPI_Send_init(out.at, length, MPI_BYTE, next, 0, WORLD, &requests[0]);
        MPI_Recv_init(in.at, length, MPI_BYTE, previous, 0, WORLD, &requests[1]);
        run_thrice(requests, out, in, 0);
        MPI_Psend_init(out.at, 4, length / 4, MPI_BYTE, next, 0, WORLD, MPI_INFO_NULL,
                       &requests[0]);
        MPI_Precv_init(in.at, 2, length / 2, MPI_BYTE, previous, 0, WORLD, MPI_INFO_NULL,
                       &requests[1]);
        run_thrice(requests, out, in, 4);
        discard(out);
        discard(in);
    }
}

static void buffered_sends(void)
{
    struct buffer attached = filled(2 * (size_t)(MEDIUM + MPI_BSEND_OVERHEAD), BLANK);
    MPI_Buffer_attach(attached.at, (int)attached.length);
    for (int length = SHORT; length <= MEDIUM; length *= MEDIUM / SHORT) {
        struct buffer b = filled(length, rank);
        MPI_Bsend(b.at, length, MPI_BYTE, next, 0, WORLD);
        refill(b, BLANK);
        MPI_Recv(b.at, length, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(ends_with(b, previous));
    }
    MPI_Buffer_detach(&(void *){ NULL }, &(int){ 0 });
    discard(attached);
}

static void replacing(void)
{
    for (int length = SHORT; length <= MEDIUM; length *= MEDIUM / SHORT) {
        struct buffer b = filled(length, rank);
        MPI_Request request;
        MPI_Sendrecv_replace(b.at, length, MPI_BYTE, next, 0, previous, 0, WORLD,
                             MPI_STATUS_IGNORE);
        CHECK(holds(b, previous));
        MPI_Isendrecv_replace(b.at, length, MPI_BYTE, previous, 0, next, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(ends_with(b, rank));
    }
}

static void between_every_two_kinds(void)
{
    for (int pair = 0; pair < MEMORIES * MEMORIES; pair++) {
        int length = usual_lengths[(pair + pair / MEMORIES + number_from("SEED")) % 2];
        struct buffer out = filled_in(pair / MEMORIES, length, rank),
                      in = filled_in(pair % MEMORIES, length, BLANK);
        MPI_Sendrecv(out.at, length, MPI_BYTE, next, 0, in.at, length, MPI_BYTE, previous, 0, WORLD,
                     MPI_STATUS_IGNORE);
        CHECK(holds(in, previous));
        MPI_Sendrecv(out.at, length, MPI_BYTE, 0, 0, in.at, length, MPI_BYTE, 0, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
        CHECK(ends_with(in, rank) && ends_with(out, rank));
    }
}

/* There are 16 pinned chunks. Receives are posted backwards, so the first sends wait longest. */
static void more_in_flight_than_chunks(void)
{
    enum { COUNT = 40 };
    struct buffer out[COUNT], in[COUNT];
    MPI_Request requests[2 * COUNT];
    for (int i = 0; i < COUNT; i++) {
        out[i] = filled(usual_lengths[i % 2] + i, rank + i);
        in[i] = filled(out[i].length, BLANK);
    }
    for (int i = 0; i < COUNT; i++)
        MPI_Isend(out[i].at, (int)out[i].length, MPI_BYTE, next, i, WORLD, &requests[i]);
    for (int i = COUNT - 1; i >= 0; i--)
        MPI_Irecv(in[i].at, (int)in[i].length, MPI_BYTE, previous, i, WORLD, &requests[COUNT + i]);
    MPI_Waitall(2 * COUNT, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < COUNT; i++)
        CHECK(ends_with(in[i], previous + i) && ends_with(out[i], rank + i));
}

/* The same transfers on the host say what each must give. */
static void check_type(MPI_Datatype type, size_t span, size_t start)
{
    int length;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &length);
    unsigned char *spread = patterned(span, previous), *packed = allocate(length, 1),
                  *sparse = allocate(span, 1);
    MPI_Pack(spread + start, 1, type, packed, length, &(int){ 0 }, WORLD);
    MPI_Unpack(packed, length, &(int){ 0 }, sparse + start, 1, type, WORLD);
    struct buffer out = filled(span, rank), flat = filled(length, BLANK), in = filled(span, BLANK);
    MPI_Sendrecv(out.at + start, 1, type, next, 0, flat.at, length, MPI_PACKED, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(ends_as(flat, packed));
    MPI_Sendrecv(out.at + start, 1, type, next, 0, in.at + start, 1, type, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(ends_as(in, sparse) && ends_with(out, rank));
    MPI_Type_free(&type);
    free(spread);
    free(packed);
    free(sparse);
}

static void derived_types(void)
{
    MPI_Datatype type;
    MPI_Type_vector(50, 3, 7, MPI_BYTE, &type);
    check_type(type, 350, 0);
    MPI_Type_vector(3001, 101, 128, MPI_BYTE, &type); /* chunks end within a row */
    check_type(type, 3001 << 7, 0);
    MPI_Type_vector(100, 1000, -1024, MPI_BYTE, &type);
    check_type(type, 100 << 10, 99 << 10);
    MPI_Type_indexed(3, (int[]){ 70000, 1, 500 }, (int[]){ 1000, 0, 400 }, MPI_BYTE, &type);
    check_type(type, 71000, 0);
    MPI_Type_create_subarray(3, (int[]){ 20, 30, 400 }, (int[]){ 15, 20, 300 }, (int[]){ 2, 3, 5 },
                             MPI_ORDER_C, MPI_BYTE, &type);
    check_type(type, 240000, 0);
}

/* One message spans two allocations, and its base address is in neither. */
static void absolute_addresses(void)
{
    for (int length = SHORT; length <= MEDIUM; length *= MEDIUM / SHORT) {
        struct buffer b[4];
        MPI_Aint places[4];
        MPI_Datatype types[2];
        enum memory kind = usual_kind();
        for (int i = 0; i < 4; i++) {
            b[i] = filled_in(kind, length, i < 2 ? rank + i : BLANK);
            MPI_Get_address(b[i].at, &places[i]);
        }
        for (size_t i = 0; i < 2; i++) {
            MPI_Type_create_hindexed_block(2, length, places + 2 * i, MPI_BYTE, &types[i]);
            MPI_Type_commit(&types[i]);
        }
        MPI_Sendrecv(MPI_BOTTOM, 1, types[0], next, 0, MPI_BOTTOM, 1, types[1], previous, 0, WORLD,
                     MPI_STATUS_IGNORE);
        for (int i = 0; i < 4; i++)
            CHECK(ends_with(b[i], (i < 2 ? rank : previous) + i % 2));
        MPI_Type_free(&types[0]);
        MPI_Type_free(&types[1]);
    }
}

/* Each new buffer is likely to have the address of the last, which a peer still has mapped. */
static void freed_and_allocated_again(void)
{
    for (int round = 0; round < 6; round++)
        pass_on(MEDIUM + round / 2 % 2 * MEDIUM);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(lengths_around_each_boundary),
        CASE(messages_that_come_first),
        CASE(truncation),
        CASE(cancelling),
        CASE(freed_sends),
        CASE(persistent_and_partitioned),
        CASE(buffered_sends),
        CASE(replacing),
        CASE(between_every_two_kinds),
        CASE(more_in_flight_than_chunks),
        CASE(derived_types),
        CASE(absolute_addresses),
        CASE(freed_and_allocated_again),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
