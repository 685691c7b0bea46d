/* Long reductions, which use the CPU's widest vectors, against the same one element at a time. */
#include "harness.h"

enum { COUNT = 1003, ARITHMETIC_OPS = 4 };

static const MPI_Op ops[] = { MPI_SUM, MPI_PROD, MPI_MIN,  MPI_MAX, MPI_LAND,
                              MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR };

/* Clearing a bit of each number's exponent keeps out NaNs, whose payloads may differ. */
static void compare(MPI_Datatype type, int op_count, bool is_floating)
{
    static uint64_t left[COUNT], right[COUNT], whole[COUNT];
    uint64_t state = (uint64_t)number_from("SEED");
    unsigned char *a = (unsigned char *)left, *b = (unsigned char *)right;
    int width;
    MPI_Type_size(type, &width);
    for (int op = 0; op < op_count; op++) {
        for (int i = 0; i < COUNT * width; i++) {
            int mask = i / width % 7 == 0 ? 0 : is_floating && i % width == width - 1 ? 0xef : 0xff;
            a[i] = (unsigned char)(random_below(&state, 256) & mask);
            b[i] = (unsigned char)(random_below(&state, 256) & (i / width % 14 ? mask | !mask : 0));
        }
        memcpy(whole, b, sizeof whole);
        MPI_Reduce_local(a, whole, COUNT, type, ops[op]);
        for (int i = 0; i < COUNT * width; i += width)
            MPI_Reduce_local(a + i, b + i, 1, type, ops[op]);
        CHECK(memcmp(whole, b, sizeof whole) == 0);
    }
}

static void integers(void)
{
    const MPI_Datatype types[] = { MPI_INT8_T,  MPI_INT16_T,  MPI_INT32_T,  MPI_INT64_T,
                                   MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T };
    for (int i = 0; i < COUNT_OF(types); i++)
        compare(types[i], COUNT_OF(ops), false);
}

static void floating_point(void)
{
    const MPI_Datatype types[] = { MPI_FLOAT, MPI_DOUBLE, MPIX_C_FLOAT16, MPIX_BFLOAT16 };
    for (int i = 0; i < COUNT_OF(types); i++)
        compare(types[i], ARITHMETIC_OPS, true);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = { CASE(integers), CASE(floating_point) };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
