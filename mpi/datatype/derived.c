#include "mpi/datatype/derived.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/core/attribute.h"
#include "mpi/datatype/array_type.h"
#include "mpi/datatype/type_builder.h"

/* These list a constructor's arguments for type_contents_record. A scalar is an array of one. */
#define ONE(number) NUMBERS(&(number))
#define ARGUMENTS(...) ((struct numbers[]){ __VA_ARGS__ })

/* Returns true if strides and displacements are multiples of the old type's extent, and false if
 * they are in bytes. */
static bool counts_in_elements(int combiner)
{
    return combiner == MPI_COMBINER_VECTOR || combiner == MPI_COMBINER_INDEXED ||
           combiner == MPI_COMBINER_INDEXED_BLOCK;
}

/* Adds the blocks of a struct or of any indexed type. Its numbers are the count, then one block
 * length or an array of them, then the displacements. */
static void add_indexed_blocks(struct type_builder *b, const struct type_contents *contents)
{
    bool one_length = contents->combiner == MPI_COMBINER_INDEXED_BLOCK ||
                      contents->combiner == MPI_COMBINER_HINDEXED_BLOCK;
    const MPI_Count *lengths = contents->numbers + 1;
    const MPI_Count *displacements = lengths + (one_length ? 1 : contents->array_length);
    for (MPI_Count i = 0; i < contents->array_length && !b->error; i++) {
        struct datatype *old = contents->types[contents->combiner == MPI_COMBINER_STRUCT ? i : 0];
        MPI_Aint unit = counts_in_elements(contents->combiner) ? old->extent : 1;
        type_builder_add(b, type_builder_product(b, displacements[i], unit),
                         lengths[one_length ? 0 : i], old);
    }
    if (contents->combiner == MPI_COMBINER_STRUCT)
        type_builder_pad(b);
}

/* Builds the layout that the contents describe. The result does not refer to them. */
static int build(const struct type_contents *contents, struct datatype **out)
{
    if (contents->combiner == MPI_COMBINER_SUBARRAY)
        return array_type_subarray(contents, out);
    if (contents->combiner == MPI_COMBINER_DARRAY)
        return array_type_darray(contents, out);
    const MPI_Count *numbers = contents->numbers;
    struct datatype *old = contents->types[0];
    struct type_builder b = type_builder_begin(contents->array_length);
    switch (contents->combiner) {
    case MPI_COMBINER_DUP:
        type_builder_add(&b, 0, 1, old);
        break;
    case MPI_COMBINER_CONTIGUOUS:
        type_builder_add(&b, 0, numbers[0], old);
        break;
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR: { /* the numbers are the count, block length and stride */
        MPI_Aint unit = counts_in_elements(contents->combiner) ? old->extent : 1;
        type_builder_add(&b, 0, numbers[0] ? numbers[1] : 0, old);
        type_builder_repeat(&b, numbers[0], type_builder_product(&b, numbers[2], unit));
        break;
    }
    case MPI_COMBINER_RESIZED:
        type_builder_add(&b, 0, 1, old);
        type_builder_set_bounds(&b, numbers[0], numbers[1]);
        break;
    default:
        add_indexed_blocks(&b, contents);
    }
    return type_builder_finish(&b, out);
}

/* Builds the type, unless `error` is already set. The new type owns the contents; on failure they
 * are freed. */
static int build_and_attach(struct type_contents *contents, int error, struct datatype **out)
{
    struct datatype *type = NULL;
    int rc = error ? error : build(contents, &type);
    for (MPI_Count i = 0; i < contents->type_count && rc == MPI_SUCCESS; i++)
        type_builder_nest(type, contents->types[i]); /* it may have no block of that type */
    if (rc == MPI_SUCCESS && type->depth > DATATYPE_MAX_DEPTH)
        rc = error_set(MPI_ERR_TYPE, "the type would be nested more than %d deep",
                       DATATYPE_MAX_DEPTH);
    if (rc == MPI_SUCCESS) {
        type->contents = contents;
        *out = type;
    } else {
        object_release(type);
        type_contents_free(contents);
    }
    return rc;
}

