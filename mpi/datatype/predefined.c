/* predefined.c - the table of predefined datatypes. Fortran's sizes are gfortran's defaults. */
#include <limits.h>
#include <stdalign.h>

#include "mpi/datatype/datatype.h"

_Static_assert(sizeof(long) == 8, "the table is for 64-bit machines");

struct row {
    MPI_Datatype handle;
    const char *name;
    size_t extent, alignment;
    enum element element;
    enum element_category category;
    size_t external_size;      /* 0 if the size is the same in external32 */
    MPI_Datatype value, index; /* the members of a pair */
    size_t index_offset;
};

/* The distance from ELEMENT_I8 or ELEMENT_U8 to the integer of this width. */
#define WIDTH_STEP(Type) __builtin_ctz(sizeof(Type))
#define ROW(id, text, Type, held_as, group)                                                        \
    .handle = (id), .name = (text), .extent = sizeof(Type), .alignment = alignof(Type),            \
    .element = (held_as), .category = (group)

/* clang-format off */
#define SIGNED(id, Type) { ROW(id, #id, Type, ELEMENT_I8 + WIDTH_STEP(Type), CATEGORY_INTEGER) }
#define UNSIGNED(id, Type) { ROW(id, #id, Type, ELEMENT_U8 + WIDTH_STEP(Type), CATEGORY_INTEGER) }
#define LOGICAL(id, Type) { ROW(id, #id, Type, ELEMENT_U8 + WIDTH_STEP(Type), CATEGORY_LOGICAL) }
#define FLOATING(id, Type, held_as) { ROW(id, #id, Type, ELEMENT_##held_as, CATEGORY_FLOATING) }
#define COMPLEX(id, Type, held_as) { ROW(id, #id, Type, ELEMENT_##held_as##_COMPLEX, CATEGORY_COMPLEX) }
#define PAIR(id, pair, held_as, first, second)                                                     \
    { ROW(id, #id, struct pair, ELEMENT_##held_as, CATEGORY_PAIR),                                 \
      .value = (first), .index = (second), .index_offset = offsetof(struct pair, index) }
/* Open MPI reduces Fortran's sized logicals as integers too. */
#define SIZED_LOGICAL(id, Type)                                                                    \
    { ROW(id, #id, Type, ELEMENT_I8 + WIDTH_STEP(Type), CATEGORY_LOGICAL | CATEGORY_INTEGER) }
/* clang-format on */

/* MPI_BYTE comes first, for datatype_byte, and a pair comes after its members. */
static const struct row rows[] = {
    /* The standard allows few reductions of bytes and none of characters, but programs use them. */
    UNSIGNED(MPI_BYTE, uint8_t),
    { ROW(MPI_CHAR, "MPI_CHAR", char, CHAR_MIN < 0 ? ELEMENT_I8 : ELEMENT_U8, CATEGORY_INTEGER) },
    SIGNED(MPI_SIGNED_CHAR, signed char),
    SIGNED(MPI_SHORT, short),
    SIGNED(MPI_INT, int),
    { ROW(MPI_LONG, "MPI_LONG", long, ELEMENT_I64, CATEGORY_INTEGER), .external_size = 4 },
    SIGNED(MPI_LONG_LONG_INT, long long),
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
    SIGNED(MPI_INTEGER16, __int128),
    UNSIGNED(MPI_UNSIGNED_CHAR, unsigned char),
    UNSIGNED(MPI_UNSIGNED_SHORT, unsigned short),
    UNSIGNED(MPI_UNSIGNED, unsigned),
    { ROW(MPI_UNSIGNED_LONG, "MPI_UNSIGNED_LONG", long, ELEMENT_U64, CATEGORY_INTEGER),
      .external_size = 4 },
    UNSIGNED(MPI_UNSIGNED_LONG_LONG, unsigned long long),
    UNSIGNED(MPI_UINT8_T, uint8_t),
    UNSIGNED(MPI_UINT16_T, uint16_t),
    UNSIGNED(MPI_UINT32_T, uint32_t),
    UNSIGNED(MPI_UINT64_T, uint64_t),
    LOGICAL(MPI_C_BOOL, bool),
    LOGICAL(MPI_CXX_BOOL, bool),
    LOGICAL(MPI_LOGICAL, int),
    SIZED_LOGICAL(MPI_LOGICAL1, int8_t),
    SIZED_LOGICAL(MPI_LOGICAL2, int16_t),
    SIZED_LOGICAL(MPI_LOGICAL4, int32_t),
    SIZED_LOGICAL(MPI_LOGICAL8, int64_t),
    SIZED_LOGICAL(MPI_LOGICAL16, __int128),
    FLOATING(MPIX_C_FLOAT16, uint16_t, HALF),
    FLOATING(MPIX_BFLOAT16, uint16_t, BFLOAT),
    FLOATING(MPI_REAL2, uint16_t, HALF),
    FLOATING(MPI_REAL16, quad, QUAD),
    FLOATING(MPI_FLOAT, float, FLOAT),
    FLOATING(MPI_DOUBLE, double, DOUBLE),
    FLOATING(MPI_LONG_DOUBLE, long double, LONG_DOUBLE),
    FLOATING(MPI_REAL, float, FLOAT),
    FLOATING(MPI_REAL4, float, FLOAT),
    FLOATING(MPI_REAL8, double, DOUBLE),
    FLOATING(MPI_DOUBLE_PRECISION, double, DOUBLE),
    COMPLEX(MPI_C_COMPLEX, float _Complex, FLOAT),
    COMPLEX(MPI_C_DOUBLE_COMPLEX, double _Complex, DOUBLE),
    COMPLEX(MPI_C_LONG_DOUBLE_COMPLEX, long double _Complex, LONG_DOUBLE),
    COMPLEX(MPI_CXX_FLOAT_COMPLEX, float _Complex, FLOAT),
    COMPLEX(MPI_CXX_DOUBLE_COMPLEX, double _Complex, DOUBLE),
    COMPLEX(MPI_CXX_LONG_DOUBLE_COMPLEX, long double _Complex, LONG_DOUBLE),
    COMPLEX(MPI_COMPLEX, float _Complex, FLOAT),
    COMPLEX(MPI_COMPLEX4, uint16_t[2], HALF),
    COMPLEX(MPI_COMPLEX8, float _Complex, FLOAT),
    COMPLEX(MPI_COMPLEX16, double _Complex, DOUBLE),
    COMPLEX(MPI_COMPLEX32, quad_complex, QUAD),
    COMPLEX(MPI_DOUBLE_COMPLEX, double _Complex, DOUBLE),
    PAIR(MPI_FLOAT_INT, float_int, FLOAT_INT, MPI_FLOAT, MPI_INT),
    PAIR(MPI_DOUBLE_INT, double_int, DOUBLE_INT, MPI_DOUBLE, MPI_INT),
    PAIR(MPI_LONG_INT, long_int, LONG_INT, MPI_LONG, MPI_INT),
    PAIR(MPI_2INT, int_int, INT_INT, MPI_INT, MPI_INT),
    PAIR(MPI_SHORT_INT, short_int, SHORT_INT, MPI_SHORT, MPI_INT),
    PAIR(MPI_LONG_DOUBLE_INT, long_double_int, LONG_DOUBLE_INT, MPI_LONG_DOUBLE, MPI_INT),
    PAIR(MPI_2INTEGER, int_int, INT_INT, MPI_INTEGER, MPI_INTEGER),
    PAIR(MPI_2REAL, float_float, FLOAT_FLOAT, MPI_REAL, MPI_REAL),
    PAIR(MPI_2DOUBLE_PRECISION, double_double, DOUBLE_DOUBLE, MPI_DOUBLE_PRECISION,
         MPI_DOUBLE_PRECISION),
    { ROW(MPI_PACKED, "MPI_PACKED", char, ELEMENT_NONE, 0) },
    UNSIGNED(MPI_CHARACTER, char),
    { ROW(MPI_WCHAR, "MPI_WCHAR", wchar_t, ELEMENT_NONE, 0), .external_size = 2 },
    { MPI_LB, "MPI_LB", .alignment = 1 },
    { MPI_UB, "MPI_UB", .alignment = 1 },
};

/* Predefined handles have fixed values, so a process has one set of these objects. */
static struct datatype types[COUNT_OF(rows)];
static struct datatype_block pair_blocks[COUNT_OF(rows)][2];

struct datatype *datatype_byte = &types[0];

/* A pair is two blocks, as a struct type would be, so that its padding is not sent. */
static void lay_out_pair(struct datatype *type, const struct row *row,
                         struct datatype_block blocks[2])
{
    struct datatype *value = datatype_of(row->value), *index = datatype_of(row->index);
    type->size = value->size + index->size;
    type->external_size = value->external_size + index->external_size;
    type->true_ub = (MPI_Aint)(row->index_offset + index->size);
    type->contiguous = row->index_offset == value->size;
    type->dense = type->size == row->extent;
    type->basic_elements = type->block_count = 2;
    type->blocks = blocks;
    blocks[0] = (struct datatype_block){ .bytes = value->size, .type = value };
    blocks[1] =
        (struct datatype_block){ (MPI_Aint)row->index_offset, index->size, value->size, index };
}

void datatype_predefine_all(void)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct row *row = &rows[i];
        types[i] = (struct datatype){
            .object.references = 1,
            .size = row->extent,
            .external_size = row->external_size ? row->external_size : row->extent,
            .extent = (MPI_Aint)row->extent,
            .true_ub = (MPI_Aint)row->extent,
            .contiguous = true,
            .dense = true,
            .committed = true,
            .has_marker = { row->handle == MPI_LB, row->handle == MPI_UB },
            .alignment = row->alignment,
            .basic_elements = row->extent > 0,
            .repeats = 1,
            .basic = row->extent ? &types[i] : NULL,
            .element = row->element,
            .category = row->category,
        };
        if (row->category == CATEGORY_PAIR)
            lay_out_pair(&types[i], row, pair_blocks[i]);
        if (types[i].contiguous) /* a list of runs would never be freed */
            plan_compile(&types[i]);
        object_predefine(&types[i], HANDLE_DATATYPE, row->handle, row->name);
    }
}
