/* What a front must convert, and no other test would notice: constants in arrays and attributes,
 * numbers that mean something only in another ABI, and the limits of the program's own header. */
#include <limits.h>

#include "harness.h"

static void ranks_and_tags(void)
{
    MPI_Group group;
    int translated[2];
    MPI_Comm_group(WORLD, &group);
    MPI_Group_translate_ranks(group, 2, (int[]){ MPI_PROC_NULL, 0 }, group, translated);
    CHECK(translated[0] == MPI_PROC_NULL && translated[1] == 0);
    MPI_Group_free(&group);

    MPI_Status status = { .MPI_ERROR = 12345 };
    MPI_Recv(NULL, 0, MPI_INT, MPI_PROC_NULL, 7, WORLD, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG);
    CHECK(status.MPI_ERROR == 12345);

    int *value, found;
    MPI_Comm_get_attr(WORLD, MPI_IO, &value, &found);
    CHECK(found && (*value == MPI_ANY_SOURCE || *value == rank));
    MPI_Comm_get_attr(WORLD, MPI_HOST, &value, &found);
    CHECK(!found || *value == MPI_PROC_NULL);
}

/* Each small negative number is a special rank in some ABI. */
static void other_numbers_stay_invalid(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int number = -5; number < 0; number++) {
        if (number != MPI_PROC_NULL && is_muster())
            FAILS(MPI_Send(NULL, 0, MPI_INT, number, 0, WORLD), MPI_ERR_RANK);
        if (number != MPI_ANY_TAG && is_muster())
            FAILS(MPI_Iprobe(0, number, WORLD, &(int){ 0 }, MPI_STATUS_IGNORE), MPI_ERR_TAG);
        MPI_Status status = { .MPI_SOURCE = number, .MPI_TAG = number, .MPI_ERROR = 60 + number };
        MPI_Status_set_cancelled(&status, true);
        CHECK(status.MPI_SOURCE == number && status.MPI_TAG == number);
        CHECK(status.MPI_ERROR == 60 + number);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void a_graph_may_have_null_neighbours(void)
{
#ifdef OPEN_MPI
    if (!is_muster()) /* Open MPI's own library crashes on this. */
        return;
#endif
    MPI_Comm line;
    int from[] = { rank ? rank - 1 : MPI_PROC_NULL };
    int to[] = { rank < size - 1 ? rank + 1 : MPI_PROC_NULL };
    int sources[] = { 99, -1 }, destinations[] = { 99, -2 }, weights[2], got = -7;
    MPI_Dist_graph_create_adjacent(WORLD, 1, from, (int[]){ 1 }, 1, to, (int[]){ 1 }, MPI_INFO_NULL,
                                   false, &line);
    MPI_Dist_graph_neighbors(line, is_muster() ? 2 : 1, sources, weights, is_muster() ? 2 : 1,
                             destinations, weights);
    CHECK(sources[0] == from[0] && destinations[0] == to[0]);
    CHECK(sources[1] == -1 && destinations[1] == -2);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, &got, 1, MPI_INT, line);
    CHECK(got == (rank ? rank - 1 : -7));
    MPI_Comm_free(&line);
}

/* The standard does not ask for these. Each peer allows some of them. */
static void lenient_arguments_are_accepted(void)
{
    if (!is_muster())
        return;
    unsigned char letter = (unsigned char)('a' + rank % 26), highest = 0, count = 1;
    MPI_Allreduce(&letter, &highest, 1, MPI_CHARACTER, MPI_MAX, WORLD);
    CHECK(highest == 'a' + (size < 26 ? size : 26) - 1);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_BYTE, MPI_SUM, WORLD);
    CHECK(count == (unsigned char)size);

    MPI_File file;
    MPI_Offset position = -1;
    MPI_File_open(WORLD, "capitals", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    CHECK(MPI_File_set_view(file, 8, MPI_INT, MPI_INT, "NATIVE", MPI_INFO_NULL) == MPI_SUCCESS);
    MPI_File_get_byte_offset(file, 1, &position);
    CHECK(position == 12);
    MPI_File_close(&file);
}

