/* op_kernels.c - the predefined reduction operations, with a loop for each C type.
 *
 * OPERATIONS lists them, and gives each a family and a C operator. A family, such as ARITHMETIC,
 * lists the types that it covers and the expression for each. The lists are expanded twice: with
 * KERNEL to define the functions, and with ENTRY to fill the table of them.
 *
 * On x86-64 each loop is compiled three times, for the baseline, AVX2 and AVX-512, and the choice
 * is made at run time. One build thus runs on any CPU. */
#include "mpi/datatype/half.h"
#include "mpi/datatype/op.h"

#ifdef __clang__ /* it warns of loops that cannot be vectorised, such as long double's */
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

/* "omp simd" lets the compiler vectorise the loop even though `out` may be one of the inputs. It
 * needs no OpenMP library. */
#define LOOP(name, attributes, Type, expression)                                                   \
    attributes static void name(void *out, const void *left, const void *right, size_t count)      \
    {                                                                                              \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++)                                     \
        {                                                                                          \
            Type a = ((const Type *)left)[i], b = ((const Type *)right)[i];                        \
            ((Type *)out)[i] = (expression);                                                       \
        }                                                                                          \
    }

#ifdef __x86_64__
enum { WIDE_VECTOR_MIN_SIZE = 256 }; /* shorter arrays, in bytes, use the baseline loop */

static bool has_avx2, has_avx512; /* facts about the CPU, and so the same for the whole process */

static void detect_cpu_features(void)
{
    has_avx2 = __builtin_cpu_supports("avx2");
    has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
}

