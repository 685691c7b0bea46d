#include "mpi/datatype/derived.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/core/attribute.h"
#include "mpi/datatype/grid.h"
#include "mpi/datatype/layout.h"

#define ONE(number) NUMBERS(&(number))
#define ARGUMENTS(...) ((struct numbers[]){ __VA_ARGS__ })

static bool counts_in_elements(int combiner)
{
    return combiner == MPI_COMBINER_VECTOR || combiner == MPI_COMBINER_INDEXED ||
           combiner == MPI_COMBINER_INDEXED_BLOCK;
}

static void add_list(struct layout *b, const struct recipe *recipe)
{
    bool one_length = recipe->combiner == MPI_COMBINER_INDEXED_BLOCK ||
                      recipe->combiner == MPI_COMBINER_HINDEXED_BLOCK;
    const MPI_Count *lengths = recipe->numbers + 1;
    const MPI_Count *displacements = lengths + (one_length ? 1 : recipe->width);
    for (MPI_Count i = 0; i < recipe->width && !b->error; i++) {
        struct datatype *old = recipe->types[recipe->combiner == MPI_COMBINER_STRUCT ? i : 0];
        MPI_Aint unit = counts_in_elements(recipe->combiner) ? old->extent : 1;
        layout_add(b, layout_product(b, displacements[i], unit), lengths[one_length ? 0 : i], old);
    }
    if (recipe->combiner == MPI_COMBINER_STRUCT)
        layout_pad(b);
}

static int build(const struct recipe *recipe, struct datatype **out)
{
    if (recipe->combiner == MPI_COMBINER_SUBARRAY)
        return grid_subarray(recipe, out);
    if (recipe->combiner == MPI_COMBINER_DARRAY)
        return grid_darray(recipe, out);
    const MPI_Count *numbers = recipe->numbers;
    struct datatype *old = recipe->types[0];
    struct layout b = layout_begin(recipe->width);
    switch (recipe->combiner) {
    case MPI_COMBINER_DUP:
        layout_add(&b, 0, 1, old);
        break;
    case MPI_COMBINER_CONTIGUOUS:
        layout_add(&b, 0, numbers[0], old);
        break;
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR: {
        MPI_Aint unit = counts_in_elements(recipe->combiner) ? old->extent : 1;
        layout_add(&b, 0, numbers[0] ? numbers[1] : 0, old);
        layout_repeat(&b, numbers[0], layout_product(&b, numbers[2], unit));
        break;
    }
    case MPI_COMBINER_RESIZED:
        layout_add(&b, 0, 1, old);
        layout_set_bounds(&b, numbers[0], numbers[1]);
        break;
    default:
        add_list(&b, recipe);
    }
    return layout_finish(&b, out);
}

/* Takes the recipe over. */
static int follow(struct recipe *recipe, int error, struct datatype **out)
{
    int rc = error ? error : build(recipe, out);
    if (rc == MPI_SUCCESS)
        (*out)->recipe = recipe;
    else
        recipe_free(recipe);
    return rc;
}

static int derive(int combiner, bool is_large, MPI_Count width, const struct numbers *arguments,
                  struct datatype *old, struct datatype **out)
{
    struct recipe *recipe;
    int rc = recipe_record(combiner, is_large, width, arguments, &recipe);
    if (rc != MPI_SUCCESS)
        return rc;
    recipe->types[recipe->type_count++] = object_retain(old);
    return follow(recipe, MPI_SUCCESS, out);
}

int datatype_dup(struct datatype *old, struct datatype **out)
{
    int rc = derive(MPI_COMBINER_DUP, false, 0, NULL, old, out);
    if (rc != MPI_SUCCESS)
        return rc;
    (*out)->committed = old->committed;
    if ((rc = attribute_copy_all(&old->object, &(*out)->object)) != MPI_SUCCESS)
        object_release(*out);
    return rc;
}

int datatype_contiguous(MPI_Count count, struct datatype *old, struct datatype **out, bool is_large)
{
    return derive(MPI_COMBINER_CONTIGUOUS, is_large, 0, ARGUMENTS(ONE(count)), old, out);
}

