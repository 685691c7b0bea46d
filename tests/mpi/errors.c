/* Mistakes in a program's calls, which must return the right error class.
 * Unlike the other suites, this one is for Muster alone: not every MPI survives these mistakes. */
#include "harness.h"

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

static void a_handle_stays_stale_however_many_follow_it(void)
{
    return_errors();
    MPI_Request request;
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, WORLD, &request);
    MPI_Request stale = request;
    int number = MPI_Request_toint(request), done;
    MPI_Request_free(&request);
    for (int turn = 0; turn < 10000; turn++) {
        MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, WORLD, &request);
        CHECK(MPI_Request_fromint(MPI_Request_toint(request)) == request);
        FAILS(MPI_Request_get_status(stale, &done, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
        FAILS(MPI_Request_get_status(MPI_Request_fromint(number), &done, MPI_STATUS_IGNORE),
              MPI_ERR_REQUEST);
        MPI_Request_free(&request);
    }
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
    MPI_Type_dup(MPI_INT, &type);
    MPI_Datatype freed = type;
    CHECK(MPI_Send(&value, 1, freed, MPI_PROC_NULL, 0, WORLD) == MPI_SUCCESS);
    MPI_Type_free(&type);
    MPI_Request request = MPI_REQUEST_NULL;
    FAILS(MPI_Isend(&value, 1, freed, 0, 0, WORLD, &request), MPI_ERR_TYPE);
    FAILS(MPI_Irecv(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD, &request), MPI_ERR_TYPE);
    FAILS(MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG);
    CHECK(request == MPI_REQUEST_NULL);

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
#ifdef MPICH
        class += class == MPI_ERR_ASSERT + 1; /* MPICH's numbers have this one gap */
#endif
        CHECK(MPI_Error_string(class, text, &length) == MPI_SUCCESS);
        CHECK(strncmp(text, "MPI_", 4) == 0 && length == (int)strlen(text));
    }
    CHECK(error_class(MPI_T_ERR_PVAR_NO_ATOMIC) == MPI_T_ERR_PVAR_NO_ATOMIC);
    MPI_Error_string(MPI_T_cvar_get_num(&length), text, &length);
    CHECK(strncmp(text, "MPI_T_ERR_NOT_INITIALIZED: ", 27) == 0);
    FAILS(MPI_Error_string(-1, text, &length), MPI_ERR_ARG);
}

