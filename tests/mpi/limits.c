/* The limits on a datatype's depth and on buffered sends. */
#define THREAD_LEVEL MPI_THREAD_SERIALIZED

#include <limits.h>
#include <pthread.h>

#include "harness.h"

enum { MAX_DEPTH = 10000, INTS = MAX_DEPTH + 1, SMALL_STACK = 64 << 10 };

static int spread[2 * INTS], packed[INTS];

/* Each level adds an int after a gap, so the type selects the even elements of an array. */
static MPI_Datatype deepest_struct(void)
{
    MPI_Datatype type = MPI_INT;
    for (int level = 1; level <= MAX_DEPTH; level++) {
        MPI_Datatype inner = type;
        MPI_Type_create_struct(2, (int[]){ 1, 1 },
                               (MPI_Aint[]){ 0, 2L * level * (MPI_Aint)sizeof(int) },
                               (MPI_Datatype[]){ inner, MPI_INT }, &type);
        if (inner != MPI_INT)
            MPI_Type_free(&inner);
    }
    MPI_Type_commit(&type);
    return type;
}

/* Checks and then clears one of the two arrays, in which every `step`th element is numbered. */
static void check_numbered(int *array, int step)
{
    for (int i = 0; i < step * INTS; i++) {
        CHECK(array[i] == (i % step ? 0 : i / step + 1));
        array[i] = 0;
    }
}

static void use_in_messages(MPI_Datatype type, const int *numbers)
{
    static char external[sizeof packed];
    MPI_Status status;
    int elements;
    MPI_Sendrecv(numbers, INTS, MPI_INT, next, 0, spread, 1, type, previous, 0, WORLD, &status);
    MPI_Pack(spread, 1, type, packed, sizeof packed, &(int){ 0 }, WORLD);
    check_numbered(packed, 1);
    MPI_Pack_external("external32", spread, 1, type, external, sizeof external, &(MPI_Aint){ 0 });
    check_numbered(spread, 2);
    MPI_Unpack_external("external32", external, sizeof external, &(MPI_Aint){ 0 }, spread, 1, type);
    check_numbered(spread, 2);
    MPI_Status_set_elements(&status, type, 3);
    MPI_Get_elements(&status, type, &elements);
    CHECK(elements == 3);
}

static void use_in_a_window(MPI_Datatype type, const int *numbers)
{
    MPI_Win win;
    MPI_Win_create(spread, sizeof spread, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(numbers, INTS, MPI_INT, next, 0, 1, type, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Get(packed, INTS, MPI_INT, next, 0, 1, type, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    check_numbered(packed, 1);
    check_numbered(spread, 2);
}

static void use_in_a_file(MPI_Datatype type, const int *numbers, const char *representation)
{
    MPI_File file;
    MPI_File_open(WORLD, "deep", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_Offset start = rank * (MPI_Offset)sizeof spread;
    MPI_File_set_view(file, start, MPI_INT, type, representation, MPI_INFO_NULL);
    MPI_File_write_at(file, 0, numbers, INTS, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, spread, 1, type, MPI_STATUS_IGNORE);
    check_numbered(spread, 2);
    MPI_File_set_view(file, start, MPI_INT, MPI_INT, representation, MPI_INFO_NULL);
    MPI_File_read_at(file, 0, spread, 2 * INTS - 1, MPI_INT, MPI_STATUS_IGNORE);
    check_numbered(spread, 2);
    MPI_File_close(&file);
}

static void *use_deepest_type(void *unused)
{
    static int numbers[INTS];
    MPI_Datatype type = deepest_struct(), members[2];
    for (int i = 0; i < INTS; i++)
        numbers[i] = i + 1;
    use_in_messages(type, numbers);
    use_in_a_window(type, numbers);
    use_in_a_file(type, numbers, "native");
    use_in_a_file(type, numbers, "external32");
    MPI_Type_get_contents(type, 3, 2, 2, (int[3]){ 0 }, (MPI_Aint[2]){ 0 }, members);
    CHECK(members[1] == MPI_INT);
    MPI_Type_free(&type);
    MPI_Type_free(&members[0]);
    return NULL;
}

static void the_deepest_type_needs_little_stack(void)
{
    pthread_attr_t small;
    pthread_t thread;
    CHECK(pthread_attr_init(&small) == 0);
    CHECK(pthread_attr_setstacksize(&small, SMALL_STACK < PTHREAD_STACK_MIN ? PTHREAD_STACK_MIN
                                                                            : SMALL_STACK) == 0);
    CHECK(pthread_create(&thread, &small, use_deepest_type, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0 && pthread_attr_destroy(&small) == 0);
}

/* A type counts as one level even if it selects nothing, and an array as one for each dimension. */
static void a_deeper_type_is_refused(void)
{
    static int ones[INTS], zeros[INTS];
    MPI_Datatype type = deepest_struct(), deeper;
    for (int i = 0; i < INTS; i++)
        ones[i] = 1;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    FAILS(MPI_Type_dup(type, &deeper), MPI_ERR_TYPE);
    FAILS(MPI_Type_vector(2, 1, 2, type, &deeper), MPI_ERR_TYPE);
    FAILS(MPI_Type_indexed(0, ones, zeros, type, &deeper), MPI_ERR_TYPE);
    FAILS(MPI_Type_create_subarray(1, ones, zeros, zeros, MPI_ORDER_C, type, &deeper),
          MPI_ERR_TYPE);
    FAILS(MPI_Type_create_subarray(INTS, ones, ones, zeros, MPI_ORDER_C, MPI_INT, &deeper),
          MPI_ERR_TYPE);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Type_free(&type);
}

/* It runs with no eager messages, so that each one stays in the buffer until it is received. */
static void a_buffer_holds_what_it_was_sized_for(void)
{
    enum { MESSAGES = 20 };
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int count = 0; count <= 1000; count = 10 * count + 1) {
        int bytes;
        MPI_Pack_size(count, MPI_INT, WORLD, &bytes);
        bytes = MESSAGES * (bytes + MPI_BSEND_OVERHEAD);
        void *buffer = allocate(bytes, 1);
        MPI_Buffer_attach(buffer, bytes);
        for (int round = 0; round < 2; round++) {
            for (int i = 0; i <= MESSAGES; i++)
                FAILS(MPI_Bsend(spread, count, MPI_INT, next, 0, WORLD),
                      i < MESSAGES ? MPI_SUCCESS : MPI_ERR_BUFFER);
            MPI_Barrier(WORLD);
            for (int i = 0; i < MESSAGES; i++)
                MPI_Recv(packed, count, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Buffer_flush();
        }
        MPI_Buffer_detach(&buffer, &bytes);
        free(buffer);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(the_deepest_type_needs_little_stack),
        CASE(a_deeper_type_is_refused),
        CASE(a_buffer_holds_what_it_was_sized_for),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
