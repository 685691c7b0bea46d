/* element.h - classifies the predefined datatypes, for reductions and conversions. */
#pragma once

#include <float.h>

/* IEEE binary128, which is Fortran's REAL*16 and external32's long double. */
#if LDBL_MANT_DIG == 113
typedef long double quad;
typedef long double _Complex quad_complex;
#else
typedef __float128 quad;
typedef float _Complex __attribute__((mode(TC))) quad_complex;
#endif

/* The C type that holds a predefined datatype. Datatypes with the same one, such as MPI_INT and
 * MPI_INTEGER, share their reduction kernels. */
enum element {
    ELEMENT_NONE, /* it cannot be reduced */
    /* The integers are in order of width, so that adding log2 of a size finds one. */
    ELEMENT_I8,
    ELEMENT_I16,
    ELEMENT_I32,
    ELEMENT_I64,
    ELEMENT_I128,
    ELEMENT_U8,
    ELEMENT_U16,
    ELEMENT_U32,
    ELEMENT_U64,
    ELEMENT_U128,
    ELEMENT_HALF,
    ELEMENT_BFLOAT,
    ELEMENT_QUAD,
    ELEMENT_FLOAT,
    ELEMENT_DOUBLE,
    ELEMENT_LONG_DOUBLE,
    ELEMENT_HALF_COMPLEX,
    ELEMENT_QUAD_COMPLEX,
    ELEMENT_FLOAT_COMPLEX,
    ELEMENT_DOUBLE_COMPLEX,
    ELEMENT_LONG_DOUBLE_COMPLEX,
    ELEMENT_FLOAT_INT,
    ELEMENT_DOUBLE_INT,
    ELEMENT_LONG_INT,
    ELEMENT_INT_INT,
    ELEMENT_SHORT_INT,
    ELEMENT_LONG_DOUBLE_INT,
    ELEMENT_FLOAT_FLOAT,
    ELEMENT_DOUBLE_DOUBLE,
    ELEMENT_COUNT
};

/* The groups of types by which the standard says which operations apply to which types. */
enum element_category {
    CATEGORY_INTEGER = 1 << 0,
    CATEGORY_FLOATING = 1 << 1,
    CATEGORY_COMPLEX = 1 << 2,
    CATEGORY_LOGICAL = 1 << 3,
    CATEGORY_PAIR = 1 << 4,
};

/* The operands of MPI_MINLOC and MPI_MAXLOC. */
#define DECLARE_PAIR(name, Value, Index)                                                           \
    struct name {                                                                                  \
        Value value;                                                                               \
        Index index;                                                                               \
    }

DECLARE_PAIR(float_int, float, int);
DECLARE_PAIR(double_int, double, int);
DECLARE_PAIR(long_int, long, int);
DECLARE_PAIR(int_int, int, int);
DECLARE_PAIR(short_int, short, int);
DECLARE_PAIR(long_double_int, long double, int);
DECLARE_PAIR(float_float, float, float);
DECLARE_PAIR(double_double, double, double);
