#include "mpi/datatype/lookup.h"

#include <float.h>

#include "common/alloc.h"
#include "mpi/datatype/layout.h"
#include "mpi/datatype/recipe.h"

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

/* In the order that gfortran tries them. */
static const struct {
    int precision, range;
    MPI_Datatype real, complex;
} real_kinds[] = {
    { 6, 37, MPI_REAL4, MPI_COMPLEX8 },
    { 15, 307, MPI_REAL8, MPI_COMPLEX16 },
    { LDBL_DIG, -LDBL_MIN_10_EXP, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX },
    { 33, 4931, MPI_REAL16, MPI_COMPLEX32 },
};
static const int integer_ranges[] = { 2, 4, 9, 18, 38 };

/* The same arguments must give the same handle. Those of an earlier runtime are no longer valid. */
static MPI_Datatype *kinds_made;
static size_t kinds_made_count;

int lookup_by_size(int class, int size, struct datatype **out)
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

int lookup_pair(const struct datatype *value, const struct datatype *index, struct datatype **out)
{
    *out = NULL;
    for (size_t i = 0; i < COUNT_OF(pairs) && !*out; i++) {
        struct datatype *pair = datatype_of(pairs[i]);
        if (pair->blocks[0].type == value && pair->blocks[1].type == index)
            *out = object_retain(pair);
    }
    return MPI_SUCCESS;
}

static struct datatype *holder_of(int combiner, int precision, int range)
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

static struct datatype *made_before(const struct recipe *recipe)
{
    for (size_t i = 0; i < kinds_made_count; i++) {
        struct datatype *type = datatype_of(kinds_made[i]);
        if (type && type->recipe && type->recipe->combiner == recipe->combiner &&
            type->recipe->numbers[0] == recipe->numbers[0] &&
            type->recipe->numbers[1] == recipe->numbers[1])
            return type;
    }
    return NULL;
}

int lookup_kind(int combiner, int precision, int range, struct datatype **out)
{
    struct datatype *holder = holder_of(combiner, precision, range);
    if (!holder)
        return error_set(MPI_ERR_ARG, "no Fortran kind has that precision and range");
    struct numbers arguments[] = { NUMBERS(&precision), NUMBERS(&range) };
    struct recipe *recipe;
    int rc = recipe_record(combiner, false, 0, arguments + (combiner == MPI_COMBINER_F90_INTEGER),
                           &recipe);
    if (rc != MPI_SUCCESS)
        return rc;
    if ((*out = object_retain(made_before(recipe)))) {
        recipe_free(recipe);
        return MPI_SUCCESS;
    }
    struct layout b = layout_begin(1);
    layout_add(&b, 0, 1, holder);
    b.type->recipe = recipe;
    b.type->committed = true;
    if ((rc = layout_finish(&b, out)) != MPI_SUCCESS)
        return rc;
    kinds_made = alloc_resize(kinds_made, kinds_made_count + 1, sizeof *kinds_made);
    kinds_made[kinds_made_count++] = object_publish(object_retain(*out));
    return MPI_SUCCESS;
}