/* The body of every constructor that has a single old type. */
static int derive(int combiner, bool is_large, MPI_Count array_length,
                  const struct numbers *arguments, struct datatype *old, struct datatype **out)
{
    struct type_contents *contents;
    int rc = type_contents_record(combiner, is_large, array_length, arguments, &contents);
    if (rc != MPI_SUCCESS)
        return rc;
    contents->types[contents->type_count++] = object_retain(old);
    return build_and_attach(contents, MPI_SUCCESS, out);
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
    struct type_contents *contents;
    int rc = type_contents_record(MPI_COMBINER_STRUCT, is_large, count,
                                  ARGUMENTS(ONE(count), lengths, displacements), &contents);
    if (rc != MPI_SUCCESS)
        return rc;
    for (MPI_Count i = 0; i < count && rc == MPI_SUCCESS; i++)
        if (!(contents->types[contents->type_count++] = object_retain(datatype_of(types[i]))))
            rc = error_set(MPI_ERR_TYPE, "types[%lld] is not a datatype", (long long)i);
    return build_and_attach(contents, rc, out);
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

/* The standard counts the types from MPI_Type_create_f90_* as predefined. */
static bool is_f90_type(const struct datatype *type)
{
    return type->contents && type->contents->combiner >= MPI_COMBINER_F90_REAL &&
           type->contents->combiner <= MPI_COMBINER_F90_INTEGER;
}

int datatype_free(struct datatype *type)
{
    if (is_f90_type(type))
        return error_set(MPI_ERR_TYPE, "a type from MPI_Type_create_f90_* cannot be freed");
    return object_free(type);
}

/* A type whose old types are being translated. */
struct translation {
    const struct datatype *type;
    struct datatype **old; /* the translations of its old types, once it is begun */
    MPI_Count done;        /* how many of those there are so far */
};

/* Ends a translation. Unless `error` is set, it builds the type from the translated old types. */
static int finish_translation(struct translation *t, int error, struct datatype **out)
{
    struct type_contents translated = *t->type->contents;
    translated.types = t->old;
    int rc = error ? error : build(&translated, out);
    while (t->done)
        object_release(t->old[--t->done]);
    free(t->old);
    return rc;
}

int datatype_translate(const struct datatype *type, datatype_size_function *size_of, void *context,
                       struct datatype **out)
{
    struct translation *path = alloc_zeroed((size_t)type->depth + 1, sizeof *path);
    int rc = MPI_SUCCESS;
    path[0].type = type;
    for (int level = 0; level >= 0;) {
        struct translation *t = &path[level];
        const struct type_contents *contents = t->type->contents;
        bool is_basic = !contents || is_f90_type(t->type);
        if (!is_basic && !t->old)
            t->old = alloc_zeroed((size_t)contents->type_count, sizeof *t->old);
        struct datatype *result = NULL;
        MPI_Aint size;
        if (is_basic && !t->type->size) { /* MPI_LB or MPI_UB */
            result = object_retain((struct datatype *)t->type);
        } else if (is_basic) {
            if ((rc = size_of(context, t->type, &size)) == MPI_SUCCESS)
                rc = datatype_contiguous(size, datatype_byte, &result, true);
        } else if (rc || t->done == contents->type_count) {
            rc = finish_translation(t, rc, &result);
        } else if (t->done && contents->types[t->done] == contents->types[t->done - 1]) {
            t->old[t->done] = object_retain(t->old[t->done - 1]);
            t->done++;
            continue;
        } else {
            path[++level] = (struct translation){ .type = contents->types[t->done] };
            continue;
        }
        if (--level < 0)
            *out = result;
        else
            path[level].old[path[level].done++] = result;
    }
    free(path);
    return rc;
}