#define KERNEL(op, held_as, Type, expression)                                                      \
    LOOP(op##_##held_as##_plain, , Type, expression)                                               \
    LOOP(op##_##held_as##_avx2, __attribute__((target("avx2"))), Type, expression)                 \
    LOOP(op##_##held_as##_avx512, __attribute__((target("avx512bw,avx512dq"))), Type, expression)  \
    static void op##_##held_as(void *out, const void *left, const void *right, size_t count)       \
    {                                                                                              \
        if (sizeof(Type) > 8 || count < WIDE_VECTOR_MIN_SIZE / sizeof(Type) || !has_avx2)          \
            op##_##held_as##_plain(out, left, right, count);                                       \
        else if (has_avx512)                                                                       \
            op##_##held_as##_avx512(out, left, right, count);                                      \
        else                                                                                       \
            op##_##held_as##_avx2(out, left, right, count);                                        \
    }
#else /* every 64-bit Arm CPU has NEON, so one version is enough */
static void detect_cpu_features(void)
{
}

#define KERNEL(op, held_as, Type, expression) LOOP(op##_##held_as, , Type, expression)
#endif

#define ENTRY(op, held_as, Type, expression) [ELEMENT_##held_as] = op##_##held_as,

/* Each list applies X, which is KERNEL or ENTRY, to a family of types. */
/* clang-format off */
#define INTEGERS(X, op, e)                                                                         \
    X(op, I8, int8_t, e) X(op, I16, int16_t, e) X(op, I32, int32_t, e) X(op, I64, int64_t, e)      \
    X(op, U8, uint8_t, e) X(op, U16, uint16_t, e) X(op, U32, uint32_t, e) X(op, U64, uint64_t, e)
#define HUGE_INTEGERS(X, op, e) X(op, I128, __int128, e) X(op, U128, unsigned __int128, e)
#define FLOATS(X, op, e)                                                                           \
    X(op, FLOAT, float, e) X(op, DOUBLE, double, e) X(op, LONG_DOUBLE, long double, e)             \
    X(op, QUAD, quad, e)
#define COMPLEXES(X, op, e)                                                                        \
    X(op, FLOAT_COMPLEX, float _Complex, e) X(op, DOUBLE_COMPLEX, double _Complex, e)              \
    X(op, LONG_DOUBLE_COMPLEX, long double _Complex, e) X(op, QUAD_COMPLEX, quad_complex, e)
#define PAIRS(X, op, e)                                                                            \
    X(op, FLOAT_INT, struct float_int, e) X(op, DOUBLE_INT, struct double_int, e)                  \
    X(op, LONG_INT, struct long_int, e) X(op, INT_INT, struct int_int, e)                          \
    X(op, SHORT_INT, struct short_int, e) X(op, LONG_DOUBLE_INT, struct long_double_int, e)        \
    X(op, FLOAT_FLOAT, struct float_float, e) X(op, DOUBLE_DOUBLE, struct double_double, e)

/* Integers are computed as unsigned, because signed overflow is undefined in C. */
#define ARITHMETIC(X, op, OP)                                                                      \
    INTEGERS(X, op, (uint64_t)a OP (uint64_t)b) HUGE_INTEGERS(X, op, (unsigned __int128)a OP b)    \
    FLOATS(X, op, a OP b) COMPLEXES(X, op, a OP b)                                                 \
    X(op, HALF, uint16_t, half_narrow(half_widen(a) OP half_widen(b)))                             \
    X(op, HALF_COMPLEX, struct half_complex,                                                       \
      half_complex_narrow(half_complex_widen(a) OP half_complex_widen(b)))                         \
    X(op, BFLOAT, uint16_t, bfloat_narrow(bfloat_widen(a) OP bfloat_widen(b)))
#define ALL_INTEGERS(X, op, e) INTEGERS(X, op, e) HUGE_INTEGERS(X, op, e)
#define EXTREME(X, op, OP)                                                                         \
    ALL_INTEGERS(X, op, b OP a ? b : a) FLOATS(X, op, b OP a ? b : a)                              \
    X(op, HALF, uint16_t, half_widen(b) OP half_widen(a) ? b : a)                                  \
    X(op, BFLOAT, uint16_t, bfloat_widen(b) OP bfloat_widen(a) ? b : a)
#define LOGICAL(X, op, OP) ALL_INTEGERS(X, op, (a != 0) OP (b != 0))
#define BITWISE(X, op, OP) ALL_INTEGERS(X, op, a OP b)
#define LOCATION(X, op, OP)                                                                        \
    PAIRS(X, op, b.value OP a.value || (b.value == a.value && b.index < a.index) ? b : a)

/* The categories of type that the standard allows for each family. */
#define ARITHMETIC_TAKES (CATEGORY_INTEGER | CATEGORY_FLOATING | CATEGORY_COMPLEX)
#define EXTREME_TAKES (CATEGORY_INTEGER | CATEGORY_FLOATING)
#define LOGICAL_TAKES (CATEGORY_INTEGER | CATEGORY_LOGICAL)
#define BITWISE_TAKES CATEGORY_INTEGER
#define LOCATION_TAKES CATEGORY_PAIR

#define OPERATIONS(X)                                                                              \
    X(SUM, ARITHMETIC, +) X(PROD, ARITHMETIC, *) X(MIN, EXTREME, <) X(MAX, EXTREME, >)             \
    X(LAND, LOGICAL, &) X(LOR, LOGICAL, |) X(LXOR, LOGICAL, ^)                                     \
    X(BAND, BITWISE, &) X(BOR, BITWISE, |) X(BXOR, BITWISE, ^)                                     \
    X(MINLOC, LOCATION, <) X(MAXLOC, LOCATION, >)

#define DEFINE_KERNELS(op, FAMILY, OP) FAMILY(KERNEL, reduce_##op, OP)
#define DEFINE_ROW(op, FAMILY, OP)                                                                 \
    { MPI_##op, "MPI_" #op, FAMILY##_TAKES, { FAMILY(ENTRY, reduce_##op, OP) } },

OPERATIONS(DEFINE_KERNELS)

static const struct op_kernels rows[] = {
    OPERATIONS(DEFINE_ROW)
    { .handle = MPI_REPLACE, .name = "MPI_REPLACE" },
    { .handle = MPI_NO_OP, .name = "MPI_NO_OP" },
};
/* clang-format on */

void op_predefine_all(void)
{
    static struct op ops[COUNT_OF(rows)];
    detect_cpu_features();
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        ops[i] = (struct op){ .object.references = 1,
                              .commutes = rows[i].categories,
                              .kernels = &rows[i] };
        object_predefine(&ops[i], HANDLE_OP, rows[i].handle, rows[i].name);
    }
}
