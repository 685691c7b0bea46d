#include "mpi/datatype/type_match.h"

#include <float.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/message.h"
#include "mpi/datatype/type_builder.h"
#include "mpi/datatype/type_contents.h"

static const struct {
    int class;
    MPI_Datatype types[5];
} by_size[] = {
    { MPI_TYPECLASS_INTEGER,
      { MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16 } },
    { MPI_TYPECLASS_REAL, { MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16 } },
    { MPI_TYPECLASS_COMPLEX, { MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32 } },
};

static const MPI_Datatype pairs[] = {
    MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_LONG_INT,
    MPI_2INT,      MPI_SHORT_INT,  MPI_LONG_DOUBLE_INT,
    MPI_2INTEGER,  MPI_2REAL,      MPI_2DOUBLE_PRECISION,
};

/* The kinds of REAL, in the order in which gfortran's SELECTED_REAL_KIND tries them. */
static const struct {
    int precision, range;
    MPI_Datatype real, complex;
} real_kinds[] = {
    { 6, 37, MPI_REAL4, MPI_COMPLEX8 },
    { 15, 307, MPI_REAL8, MPI_COMPLEX16 },
    { LDBL_DIG, -LDBL_MIN_10_EXP, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX },
    { 33, 4931, MPI_REAL16, MPI_COMPLEX32 },
};
/* The decimal exponent ranges of the integer types in by_size. */
static const int integer_ranges[] = { 2, 4, 9, 18, 38 };

struct f90_type {
    int arguments[3]; /* the combiner, precision and range */
    MPI_Datatype handle;
};

/* A tree, for tsearch, of the F90 types made so far, since the same arguments must give the same
 * handle. It belongs to the process, as handles do. A handle from before the runtime last stopped
 * is stale, so each is checked when it is used. */
static void *f90_types;

int type_match_size(int class, int size, struct datatype **out)
{
    for (size_t i = 0; i < COUNT_OF(by_size); i++) {
        for (size_t k = 0; k < COUNT_OF(by_size[i].types) && by_size[i].class == class; k++) {
            struct datatype *type = datatype_of(by_size[i].types[k]);
            if (type && type->size == (size_t)size) {
                *out = object_retain(type);
                return MPI_SUCCESS;
            }
        }
    }
    return error_set(MPI_ERR_ARG, "no type of class %d has %d bytes", class, size);
}

int type_match_pair(const struct datatype *value, const struct datatype *index,
                    struct datatype **out)
{
    *out = NULL;
    for (size_t i = 0; i < COUNT_OF(pairs) && !*out; i++) {
        struct datatype *pair = datatype_of(pairs[i]);
        if (pair->blocks[0].type == value && pair->blocks[1].type == index)
            *out = object_retain(pair);
    }
    return MPI_SUCCESS;
}

/* Returns the first predefined type with enough precision and range, or NULL. */
static struct datatype *f90_basic_type(int combiner, int precision, int range)
{
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(integer_ranges) && combiner == MPI_COMBINER_F90_INTEGER; i++)
        if (range <= integer_ranges[i])
            return datatype_of(by_size[0].types[i]);
    for (size_t i = 0; i < COUNT_OF(real_kinds) && combiner != MPI_COMBINER_F90_INTEGER; i++)
        if (precision <= real_kinds[i].precision && range <= real_kinds[i].range)
            return datatype_of(combiner == MPI_COMBINER_F90_REAL ? real_kinds[i].real
                                                                 : real_kinds[i].complex);
    return NULL;
}

static int compare_arguments(const void *a, const void *b)
{
    return memcmp(a, b, sizeof((struct f90_type *)a)->arguments);
}

/* Adds an entry, with no handle, if there is none. */
static struct f90_type *f90_entry(int combiner, int precision, int range)
{
    struct f90_type *entry = alloc_zeroed(1, sizeof *entry);
    *entry = (struct f90_type){ .arguments = { combiner, precision, range } };
    struct f90_type **place = tsearch(entry, &f90_types, compare_arguments);
    if (!place)
        message_fatal("out of memory");
    if (*place != entry)
        free(entry);
    return *place;
}

static struct datatype *find_f90_type(MPI_Datatype handle, const struct type_contents *contents)
{
    struct datatype *type = datatype_of(handle);
    bool is_same = type && type->contents && type->contents->combiner == contents->combiner &&
                   type->contents->numbers[0] == contents->numbers[0] &&
                   type->contents->numbers[1] == contents->numbers[1];
    return is_same ? type : NULL;
}

int type_match_f90(int combiner, int precision, int range, struct datatype **out)
{
    struct datatype *basic = f90_basic_type(combiner, precision, range);
    if (!basic)
        return error_set(MPI_ERR_ARG, "no Fortran kind has that precision and range");
    struct numbers arguments[] = { NUMBERS(&precision), NUMBERS(&range) };
    struct type_contents *contents;
    int rc = type_contents_record(combiner, false, 0,
                                  arguments + (combiner == MPI_COMBINER_F90_INTEGER), &contents);
    if (rc != MPI_SUCCESS)
        return rc;
    struct f90_type *entry = f90_entry(combiner, precision, range);
    if ((*out = object_retain(find_f90_type(entry->handle, contents)))) {
        type_contents_free(contents);
        return MPI_SUCCESS;
    }
    struct type_builder b = type_builder_begin(1);
    type_builder_add(&b, 0, 1, basic);
    b.type->contents = contents;
    b.type->committed = true;
    if ((rc = type_builder_finish(&b, out)) != MPI_SUCCESS)
        return rc;
    entry->handle = object_publish(object_retain(*out));
    return MPI_SUCCESS;
}