static void bad_types_and_operations(void)
{
    return_errors();
    MPI_Datatype type, stale;
    int one[] = { 1 }, two[] = { 2 }, values[4] = { 0 }, position = 0;
    FAILS(MPI_Type_vector(-1, 1, 1, MPI_INT, &type), MPI_ERR_COUNT);
    FAILS(MPI_Type_indexed(1, (int[]){ -1 }, one, MPI_INT, &type), MPI_ERR_COUNT);
    FAILS(MPI_Type_indexed(1, one, NULL, MPI_INT, &type), MPI_ERR_ARG);
    FAILS(MPI_Type_create_hvector(3, 1, INT64_MAX, MPI_INT, &type), MPI_ERR_ARG);
    FAILS(MPI_Type_create_struct(1, one, (MPI_Aint[]){ 0 }, (MPI_Datatype[]){ NULL }, &type),
          MPI_ERR_TYPE);
    FAILS(MPI_Type_create_subarray(1, two, two, one, MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG);
    FAILS(MPI_Type_create_subarray(-1, two, one, one, MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG);
    FAILS(MPI_Type_create_darray(2, 0, -1, two, one, one, two, MPI_ORDER_C, MPI_INT, &type),
          MPI_ERR_ARG);
    FAILS(MPI_Type_create_darray(3, 0, 1, two, (int[]){ MPI_DISTRIBUTE_CYCLIC }, one, two,
                                 MPI_ORDER_C, MPI_INT, &type),
          MPI_ERR_ARG);
    FAILS(MPI_Type_get_contents(MPI_INT, 0, 0, 0, NULL, NULL, NULL), MPI_ERR_TYPE);
    FAILS(MPI_Pack(one, 1, MPI_INT, values, 3, &position, WORLD), MPI_ERR_TRUNCATE);
    FAILS(MPI_Pack_external_size("other", 1, MPI_INT, &(MPI_Aint){ 0 }),
          MPI_ERR_UNSUPPORTED_DATAREP);
    FAILS(MPI_Reduce_local(one, two, 1, MPI_INT, MPI_REPLACE), MPI_ERR_OP);
    FAILS(MPI_Reduce_local(one, two, 1, MPI_INT, MPI_MAXLOC), MPI_ERR_OP);
    FAILS(MPI_Op_free(&(MPI_Op){ MPI_SUM }), MPI_ERR_OP);
    MPI_Type_contiguous_c(2, MPI_INT, &type);
    FAILS(MPI_Type_get_envelope(type, values, values, values, values), MPI_ERR_TYPE);
    stale = type;
    MPI_Type_free(&type);
    FAILS(MPI_Type_commit(&stale), MPI_ERR_TYPE);
    FAILS(MPI_Type_free(&stale), MPI_ERR_TYPE);
}

static void bad_groups_and_topologies(void)
{
    return_errors();
    MPI_Group group, result;
    MPI_Comm comm;
    int value;
    MPI_Comm_group(WORLD, &group);
    FAILS(MPI_Group_incl(group, 1, &size, &result), MPI_ERR_RANK);
    FAILS(MPI_Group_excl(group, 2, (int[]){ 0, 0 }, &result), MPI_ERR_RANK);
    FAILS(MPI_Group_range_incl(group, 1, (int[][3]){ { 0, 0, 0 } }, &result), MPI_ERR_ARG);
    result = group;
    MPI_Group_free(&group);
    FAILS(MPI_Comm_create(WORLD, result, &comm), MPI_ERR_GROUP);
    FAILS(MPI_Comm_split(WORLD, -2, 0, &comm), MPI_ERR_ARG);
    FAILS(MPI_Comm_remote_size(WORLD, &value), MPI_ERR_COMM);
    FAILS(MPI_Intercomm_merge(WORLD, 0, &comm), MPI_ERR_COMM);
    FAILS(MPI_Dims_create(7, 2, (int[]){ 2, 0 }), MPI_ERR_DIMS);
    FAILS(MPI_Cart_create(WORLD, 1, (int[]){ -1 }, (int[]){ 0 }, 0, &comm), MPI_ERR_DIMS);
    FAILS(MPI_Cart_create(WORLD, 1, (int[]){ size + 1 }, (int[]){ 0 }, 0, &comm), MPI_ERR_ARG);
    FAILS(MPI_Cart_shift(WORLD, 0, 1, &value, &value), MPI_ERR_TOPOLOGY);
    FAILS(MPI_Neighbor_allgather(NULL, 0, MPI_INT, NULL, 0, MPI_INT, WORLD), MPI_ERR_TOPOLOGY);
    FAILS(MPI_Comm_set_attr(WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL);
    FAILS(MPI_Comm_delete_attr(WORLD, MPI_KEYVAL_INVALID), MPI_ERR_KEYVAL);
    FAILS(MPI_Comm_set_errhandler(WORLD, MPI_ERRHANDLER_NULL), MPI_ERR_ERRHANDLER);
    FAILS(MPI_Session_finalize(&(MPI_Session){ MPI_SESSION_NULL }), MPI_ERR_SESSION);

    MPI_Info info, stale;
    MPI_Info_create(&info);
    FAILS(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
    FAILS(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY);
    stale = info;
    MPI_Info_free(&info);
    FAILS(MPI_Comm_set_info(WORLD, stale), MPI_ERR_INFO);
}

static void bad_requests(void)
{
    return_errors();
    MPI_Request request, stale;
    int values[2] = { 0 };
    MPI_Recv_init(values, 1, MPI_INT, rank, 0, WORLD, &request);
    MPI_Start(&request);
    FAILS(MPI_Start(&request), MPI_ERR_REQUEST);
    FAILS(MPI_Pready(0, request), MPI_ERR_REQUEST);
    FAILS(MPI_Grequest_complete(request), MPI_ERR_REQUEST);
    MPI_Send(&rank, 1, MPI_INT, rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    stale = request;
    MPI_Request_free(&request);
    FAILS(MPI_Start(&stale), MPI_ERR_REQUEST);
    FAILS(MPI_Waitall(1, &stale, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
    FAILS(MPI_Cancel(&request), MPI_ERR_REQUEST);

    MPI_Psend_init(values, 2, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &request);
    FAILS(MPI_Pready(0, request), MPI_ERR_REQUEST);
    MPI_Start(&request);
    FAILS(MPI_Pready(2, request), MPI_ERR_ARG);
    MPI_Pready(0, request);
    FAILS(MPI_Pready(0, request), MPI_ERR_REQUEST);
    MPI_Pready(1, request);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_Request_free(&request);

    int *all = allocate(size, sizeof(int));
    FAILS(MPI_Allgatherv(values, 1, MPI_INT, all, NULL, NULL, MPI_INT, WORLD), MPI_ERR_ARG);
    FAILS(MPI_Iallreduce(values, all, 1, MPI_INT, MPI_NO_OP, WORLD, &request), MPI_ERR_OP);
    FAILS(MPI_Gather(values, 2, MPI_INT, all, 1, MPI_INT, 0, WORLD),
          rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    free(all);
}

/* An access fails at once, or else when it is completed. */
static int put_and_flush(MPI_Aint displacement, int count, MPI_Win win)
{
    static const char data[100000];
    int error = MPI_Put(data, count, MPI_CHAR, next, displacement, count, MPI_CHAR, win);
    return error ? error : MPI_Win_flush(next, win);
}

static void bad_accesses(void)
{
    return_errors();
    MPI_Win win, stale;
    int *cell, value = 0;
    FAILS(MPI_Win_allocate(rank ? 4 : -1, 1, MPI_INFO_NULL, WORLD, &cell, &win), MPI_ERR_SIZE);
    FAILS(MPI_Win_create(&value, 4, 0, MPI_INFO_NULL, WORLD, &win), MPI_ERR_DISP);
    MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, WORLD, &cell, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    FAILS(put_and_flush(0, 1, win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_unlock(next, win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_lock(-1, next, 0, win), MPI_ERR_LOCKTYPE);
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, size, 0, win), MPI_ERR_RANK);
    FAILS(MPI_Win_attach(win, &value, 4), MPI_ERR_RMA_FLAVOR);
    MPI_Win_lock_all(0, win);
    FAILS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    FAILS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    FAILS(put_and_flush(1, 4, win), MPI_ERR_RMA_RANGE);
    FAILS(put_and_flush(-1, 1, win), MPI_ERR_DISP);
    FAILS(put_and_flush(INT64_MAX, 4, win), MPI_ERR_RMA_RANGE);
    FAILS(MPI_Accumulate(&value, 1, MPI_FLOAT, next, 0, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP);
    FAILS(MPI_Accumulate(&value, 1, MPI_FLOAT, next, 0, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    FAILS(MPI_Fetch_and_op(&value, &value, MPI_INT, next, 0, MPI_OP_NULL, win), MPI_ERR_OP);
    MPI_Win_unlock_all(win);
    stale = win;
    MPI_Win_free(&win);
    FAILS(MPI_Win_fence(0, stale), MPI_ERR_WIN);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    FAILS(put_and_flush(4096, 1, win), MPI_ERR_RMA_RANGE);
    FAILS(put_and_flush(4096, 100000, win), MPI_ERR_RMA_RANGE);
    MPI_Get(&value, 1, MPI_INT, next, 4096, 1, MPI_INT, win);
    FAILS(MPI_Win_flush(next, win), MPI_ERR_RMA_RANGE);
    CHECK(MPI_Win_unlock_all(win) == MPI_SUCCESS);
    MPI_Group all;
    MPI_Win_get_group(win, &all);
    MPI_Barrier(WORLD);
    for (int turn = 0; turn < 2; turn++) {
        MPI_Win_post(all, 0, win);
        MPI_Win_start(all, 0, win);
        for (int i = 0; i < 2; i++)
            MPI_Put(&value, 1, MPI_INT, next, 4096, 1, MPI_INT, win);
        FAILS(MPI_Win_complete(win), MPI_ERR_RMA_RANGE);
        CHECK(MPI_Win_wait(win) == MPI_SUCCESS);
    }
    MPI_Group_free(&all);
    MPI_Win_free(&win);
}

static void bad_file_calls(void)
{
    MPI_File file, stale;
    int value = 0;
    MPI_File_open(WORLD, "/dev/null", MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    FAILS(MPI_File_read_at(file, -1, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    FAILS(MPI_File_write_at(file, INT64_MAX, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    FAILS(MPI_File_write(file, &value, -1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_COUNT);
    FAILS(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG);
    FAILS(MPI_File_read_all_end(file, &value, MPI_STATUS_IGNORE), MPI_ERR_IO);
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL), MPI_ERR_TYPE);
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, rank ? "native" : "other", MPI_INFO_NULL),
          MPI_ERR_UNSUPPORTED_DATAREP);
    stale = file;
    MPI_File_close(&file);
    FAILS(MPI_File_sync(stale), MPI_ERR_FILE);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(bad_arguments),
        CASE(stale_and_foreign_handles),
        CASE(a_handle_stays_stale_however_many_follow_it),
        CASE(truncation),
        CASE(a_request_uses_its_communicators_handler),
        CASE(every_class_has_a_text),
        CASE(bad_types_and_operations),
        CASE(bad_groups_and_topologies),
        CASE(bad_requests),
        CASE(bad_accesses),
        CASE(bad_file_calls),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
