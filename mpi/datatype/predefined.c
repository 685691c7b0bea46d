/* predefined.c - the table of predefined datatypes. Fortran's sizes are gfortran's defaults. */
#include <limits.h>
#include <stdalign.h>

#include "mpi/datatype/datatype.h"

struct row {
    MPI_Datatype handle;
    const char *name;
    size_t extent, alignment;
    enum element element;
    enum category category;
    size_t value_size, index_offset, index_size; /* of a pair */
};

#define WIDTH_STEP(Type) ((sizeof(Type) > 1) + (sizeof(Type) > 2) + (sizeof(Type) > 4))
#define ROW(id, text, Type, held_as, group)                                                        \
    .handle = (id), .name = (text), .extent = sizeof(Type), .alignment = alignof(Type),            \
    .element = (held_as), .category = (group)

/* clang-format off */
#define SIGNED(id, Type) { ROW(id, #id, Type, ELEMENT_I8 + WIDTH_STEP(Type), CATEGORY_INTEGER) }
#define UNSIGNED(id, Type) { ROW(id, #id, Type, ELEMENT_U8 + WIDTH_STEP(Type), CATEGORY_INTEGER) }
#define LOGICAL(id, Type) { ROW(id, #id, Type, ELEMENT_U8 + WIDTH_STEP(Type), CATEGORY_LOGICAL) }
#define FLOATING(id, Type, held_as) { ROW(id, #id, Type, ELEMENT_##held_as, CATEGORY_FLOATING) }
#define COMPLEX(id, Type, held_as) { ROW(id, #id, Type, ELEMENT_##held_as##_COMPLEX, CATEGORY_COMPLEX) }
#define PAIR(id, pair, held_as)                                                                    \
    { ROW(id, #id, struct pair, ELEMENT_##held_as, CATEGORY_PAIR),                                 \
      .value_size = sizeof((struct pair){ 0 }.value),                                              \
      .index_offset = offsetof(struct pair, index),                                                \
      .index_size = sizeof((struct pair){ 0 }.index) }
/* Can be moved but not reduced. */
#define OPAQUE(id, bytes, aligned)                                                                 \
    { .handle = (id), .name = #id, .extent = (bytes), .alignment = (aligned) }
/* clang-format on */

static const struct row rows[] = {
    { ROW(MPI_BYTE, "MPI_BYTE", uint8_t, ELEMENT_U8, CATEGORY_BYTE) },
    /* The standard does not reduce MPI_CHAR, but programs do. */
    { ROW(MPI_CHAR, "MPI_CHAR", char, CHAR_MIN < 0 ? ELEMENT_I8 : ELEMENT_U8, CATEGORY_INTEGER) },
    SIGNED(MPI_SIGNED_CHAR, signed char),
    SIGNED(MPI_SHORT, short),
    SIGNED(MPI_INT, int),
    SIGNED(MPI_LONG, long),
    SIGNED(MPI_LONG_LONG, long long),
    SIGNED(MPI_INT8_T, int8_t),
    SIGNED(MPI_INT16_T, int16_t),
    SIGNED(MPI_INT32_T, int32_t),
    SIGNED(MPI_INT64_T, int64_t),
    SIGNED(MPI_AINT, MPI_Aint),
    SIGNED(MPI_COUNT, MPI_Count),
    SIGNED(MPI_OFFSET, MPI_Offset),
    SIGNED(MPI_INTEGER, int),
    SIGNED(MPI_INTEGER1, int8_t),
    SIGNED(MPI_INTEGER2, int16_t),
    SIGNED(MPI_INTEGER4, int32_t),
    SIGNED(MPI_INTEGER8, int64_t),
    UNSIGNED(MPI_UNSIGNED_CHAR, unsigned char),
    UNSIGNED(MPI_UNSIGNED_SHORT, unsigned short),
    UNSIGNED(MPI_UNSIGNED, unsigned),
    UNSIGNED(MPI_UNSIGNED_LONG, unsigned long),
    UNSIGNED(MPI_UNSIGNED_LONG_LONG, unsigned long long),
    UNSIGNED(MPI_UINT8_T, uint8_t),
    UNSIGNED(MPI_UINT16_T, uint16_t),
    UNSIGNED(MPI_UINT32_T, uint32_t),
    UNSIGNED(MPI_UINT64_T, uint64_t),
    LOGICAL(MPI_C_BOOL, bool),
    LOGICAL(MPI_CXX_BOOL, bool),
    LOGICAL(MPI_LOGICAL, int),
    LOGICAL(MPI_LOGICAL1, int8_t),
    LOGICAL(MPI_LOGICAL2, int16_t),
    LOGICAL(MPI_LOGICAL4, int32_t),
    LOGICAL(MPI_LOGICAL8, int64_t),
    FLOATING(MPI_FLOAT, float, FLOAT),
    FLOATING(MPI_DOUBLE, double, DOUBLE),
    FLOATING(MPI_LONG_DOUBLE, long double, LONG_DOUBLE),
    FLOATING(MPI_REAL, float, FLOAT),
    FLOATING(MPI_REAL4, float, FLOAT),
    FLOATING(MPI_REAL8, double, DOUBLE),
    FLOATING(MPI_DOUBLE_PRECISION, double, DOUBLE),
    COMPLEX(MPI_C_FLOAT_COMPLEX, float _Complex, FLOAT),
    COMPLEX(MPI_C_DOUBLE_COMPLEX, double _Complex, DOUBLE),
    COMPLEX(MPI_C_LONG_DOUBLE_COMPLEX, long double _Complex, LONG_DOUBLE),
    COMPLEX(MPI_CXX_FLOAT_COMPLEX, float _Complex, FLOAT),
    COMPLEX(MPI_CXX_DOUBLE_COMPLEX, double _Complex, DOUBLE),
    COMPLEX(MPI_CXX_LONG_DOUBLE_COMPLEX, long double _Complex, LONG_DOUBLE),
    COMPLEX(MPI_COMPLEX, float _Complex, FLOAT),
    COMPLEX(MPI_COMPLEX8, float _Complex, FLOAT),
    COMPLEX(MPI_COMPLEX16, double _Complex, DOUBLE),
    COMPLEX(MPI_DOUBLE_COMPLEX, double _Complex, DOUBLE),
    PAIR(MPI_FLOAT_INT, float_int, FLOAT_INT),
    PAIR(MPI_DOUBLE_INT, double_int, DOUBLE_INT),
    PAIR(MPI_LONG_INT, long_int, LONG_INT),
    PAIR(MPI_2INT, int_int, INT_INT),
    PAIR(MPI_SHORT_INT, short_int, SHORT_INT),
    PAIR(MPI_LONG_DOUBLE_INT, long_double_int, LONG_DOUBLE_INT),
    PAIR(MPI_2INTEGER, int_int, INT_INT),
    PAIR(MPI_2REAL, float_float, FLOAT_FLOAT),
    PAIR(MPI_2DOUBLE_PRECISION, double_double, DOUBLE_DOUBLE),
    OPAQUE(MPI_PACKED, 1, 1),
    OPAQUE(MPI_CHARACTER, 1, 1),
    OPAQUE(MPI_WCHAR, sizeof(wchar_t), alignof(wchar_t)),
    OPAQUE(MPI_REAL2, 2, 2),
    OPAQUE(MPI_COMPLEX4, 4, 2),
    OPAQUE(MPI_LOGICAL16, 16, 16),
    OPAQUE(MPI_INTEGER16, 16, 16),
    OPAQUE(MPI_REAL16, 16, 16),
    OPAQUE(MPI_COMPLEX32, 32, 16),
};

static struct datatype types[COUNT_OF(rows)];
static struct block pair_blocks[ELEMENT_COUNT][2];

struct datatype *datatype_byte = &types[0];

/* The padding in a pair is not data. */
static void lay_out_pair(struct datatype *type, const struct row *row)
{
    type->size = row->value_size + row->index_size;
    type->gapless = row->index_offset == row->value_size;
    type->dense = type->size == row->extent;
    type->repeats = 1;
    type->block_count = 2;
    type->blocks = pair_blocks[row->element];
    type->blocks[0] = (struct block){ .bytes = row->value_size, .type = datatype_byte };
    type->blocks[1] = (struct block){ (MPI_Aint)row->index_offset, row->index_size, row->value_size,
                                      datatype_byte };
}

void datatypes_predefine(void)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct row *row = &rows[i];
        types[i] = (struct datatype){
            .handle = row->handle,
            .size = row->extent,
            .extent = (MPI_Aint)row->extent,
            .gapless = true,
            .dense = true,
            .committed = true,
            .references = 1,
            .alignment = row->alignment,
            .name = row->name,
            .element = row->element,
            .category = row->category,
        };
        if (row->category == CATEGORY_PAIR)
            lay_out_pair(&types[i], row);
        handle_predefine(row->handle, HANDLE_DATATYPE, &types[i]);
    }
}