int datatype_vector(MPI_Count count, MPI_Count length, MPI_Count stride, struct datatype *old,
                    struct datatype **out, int combiner, bool is_large)
{
    return derive(combiner, is_large, 0, ARGUMENTS(ONE(count), ONE(length), ONE(stride)), old, out);
}

int datatype_indexed(MPI_Count count, struct numbers lengths, struct numbers displacements,
                     struct datatype *old, struct datatype **out, int combiner, bool is_large)
{
    return derive(combiner, is_large, count, ARGUMENTS(ONE(count), lengths, displacements), old,
                  out);
}

int datatype_indexed_block(MPI_Count count, MPI_Count length, struct numbers displacements,
                           struct datatype *old, struct datatype **out, int combiner, bool is_large)
{
    return datatype_indexed(count, ONE(length), displacements, old, out, combiner, is_large);
}

int datatype_struct(MPI_Count count, struct numbers lengths, struct numbers displacements,
                    const MPI_Datatype types[], struct datatype **out, bool is_large)
{
    if (count && !types)
        return error_set(MPI_ERR_ARG, "an array is a null pointer");
    struct recipe *recipe;
    int rc = recipe_record(MPI_COMBINER_STRUCT, is_large, count,
                           ARGUMENTS(ONE(count), lengths, displacements), &recipe);
    if (rc != MPI_SUCCESS)
        return rc;
    for (MPI_Count i = 0; i < count && rc == MPI_SUCCESS; i++)
        if (!(recipe->types[recipe->type_count++] = object_retain(datatype_of(types[i]))))
            rc = error_set(MPI_ERR_TYPE, "types[%lld] is not a datatype", (long long)i);
    return follow(recipe, rc, out);
}

int datatype_subarray(int dimensions, struct numbers sizes, struct numbers subsizes,
                      struct numbers starts, int order, struct datatype *old, struct datatype **out,
                      bool is_large)
{
    return derive(MPI_COMBINER_SUBARRAY, is_large, dimensions,
                  ARGUMENTS(ONE(dimensions), sizes, subsizes, starts, ONE(order)), old, out);
}

int datatype_darray(int size, int rank, int dimensions, struct numbers sizes,
                    const int distributions[], const int block_sizes[], const int grid[], int order,
                    struct datatype *old, struct datatype **out, bool is_large)
{
    return derive(MPI_COMBINER_DARRAY, is_large, dimensions,
                  ARGUMENTS(ONE(size), ONE(rank), ONE(dimensions), sizes, NUMBERS(distributions),
                            NUMBERS(block_sizes), NUMBERS(grid), ONE(order)),
                  old, out);
}

int datatype_resized(struct datatype *old, MPI_Count lb, MPI_Count extent, struct datatype **out,
                     bool is_large)
{
    return derive(MPI_COMBINER_RESIZED, is_large, 0, ARGUMENTS(ONE(lb), ONE(extent)), old, out);
}

static bool stands_for_fortran_kind(const struct datatype *type)
{
    return type->recipe && type->recipe->combiner >= MPI_COMBINER_F90_REAL &&
           type->recipe->combiner <= MPI_COMBINER_F90_INTEGER;
}

int datatype_free(struct datatype *type)
{
    if (stands_for_fortran_kind(type))
        return error_set(MPI_ERR_TYPE, "a type from MPI_Type_create_f90_* cannot be freed");
    return object_free(type);
}

int datatype_translate(const struct datatype *type, leaf_sizer *size_of, void *context,
                       struct datatype **out)
{
    if (!type->recipe || stands_for_fortran_kind(type)) {
        MPI_Aint size;
        int rc = size_of(context, type, &size);
        return rc ? rc : datatype_contiguous(size, datatype_byte, out, true);
    }
    struct recipe twin = *type->recipe;
    twin.types = alloc_zeroed((size_t)twin.type_count, sizeof *twin.types);
    int rc = MPI_SUCCESS;
    for (MPI_Count i = 0; i < twin.type_count && rc == MPI_SUCCESS; i++)
        rc = datatype_translate(type->recipe->types[i], size_of, context, &twin.types[i]);
    if (rc == MPI_SUCCESS)
        rc = build(&twin, out);
    for (MPI_Count i = 0; i < twin.type_count; i++)
        object_release(twin.types[i]);
    free(twin.types);
    return rc;
}
