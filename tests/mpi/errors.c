/* Unlike the other suites, this one is for Muster alone: not every MPI survives these mistakes. */
#include "harness.h"

#define FAILS(call, class) CHECK(error_class(call) == (class))

static void return_errors(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

static void bad_arguments(void)
{
    return_errors();
    int value = 0;
    float number = 0;
    FAILS(MPI_Send(&value, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    FAILS(MPI_Send_c(&value, INT64_MAX, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    FAILS(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE);
    FAILS(MPI_Send(&value, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK);
    FAILS(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    FAILS(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    FAILS(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    FAILS(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    FAILS(MPI_Recv(&value, 1, MPI_INT, -9, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_RANK);
    FAILS(MPI_Bcast(&value, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT);
    FAILS(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER);
    FAILS(MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP);
    FAILS(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);
    FAILS(MPI_Allgather(&value, 1, MPI_INT, &value, 1, MPI_DATATYPE_NULL, WORLD), MPI_ERR_TYPE);
    FAILS(MPI_Comm_rank(WORLD, NULL), MPI_ERR_ARG);
    FAILS(MPI_Comm_free(&(MPI_Comm){ WORLD }), MPI_ERR_COMM);
    FAILS(MPI_Type_free(&(MPI_Datatype){ MPI_INT }), MPI_ERR_TYPE);
    FAILS(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
}

static void stale_and_foreign_handles(void)
{
    return_errors();
    int value = 0;
    MPI_Comm comm, reused;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm stale = comm;
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &reused);
    FAILS(MPI_Comm_size(stale, &value), MPI_ERR_COMM);
    FAILS(MPI_Comm_size((MPI_Comm)MPI_INT, &value), MPI_ERR_COMM);
    FAILS(MPI_Comm_size((MPI_Comm)&value, &value), MPI_ERR_COMM);
    FAILS(MPI_Wait(&(MPI_Request){ (MPI_Request)reused }, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);

    MPI_Datatype type, huge;
    MPI_Type_contiguous_c(INT64_C(1) << 40, MPI_INT, &type);
    FAILS(MPI_Send(&value, 0, type, 0, 0, WORLD), MPI_ERR_TYPE); /* not committed */
    FAILS(MPI_Type_contiguous_c(INT64_C(1) << 40, type, &huge), MPI_ERR_ARG);
}

static void truncation(void)
{
    return_errors();
    static const int lengths[] = { 16, 5000, 1 << 20 };
    for (int turn = 0; turn < 2 * COUNT_OF(lengths); turn++) {
        int length = lengths[turn / 2], room = turn % 2 * length / 2;
        unsigned char *out = patterned(length, rank), *in = allocate(length, 1);
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Isend(out, length, MPI_BYTE, next, 0, WORLD, &requests[0]);
        MPI_Irecv(in, room, MPI_BYTE, previous, 0, WORLD, &requests[1]);
        FAILS(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
        CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE);
        CHECK(has_pattern(in, room, previous) && in[room] == 0);
        free(out);
        free(in);
    }
}

static void a_request_uses_its_communicators_handler(void)
{
    MPI_Comm lenient;
    MPI_Errhandler handler;
    return_errors();
    MPI_Comm_dup(WORLD, &lenient);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_get_errhandler(lenient, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
    MPI_Errhandler_free(&handler);
    CHECK(handler == MPI_ERRHANDLER_NULL);

    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_INT, previous, 0, lenient, &request);
    MPI_Send(&rank, 1, MPI_INT, next, 0, lenient);
    FAILS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
}

static void every_class_has_a_text(void)
{
    return_errors();
    char text[MPI_MAX_ERROR_STRING];
    int length;
    for (int class = MPI_SUCCESS; class <= MPI_ERR_ABI; class ++) {
        CHECK(MPI_Error_string(class, text, &length) == MPI_SUCCESS);
        CHECK(strncmp(text, "MPI_", 4) == 0 && length == (int)strlen(text));
    }
    FAILS(MPI_Error_string(-1, text, &length), MPI_ERR_ARG);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(bad_arguments),
        CASE(stale_and_foreign_handles),
        CASE(truncation),
        CASE(a_request_uses_its_communicators_handler),
        CASE(every_class_has_a_text),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
