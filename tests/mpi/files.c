/* MPI-IO, on files in the working directory. */
#include <float.h>
#include <limits.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>
#include <wchar.h>

#include "harness.h"

enum { SCRATCH = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, COUNT = 6 };

static MPI_File open_file(MPI_Comm comm, const char *path, int mode)
{
    MPI_File file;
    CHECK(MPI_File_open(comm, path, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

static void view_as(MPI_File file, MPI_Datatype type, const char *representation)
{
    MPI_File_set_view(file, 0, type, type, representation, MPI_INFO_NULL);
}

static void settle(MPI_File file)
{
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);
}

static int count_in(const MPI_Status *status, MPI_Datatype type)
{
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

enum form { PLAIN, ALL, STARTED, STARTED_ALL, SPLIT, FORMS };

#define TRANSFER(verb, ...)                                                                        \
    (form == PLAIN ? MPI_File_##verb(file, __VA_ARGS__, &status)                                   \
     : form == ALL ? MPI_File_##verb##_all(file, __VA_ARGS__, &status)                             \
     : form == STARTED                                                                             \
         ? MPI_File_i##verb(file, __VA_ARGS__, &request) || MPI_Wait(&request, &status)            \
     : form == STARTED_ALL                                                                         \
         ? MPI_File_i##verb##_all(file, __VA_ARGS__, &request) || MPI_Wait(&request, &status)      \
         : MPI_File_##verb##_all_begin(file, __VA_ARGS__) ||                                       \
               MPI_File_##verb##_all_end(file, data, &status))

/* Each rank sees every size-th int. Each form does one row by the pointer and one by offset. */
static void every_form_through_a_view(void)
{
    MPI_File file = open_file(WORLD, "forms", SCRATCH);
    MPI_Datatype column;
    MPI_Status status;
    MPI_Request request;
    MPI_Offset position;
    int data[COUNT];
    MPI_Type_create_resized(MPI_INT, 0, size * (MPI_Aint)sizeof(int), &column);
    MPI_Type_commit(&column);
    MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int), MPI_INT, column, "native",
                      MPI_INFO_NULL);
    MPI_Type_free(&column);
    for (int pass = 0; pass < 2; pass++) {
        MPI_File_seek(file, 0, MPI_SEEK_SET);
        for (int row = 0; row < 2 * FORMS; row++) {
            enum form form = row % FORMS;
            MPI_Offset at = (MPI_Offset)row * COUNT;
            for (int i = 0; i < COUNT; i++)
                data[i] = pass ? -1 : (row * COUNT + i) * size + rank;
            if (pass == 0)
                CHECK(!(row < FORMS ? TRANSFER(write, data, COUNT, MPI_INT)
                                    : TRANSFER(write_at, at, data, COUNT, MPI_INT)));
            else
                CHECK(!(row < FORMS ? TRANSFER(read, data, COUNT, MPI_INT)
                                    : TRANSFER(read_at, at, data, COUNT, MPI_INT)));
            CHECK(count_in(&status, MPI_INT) == COUNT);
            for (int i = 0; i < COUNT; i++)
                CHECK(data[i] == (row * COUNT + i) * size + rank);
        }
        MPI_File_get_position(file, &position);
        CHECK(position == (MPI_Offset)FORMS * COUNT);
        settle(file);
    }

    int total = 2 * FORMS * COUNT * size, *all = allocate(total + 5, sizeof(int));
    view_as(file, MPI_INT, "native");
    MPI_File_read(file, all, total + 5, MPI_INT, &status);
    CHECK(count_in(&status, MPI_INT) == total);
    for (int i = 0; i < total; i++)
        CHECK(all[i] == i);
    free(all);
    MPI_File_close(&file);
}

static void the_shared_pointer(void)
{
    MPI_File file = open_file(WORLD, "shared", SCRATCH);
    MPI_Status status;
    MPI_Request request;
    MPI_Offset position;
    int ordered = size * (size - 1), *own = allocate(size + 2, sizeof(int)), sum = 0;
    view_as(file, MPI_INT, "native");
    for (int i = 0; i < size + 2; i++)
        own[i] = rank;
    MPI_File_write_ordered(file, own, rank, MPI_INT, &status);
    MPI_File_write_ordered_begin(file, own, rank, MPI_INT);
    MPI_File_write_ordered_end(file, own, &status);
    CHECK(count_in(&status, MPI_INT) == rank);
    MPI_Barrier(WORLD);
    for (int i = 0; i < 10; i++) {
        MPI_File_write_shared(file, own, 2, MPI_INT, &status);
        MPI_File_iwrite_shared(file, own, 2, MPI_INT, &request);
        MPI_Wait(&request, &status);
    }
    settle(file);
    MPI_File_get_position_shared(file, &position);
    CHECK(position == ordered + 40 * size);

    MPI_Barrier(WORLD);
    MPI_File_seek_shared(file, -40L * size, MPI_SEEK_END);
    for (int i = 0; i < 20; i++) {
        MPI_File_read_shared(file, own, 2, MPI_INT, &status);
        CHECK(own[0] == own[1] && count_in(&status, MPI_INT) == 2);
        sum += own[0];
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == 10 * ordered);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    for (int turn = 0; turn < 2; turn++) {
        memset(own, -1, size * sizeof(int));
        MPI_File_read_ordered(file, own, rank, MPI_INT, &status);
        for (int i = 0; i < size; i++)
            CHECK(own[i] == (i < rank ? rank : -1));
    }
    free(own);
    MPI_File_close(&file);
}

static void sizes_and_modes(void)
{
    MPI_File file = open_file(WORLD, "kept", MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY);
    MPI_Offset bytes;
    int flag;
    MPI_File_preallocate(file, 100);
    MPI_File_preallocate(file, 10);
    MPI_File_get_size(file, &bytes);
    CHECK(bytes == 100);
    MPI_Barrier(WORLD);
    MPI_File_set_size(file, 40);
    MPI_File_set_atomicity(file, true);
    MPI_File_get_atomicity(file, &flag);
    CHECK(flag);
    MPI_File_write_at(file, 0, "text", 4, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    FAILS(MPI_File_read(file, &flag, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ACCESS);
    MPI_File_close(&file);

    FAILS(MPI_File_open(WORLD, "kept", SCRATCH | MPI_MODE_EXCL, MPI_INFO_NULL, &file),
          MPI_ERR_FILE_EXISTS);
    FAILS(MPI_File_open(WORLD, "kept", MPI_MODE_CREATE, MPI_INFO_NULL, &file), MPI_ERR_AMODE);
    file = open_file(WORLD, "kept", MPI_MODE_RDONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE);
    MPI_File_get_position(file, &bytes);
    CHECK(bytes == 40);
    MPI_File_get_position_shared(file, &bytes);
    CHECK(bytes == 40);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    FAILS(MPI_File_write(file, &flag, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY);
    MPI_File_close(&file);
    MPI_Barrier(WORLD);
    FAILS(MPI_File_open(WORLD, "kept", MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
          MPI_ERR_NO_SUCH_FILE);
}

static void deleting_after_a_change_of_directory(void)
{
    char directory[] = "elsewhereXXXXXX";
    MPI_File scratch = open_file(WORLD, "namesake", SCRATCH);
    CHECK(mkdtemp(directory) && chdir(directory) == 0);
    MPI_File kept = open_file(MPI_COMM_SELF, "namesake", MPI_MODE_CREATE | MPI_MODE_WRONLY);
    MPI_File_close(&kept);
    MPI_File_close(&scratch);
    CHECK(!is_muster() || access("../namesake", F_OK) < 0);
    CHECK(unlink("namesake") == 0 || !is_muster());
    CHECK(chdir("..") == 0 && rmdir(directory) == 0);
}

/* A representation in which an int takes one byte. */
static int narrow_extent(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    *extent = 1;
    return MPI_SUCCESS;
}

static int widen(void *ints, MPI_Datatype type, int count, void *bytes, MPI_Offset first,
                 void *state)
{
    for (int i = 0; i < count; i++)
        ((int *)ints)[first + i] = ((unsigned char *)bytes)[i];
    return MPI_SUCCESS;
}

static int narrow(void *ints, MPI_Datatype type, int count, void *bytes, MPI_Offset first,
                  void *state)
{
    for (int i = 0; i < count; i++)
        ((unsigned char *)bytes)[i] = (unsigned char)((int *)ints)[first + i];
    return MPI_SUCCESS;
}

/* Writes two numbers to every other place in the file, and compares the last one's bytes. */
static void check_representation(const char *name, MPI_Datatype type, const void *pair,
                                 const char *last, int width)
{
    MPI_File file = open_file(WORLD, name, SCRATCH);
    MPI_Datatype alternate;
    MPI_Aint extent;
    MPI_Status status;
    char back[2 * sizeof(long)] = "", raw[8];
    int bytes;
    MPI_Type_size(type, &bytes);
    MPI_Type_vector(2, 1, 2, type, &alternate);
    MPI_Type_commit(&alternate);
    MPI_File_set_view(file, 100L * rank, type, alternate, name, MPI_INFO_NULL);
    MPI_File_get_type_extent(file, alternate, &extent);
    CHECK(extent == 3L * width);
    MPI_Type_free(&alternate);
    MPI_File_write(file, pair, 2, type, &status);
    CHECK(count_in(&status, type) == 2);
    MPI_File_read_at(file, 0, back, 2, type, &status);
    CHECK(count_in(&status, type) == 2 && memcmp(back, pair, (size_t)2 * bytes) == 0);
    view_as(file, MPI_BYTE, "native");
    MPI_File_read_at(file, 100L * rank + 2L * width, raw, width, MPI_BYTE, &status);
    CHECK(memcmp(raw, last, width) == 0);
    MPI_File_close(&file);
}

static void external32(void)
{
    check_representation("external32", MPI_DOUBLE, (double[]){ 1, -2 }, "\xc0\0\0\0\0\0\0\0", 8);
    if (is_muster()) /* MPICH's files keep a long at its own size */
        check_representation("external32", MPI_LONG, (long[]){ 1, -2 }, "\xff\xff\xff\xfe", 4);
}

/* `values` has two elements that just fit external32, and then two that just do not. */
static void check_narrowing(MPI_Datatype type, const void *values)
{
    MPI_File file = open_file(WORLD, "narrowing", SCRATCH);
    MPI_Aint lb, extent, position = 0;
    MPI_Offset pointer;
    char back[64] = "", packed[64] = "";
    MPI_Type_get_extent(type, &lb, &extent);
    MPI_File_set_view(file, 100L * rank, type, type, "external32", MPI_INFO_NULL);
    MPI_File_write(file, values, 2, type, MPI_STATUS_IGNORE);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    for (int first = 1; first <= 3; first += 2) {
        const char *bad = (const char *)values + first * extent;
        int count = first == 1 ? 2 : 1;
        FAILS(MPI_File_write_at(file, 0, bad, count, type, MPI_STATUS_IGNORE), MPI_ERR_CONVERSION);
        FAILS(MPI_File_write(file, bad, count, type, MPI_STATUS_IGNORE), MPI_ERR_CONVERSION);
        FAILS(MPI_File_write_ordered(file, bad, count, type, MPI_STATUS_IGNORE),
              MPI_ERR_CONVERSION);
        FAILS(MPI_Pack_external("external32", bad, count, type, packed, sizeof packed, &position),
              MPI_ERR_CONVERSION);
    }
    CHECK(position == 0 && memcmp(packed, back, sizeof back) == 0);
    MPI_File_get_position(file, &pointer);
    CHECK(pointer == 2);
    MPI_File_get_position_shared(file, &pointer);
    CHECK(pointer == 0);
    CHECK(MPI_File_read_at(file, 0, back, 2, type, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    CHECK(memcmp(back, values, 2 * extent) == 0);
    MPI_File_close(&file);
}

/* A quad has more precision than an x86 long double, and so a little more range at each end. */
static void check_widest_reals(void)
{
    unsigned char third[16] = { 0x3f, 0xfd }, largest[16] = { 0x7f, 0xfe },
                  least[16] = { [15] = 1 };
    long double value;
    memset(third + 2, 0x55, 14);
    memset(largest + 2, 0xff, 14);
    MPI_Unpack_external("external32", third, 16, &(MPI_Aint){ 0 }, &value, 1, MPI_LONG_DOUBLE);
    CHECK(value == 1.0L / 3);
    for (int i = 0; i < 2; i++)
        FAILS(MPI_Unpack_external("external32", i ? largest : least, 16, &(MPI_Aint){ 0 }, &value,
                                  1, MPI_LONG_DOUBLE),
              LDBL_MANT_DIG == 113 ? MPI_SUCCESS : MPI_ERR_CONVERSION);
}

static void values_that_do_not_fit_external32(void)
{
    static const struct {
        long value;
        int index, padding;
    } pairs[] = { { INT_MIN, 1, 0 }, { INT_MAX, 2, 0 }, { LONG_MIN, 3, 0 }, { LONG_MAX, 4, 0 } };
    if (!is_muster())
        return;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    check_narrowing(MPI_LONG, (long[]){ INT_MIN, INT_MAX, INT_MIN - 1L, INT_MAX + 1L });
    check_narrowing(MPI_UNSIGNED_LONG, (unsigned long[]){ 0, UINT_MAX, UINT_MAX + 1UL, ULONG_MAX });
    check_narrowing(MPI_WCHAR, (wchar_t[]){ 1, 0xffff, 0x10000, (wchar_t)-1 });
    check_narrowing(MPI_LONG_INT, pairs);
    check_widest_reals();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static void the_programs_own_representation(void)
{
    CHECK(MPI_Register_datarep("narrow", widen, narrow, narrow_extent, NULL) == MPI_SUCCESS);
    FAILS(MPI_Register_datarep("narrow", widen, narrow, narrow_extent, NULL), MPI_ERR_DUP_DATAREP);
    check_representation("narrow", MPI_INT, (int[]){ 1, 'z' }, "z", 1);
}

static void a_full_disk_is_an_error(void)
{
    MPI_File file = open_file(WORLD, "/dev/full", MPI_MODE_WRONLY);
    MPI_Request request;
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    FAILS(MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    FAILS(MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    int error = MPI_File_iwrite_all(file, &rank, 1, MPI_INT, &request);
    FAILS(error ? error : MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE);
    CHECK(MPI_File_close(&file) == MPI_SUCCESS);
}

static void a_short_write_is_an_error(void)
{
    static const char data[3000];
    MPI_File file = open_file(WORLD, "short", SCRATCH);
    MPI_Status status;
    struct rlimit before;
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    signal(SIGXFSZ, SIG_IGN);
    CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1000, before.rlim_max }) == 0);
    int written = MPI_File_write(file, data, sizeof data, MPI_BYTE, &status);
    int resized = MPI_File_set_size(file, sizeof data);
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0);
    FAILS(written, MPI_ERR_IO);
    FAILS(resized, MPI_ERR_IO);
    CHECK(count_in(&status, MPI_BYTE) == 1000);
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(every_form_through_a_view),
        CASE(the_shared_pointer),
        CASE(sizes_and_modes),
        CASE(deleting_after_a_change_of_directory),
        CASE(external32),
        CASE(values_that_do_not_fit_external32),
        CASE(the_programs_own_representation),
        CASE(a_full_disk_is_an_error),
        CASE(a_short_write_is_an_error),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