#ifdef OPEN_MPI
static int size_of_split(int type)
{
    MPI_Comm part;
    int count;
    MPI_Comm_split_type(WORLD, type, 0, MPI_INFO_NULL, &part);
    MPI_Comm_size(part, &count);
    MPI_Comm_free(&part);
    return count;
}

static void open_mpis_split_types_nest(void)
{
    int on_host = size_of_split(MPI_COMM_TYPE_SHARED);
    CHECK(size_of_split(OMPI_COMM_TYPE_HOST) == on_host);
    if (!is_muster())
        return;
    CHECK(size_of_split(OMPI_COMM_TYPE_HWTHREAD) <= size_of_split(OMPI_COMM_TYPE_NUMA));
    CHECK(size_of_split(OMPI_COMM_TYPE_BOARD) == on_host);
    CHECK(size_of_split(OMPI_COMM_TYPE_CU) == size &&
          size_of_split(OMPI_COMM_TYPE_CLUSTER) == size);
}
#endif

static void a_special_address_has_the_headers_value(void)
{
    MPI_Aint address;
    MPI_Get_address(MPI_IN_PLACE, &address);
    CHECK(address == (MPI_Aint)MPI_IN_PLACE);
}

static void a_status_holds_a_long_count(void)
{
    MPI_Status status = { 0 }, copy;
    MPI_Fint in_fortran[sizeof status / sizeof(MPI_Fint)];
    MPI_Count count;
    int is_cancelled;
    MPI_Status_set_elements_x(&status, MPI_BYTE, 5LL * INT_MAX);
    MPI_Status_set_cancelled(&status, true);
    MPI_Status_c2f(&status, in_fortran);
    MPI_Status_f2c(in_fortran, &copy);
    MPI_Get_elements_x(&copy, MPI_BYTE, &count);
    MPI_Test_cancelled(&copy, &is_cancelled);
    CHECK(count == 5LL * INT_MAX && is_cancelled);
}

static void an_ignored_argument_may_hold_anything(void)
{
    int *all = allocate((size_t)size, sizeof(int));
    all[rank] = rank;
    MPI_Allgather(MPI_IN_PLACE, 0, is_muster() ? (MPI_Datatype)0xbad0 : MPI_DATATYPE_NULL, all, 1,
                  MPI_INT, WORLD);
    CHECK(all[next] == next);
    free(all);
}

/* The standard ABI's MPI_DISTRIBUTE_DFLT_DARG is 19, which in the others is a block's length. */
static void contents_have_constants(void)
{
    int given[] = { 2,
                    0,
                    2,
                    40,
                    3,
                    MPI_DISTRIBUTE_CYCLIC,
                    MPI_DISTRIBUTE_NONE,
                    19,
                    MPI_DISTRIBUTE_DFLT_DARG,
                    2,
                    1,
                    MPI_ORDER_FORTRAN };
    int got[COUNT_OF(given)], bytes;
    MPI_Datatype type, old;
    MPI_Type_create_darray(2, 0, 2, given + 3, given + 5, given + 7, given + 9, given[11], MPI_CHAR,
                           &type);
    MPI_Type_size(type, &bytes);
    CHECK(bytes == 3 * (MPI_DISTRIBUTE_DFLT_DARG == 19 ? 20 : 21));
    MPI_Type_get_contents(type, COUNT_OF(got), 0, 1, got, NULL, &old);
    CHECK(memcmp(got, given, sizeof got) == 0 && old == MPI_CHAR);
    MPI_Type_free(&type);
}

static void strings_fit_the_headers_limits(void)
{
    char text[2 * MPI_MAX_OBJECT_NAME];
    int length, count;
    memset(text, 'x', sizeof text - 1);
    text[sizeof text - 1] = '\0';
    MPI_Comm_set_name(MPI_COMM_SELF, text);
    MPI_Comm_get_name(MPI_COMM_SELF, text, &length);
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && text[length + 1] == 'x');

    MPI_Info hints;
    MPI_Comm_get_info(WORLD, &hints);
    MPI_Info_get_nkeys(hints, &count);
    for (int i = 0, found; i < count; i++) {
        char key[MPI_MAX_INFO_KEY];
        MPI_Info_get_nthkey(hints, i, key);
        MPI_Info_get_valuelen(hints, key, &length, &found);
        CHECK(found);
    }
    MPI_Info_free(&hints);
}

