/* Rare corners of the standard: which handler gets an error, bad views, misused partitioned
 * requests, unusual reductions and MPI-1's removed names. It is for Muster alone. */
#include <pthread.h>

#include "harness.h"

static int handled;

static void count_comm_error(MPI_Comm *comm, int *code, ...)
{
    handled++;
}

static void count_session_error(MPI_Session *session, int *code, ...)
{
    handled++;
}

/* MPI_COMM_WORLD and MPI_COMM_SELF keep the fatal handler throughout. */
#define HANDLED(call, class) CHECK((handled = 0, error_class(call) == (class) && handled == 1))

static MPI_Comm counting_comm(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(count_comm_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    return comm;
}

static void errors_go_to_a_given_handler_or_to_a_groups_session(void)
{
    MPI_Errhandler for_comm, for_session;
    MPI_Session session;
    MPI_Group self, other;
    MPI_Comm comm = WORLD;
    MPI_Info none = MPI_INFO_NULL;
    MPI_Comm_create_errhandler(count_comm_error, &for_comm);
    MPI_Session_create_errhandler(count_session_error, &for_session);
    HANDLED(MPI_Session_init(none, for_session, NULL), MPI_ERR_ARG);
    MPI_Session_init(none, for_session, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &self);
    HANDLED(MPI_Session_get_nth_pset(session, none, 0, &(int){ 1 }, NULL), MPI_ERR_ARG);
    HANDLED(MPI_Group_incl(self, 1, (int[]){ 1 }, &other), MPI_ERR_RANK);
    HANDLED(MPI_Group_union(MPI_GROUP_EMPTY, self, NULL), MPI_ERR_ARG);
    MPI_Session_set_errhandler(session, MPI_ERRORS_ARE_FATAL);
    HANDLED(MPI_Comm_create_from_group(self, "a", none, for_comm, NULL), MPI_ERR_ARG);
    HANDLED(MPI_Comm_create_from_group(MPI_GROUP_NULL, "a", none, for_comm, &comm), MPI_ERR_GROUP);
    CHECK(comm == MPI_COMM_NULL);
    HANDLED(MPI_Intercomm_create_from_groups(self, 0, self, 0, NULL, none, for_comm, &comm),
            MPI_ERR_ARG);
    MPI_Group_free(&self);
    MPI_Session_finalize(&session);
    MPI_Errhandler_free(&for_comm);
    MPI_Errhandler_free(&for_session);
}

static void errors_go_to_the_communicator_of_a_request_or_message(void)
{
    MPI_Comm comm = counting_comm();
    MPI_Request request;
    MPI_Message message;
    MPI_Isend(NULL, 0, MPI_INT, rank, 0, comm, &request);
    MPI_Mprobe(rank, 0, comm, &message, MPI_STATUS_IGNORE);
    HANDLED(MPI_Mrecv(NULL, -1, MPI_INT, &message, MPI_STATUS_IGNORE), MPI_ERR_COUNT);
    MPI_Mrecv(NULL, 0, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Recv_init(NULL, 0, MPI_INT, rank, 0, comm, &request);
    HANDLED(MPI_Test(&request, NULL, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    HANDLED(MPI_Request_get_status(request, NULL, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    HANDLED(MPI_Parrived(request, 0, NULL), MPI_ERR_ARG);
    HANDLED(MPI_Comm_get_name(comm, NULL, &(int){ 0 }), MPI_ERR_ARG);
    MPI_Request_free(&request);
    MPI_Comm_free(&comm);
}

static void errors_with_no_file_go_to_the_null_file(void)
{
    MPI_File file;
    FAILS(MPI_File_open(WORLD, NULL, MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_ARG);
    FAILS(MPI_File_open(MPI_COMM_NULL, "a", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_COMM);
    FAILS(MPI_File_delete(NULL, MPI_INFO_NULL), MPI_ERR_ARG);
}

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

/* Each of the two blocks has `length` elements. */
static MPI_Datatype two_blocks(int length, MPI_Aint first, MPI_Aint second, MPI_Datatype old)
{
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(2, length, (MPI_Aint[]){ first, second }, old, &type);
    return committed(type);
}

static MPI_Datatype strided(MPI_Aint stride, MPI_Datatype old)
{
    MPI_Datatype type;
    MPI_Type_create_hvector(2, 1, stride, old, &type);
    return committed(type);
}

static MPI_Datatype resized(MPI_Aint extent, MPI_Datatype old)
{
    MPI_Datatype type;
    MPI_Type_create_resized(old, 0, extent, &type);
    return committed(type);
}

/* Only the last rank gives the type. */
static int try_view(MPI_File file, MPI_Datatype type)
{
    return error_class(MPI_File_set_view(file, 0, MPI_INT, rank == size - 1 ? type : MPI_INT,
                                         "native", MPI_INFO_NULL));
}

static void a_bad_view_fails_on_every_rank(void)
{
    MPI_Datatype gapped = two_blocks(1, 0, 16, MPI_INT), uncommitted;
    MPI_Type_contiguous(2, MPI_INT, &uncommitted);
    const MPI_Datatype bad[] = { MPI_DATATYPE_NULL,
                                 uncommitted,
                                 two_blocks(1, 8, 0, MPI_INT),
                                 two_blocks(1, 0, 8, gapped),
                                 strided(8, gapped),
                                 two_blocks(1, 16, 64, strided(-8, MPI_INT)),
                                 two_blocks(2, 0, 64, resized(4, gapped)) };
    const MPI_Datatype overlapping[] = { two_blocks(2, 0, 4, MPI_INT), strided(0, MPI_INT),
                                         strided(16, gapped),
                                         two_blocks(2, 0, 64, resized(2, MPI_INT)) };
    const MPI_Datatype good[] = { gapped, strided(20, gapped), two_blocks(2, 0, 40, gapped),
                                  two_blocks(2, 0, 8, MPI_INT), resized(4, gapped) };
    for (int writes = 1; writes >= 0; writes--) {
        MPI_File file;
        int mode =
            writes ? MPI_MODE_CREATE | MPI_MODE_RDWR : MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE;
        CHECK(MPI_File_open(WORLD, "views", mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
        for (int i = 0; i < COUNT_OF(bad); i++)
            CHECK(try_view(file, bad[i]) == MPI_ERR_TYPE);
        for (int i = 0; i < COUNT_OF(overlapping); i++)
            CHECK(try_view(file, overlapping[i]) == (writes ? MPI_ERR_TYPE : MPI_SUCCESS));
        for (int i = 0; i < COUNT_OF(good); i++)
            CHECK(try_view(file, good[i]) == MPI_SUCCESS);
        MPI_File_set_view(file, 0, MPI_INT, resized(4, gapped), "native", MPI_INFO_NULL);
        CHECK(MPI_File_read_at(file, 0, (int[2]){ 0 }, 2, MPI_INT, MPI_STATUS_IGNORE) ==
              MPI_SUCCESS);
        CHECK(
            error_class(MPI_File_read_at(file, 0, (int[3]){ 0 }, 3, MPI_INT, MPI_STATUS_IGNORE)) ==
            (writes ? MPI_ERR_TYPE : MPI_SUCCESS));
        FAILS(MPI_File_set_view(file, 0, bad[2], gapped, "native", MPI_INFO_NULL), MPI_ERR_TYPE);
        FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, rank ? "native" : NULL, MPI_INFO_NULL),
              MPI_ERR_ARG);
        MPI_File_close(&file);
    }
}

static void a_misused_partitioned_request_fails_and_stays_usable(void)
{
    MPI_Comm comm = counting_comm();
    MPI_Request requests[2];
    int sent[2] = { 1, 2 }, got[2] = { 0 }, index;
    MPI_Precv_init(got, 1, 2, MPI_INT, previous, 0, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(sent, 2, 1, MPI_INT, next, 0, comm, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    HANDLED(MPI_Pready_range(1, 0, requests[1]), MPI_ERR_ARG);
    HANDLED(MPI_Pready_range(0, 2, requests[1]), MPI_ERR_ARG);
    HANDLED(MPI_Pready_list(1, NULL, requests[1]), MPI_ERR_ARG);
    MPI_Pready(0, requests[1]);
    for (int i = 0; i < 2; i++) {
        HANDLED(MPI_Cancel(&requests[i]), MPI_ERR_REQUEST);
        HANDLED(MPI_Request_free(&requests[i]), MPI_ERR_REQUEST);
    }
    HANDLED(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    HANDLED(MPI_Waitsome(1, &requests[1], &(int){ 0 }, &index, MPI_STATUSES_IGNORE),
            MPI_ERR_REQUEST);
    HANDLED(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
    MPI_Pready(1, requests[1]);
    CHECK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) == MPI_SUCCESS && got[1] == 2);
    for (int i = 0; i < 2; i++)
        CHECK(MPI_Request_free(&requests[i]) == MPI_SUCCESS);
    MPI_Comm_free(&comm);
}

static void *ready_late(void *request)
{
    pause_ms(250);
    MPI_Pready(0, *(MPI_Request *)request);
    return NULL;
}

static void another_thread_may_be_late_with_a_partition(void)
{
    MPI_Session session; /* which allows threads */
    MPI_Request request, copy;
    pthread_t thread;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Psend_init(&rank, 1, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    copy = request;
    CHECK(pthread_create(&thread, NULL, ready_late, &copy) == 0);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && pthread_join(thread, NULL) == 0);
    MPI_Request_free(&request);
    MPI_Session_finalize(&session);
}

static void the_rarest_types_can_be_reduced(void)
{
#if !defined MPICH && !defined OPEN_MPI /* their headers may lack these */
#ifdef __x86_64__
    typedef __float128 quad;
#else
    typedef long double quad;
#endif
    quad tiny = (quad)0x1p-100, wide[2] = { 1, tiny }, product[2] = { 1, 2 };
    MPI_Reduce_local(wide, product, 1, MPI_COMPLEX32, MPI_PROD);
    CHECK(product[0] == 1 - 2 * tiny && product[1] == 2 + tiny);
    MPI_Allreduce(MPI_IN_PLACE, wide, 1, MPI_COMPLEX32, MPI_SUM, WORLD);
    CHECK(wide[0] == size && wide[1] == size * tiny);
    /* (1 + 2i)(3 + 4i) is -5 + 10i, and adding the first again gives -4 + 12i. */
    uint16_t narrow[2] = { 0x3c00, 0x4000 }, result[2] = { 0x4200, 0x4400 };
    MPI_Reduce_local(narrow, result, 1, MPI_COMPLEX4, MPI_PROD);
    CHECK(result[0] == 0xc500 && result[1] == 0x4900);
    MPI_Reduce_local(narrow, result, 1, MPI_COMPLEX4, MPI_SUM);
    CHECK(result[0] == 0xc400 && result[1] == 0x4a00);
    int8_t flag = 1;
    MPI_Allreduce(MPI_IN_PLACE, &flag, 1, MPI_LOGICAL1, MPI_SUM, WORLD);
    CHECK(flag == size);
#endif
    unsigned char byte = 1, letter = (unsigned char)('a' + rank);
    MPI_Allreduce(MPI_IN_PLACE, &byte, 1, MPI_BYTE, MPI_SUM, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &letter, 1, MPI_CHARACTER, MPI_MAX, WORLD);
    CHECK(byte == size && letter == 'a' + size - 1);
}

#ifndef OPEN_MPI /* whose header refuses the removed names */
static MPI_Datatype pair_of(MPI_Datatype a, MPI_Aint a_at, MPI_Datatype b, MPI_Aint b_at)
{
    MPI_Datatype type;
    MPI_Type_struct(2, (int[]){ 1, 1 }, (MPI_Aint[]){ a_at, b_at }, (MPI_Datatype[]){ a, b },
                    &type);
    return committed(type);
}

static bool has_bounds(MPI_Datatype type, MPI_Aint lower, MPI_Aint upper)
{
    MPI_Aint lb, ub, extent;
    MPI_Type_lb(type, &lb);
    PMPI_Type_ub(type, &ub);
    MPI_Type_extent(type, &extent);
    return lb == lower && ub == upper && extent == upper - lower;
}

static void markers_set_each_bound_apart(void)
{
    MPI_Datatype spaced = pair_of(MPI_INT, 0, MPI_UB, 8), types[2];
    CHECK(has_bounds(spaced, 0, 8) && has_bounds(strided(32, spaced), 0, 40));
    CHECK(has_bounds(pair_of(MPI_DOUBLE, 0, MPI_UB, 9), 0, 9));
    CHECK(has_bounds(pair_of(MPI_LB, -4, MPI_DOUBLE, 0), -4, 12));
    CHECK(has_bounds(pair_of(spaced, 0, MPI_INT, 32), 0, 8));
    CHECK(has_bounds(pair_of(spaced, 0, MPI_INT, -4), -4, 8));
    CHECK(has_bounds(pair_of(spaced, 0, MPI_UB, 4), 0, 4));

    int all[4] = { 1, 2, 3, 4 }, got[2], integers[3], combiner;
    MPI_Aint addresses[2];
    MPI_Sendrecv(all, 2, spaced, next, 0, got, 2, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(got[0] == 1 && got[1] == 3);
    MPI_Allreduce(MPI_IN_PLACE, all, 2, spaced, MPI_SUM, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, all, 2, MPI_UB, MPI_SUM, WORLD);
    MPI_Pack_external("external32", all, 2, MPI_LB, got, sizeof got, &(MPI_Aint){ 0 });
    CHECK(all[2] == 3 * size && all[3] == 4);
    MPI_Type_get_envelope(spaced, &(int){ 0 }, &(int){ 0 }, &(int){ 0 }, &combiner);
    MPI_Type_get_contents(spaced, 3, 2, 2, integers, addresses, types);
    _Static_assert(MPI_COMBINER_STRUCT_INTEGER != MPI_COMBINER_STRUCT, "a switch may have both");
    CHECK(combiner == MPI_COMBINER_STRUCT);
    CHECK(types[1] == MPI_UB && addresses[1] == 8);

    MPI_File file;
    MPI_File_open(WORLD, "marked", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, MPI_INT, spaced, "external32", MPI_INFO_NULL);
    CHECK(MPI_File_get_type_extent(file, spaced, addresses) == MPI_SUCCESS && addresses[0] == 8);
    MPI_File_close(&file);

    MPI_Handler_function *function = count_comm_error;
    MPI_Errhandler handler;
    CHECK(MPI_Errhandler_create(function, &handler) == MPI_SUCCESS);
    MPI_Errhandler_free(&handler);
}
#endif

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(a_misused_partitioned_request_fails_and_stays_usable), /* before threads are allowed */
        CASE(errors_go_to_a_given_handler_or_to_a_groups_session),
        CASE(errors_go_to_the_communicator_of_a_request_or_message),
        CASE(errors_with_no_file_go_to_the_null_file),
        CASE(a_bad_view_fails_on_every_rank),
        CASE(another_thread_may_be_late_with_a_partition),
        CASE(the_rarest_types_can_be_reduced),
#ifndef OPEN_MPI
        CASE(markers_set_each_bound_apart),
#endif
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