/* The sends wait in the buffer, since they are too long to go eagerly. */
static void the_headers_overhead_is_enough(void)
{
    enum { LENGTH = 100000, COUNT = 4, SIZE = COUNT * (LENGTH + MPI_BSEND_OVERHEAD) };
    char *buffer = allocate(SIZE, 1), *message = allocate(LENGTH, 1);
    MPI_Buffer_attach(buffer, SIZE);
    for (int i = 0; i < COUNT; i++)
        MPI_Bsend(message, LENGTH, MPI_CHAR, next, 0, WORLD);
    MPI_Barrier(WORLD);
    for (int i = 0; i < COUNT; i++)
        MPI_Recv(message, LENGTH, MPI_CHAR, previous, 0, WORLD, MPI_STATUS_IGNORE);
    void *detached;
    MPI_Buffer_detach(&detached, &(int){ 0 });
    CHECK(detached == buffer);
    free(buffer);
    free(message);
}

static void handles_pass_through_fortran(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(comm)) == comm && MPI_Comm_f2c(MPI_Comm_c2f(WORLD)) == WORLD);
    CHECK(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);
    CHECK(MPI_Message_f2c(MPI_Message_c2f(MPI_MESSAGE_NULL)) == MPI_MESSAGE_NULL);
    CHECK(MPI_Type_f2c(MPI_Type_c2f(MPI_DOUBLE_INT)) == MPI_DOUBLE_INT);
    MPI_Comm_free(&comm);
}

static void the_headers_other_classes_are_known(void)
{
#ifdef MPI_ERR_REVOKED
    CHECK(error_class(MPI_ERR_REVOKED) == MPI_ERR_REVOKED);
#endif
#ifdef MPIX_ERR_REVOKED
    CHECK(error_class(MPIX_ERR_REVOKED) == MPIX_ERR_REVOKED);
#endif
    int class, *last, found;
    MPI_Add_error_class(&class);
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found);
    CHECK(found);
    if (is_muster()) /* Open MPI 4 fails these. */
        CHECK(error_class(class) == class && *last >= class && class > MPI_ERR_LASTCODE);
}

#ifdef MPICH /* its header alone still has them */
static void markers_set_a_structs_bounds(void)
{
    MPI_Datatype type;
    MPI_Aint lower, upper, extent;
    int bytes;
    MPI_Type_struct(4, (int[]){ 1, 2, 1, 1 }, (MPI_Aint[]){ -8, 0, 16, 24 },
                    (MPI_Datatype[]){ MPI_LB, MPI_INT, MPI_UB, MPI_UB }, &type);
    MPI_Type_lb(type, &lower);
    MPI_Type_ub(type, &upper);
    MPI_Type_extent(type, &extent);
    MPI_Type_size(type, &bytes);
    CHECK(lower == -8 && upper == 24 && extent == 32 && bytes == 8);
    MPI_Type_free(&type);
}
#endif

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(ranks_and_tags),
        CASE(other_numbers_stay_invalid),
        CASE(a_graph_may_have_null_neighbours),
        CASE(lenient_arguments_are_accepted),
#ifdef OPEN_MPI
        CASE(open_mpis_split_types_nest),
#endif
        CASE(a_special_address_has_the_headers_value),
        CASE(a_status_holds_a_long_count),
        CASE(an_ignored_argument_may_hold_anything),
        CASE(contents_have_constants),
        CASE(strings_fit_the_headers_limits),
        CASE(the_headers_overhead_is_enough),
        CASE(handles_pass_through_fortran),
        CASE(the_headers_other_classes_are_known),
#ifdef MPICH
        CASE(markers_set_a_structs_bounds),
#endif
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
