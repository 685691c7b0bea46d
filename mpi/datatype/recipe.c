#include "mpi/datatype/recipe.h"

#include <ctype.h>
#include <stdlib.h>

#include "common/alloc.h"

/* A letter for each argument: an integer, a count or an address. A capital is an array. */
static const char *const shapes[] = {
    [MPI_COMBINER_DUP] = "",
    [MPI_COMBINER_CONTIGUOUS] = "c",
    [MPI_COMBINER_VECTOR] = "ccc",
    [MPI_COMBINER_HVECTOR] = "cca",
    [MPI_COMBINER_INDEXED] = "cCC",
    [MPI_COMBINER_HINDEXED] = "cCA",
    [MPI_COMBINER_INDEXED_BLOCK] = "ccC",
    [MPI_COMBINER_HINDEXED_BLOCK] = "ccA",
    [MPI_COMBINER_STRUCT] = "cCA",
    [MPI_COMBINER_SUBARRAY] = "iCCCi",
    [MPI_COMBINER_DARRAY] = "iiiCIIIi",
    [MPI_COMBINER_F90_REAL] = "ii",
    [MPI_COMBINER_F90_COMPLEX] = "ii",
    [MPI_COMBINER_F90_INTEGER] = "i",
    [MPI_COMBINER_RESIZED] = "aa",
};

enum destination { INTEGERS, ADDRESSES, LARGE_COUNTS, DESTINATIONS };

static MPI_Count length_of(char letter, MPI_Count width)
{
    return isupper(letter) ? width : 1;
}

static enum destination destination_of(char letter, bool is_large)
{
    if (tolower(letter) == 'i')
        return INTEGERS;
    return is_large ? LARGE_COUNTS : tolower(letter) == 'a' ? ADDRESSES : INTEGERS;
}

int recipe_record(int combiner, bool is_large, MPI_Count width, const struct numbers *arguments,
                  struct recipe **out)
{
    const char *shape = shapes[combiner];
    size_t total = 1;
    if (width < 0)
        return error_set(MPI_ERR_ARG, "an array's length is negative (%lld)", (long long)width);
    for (size_t i = 0; shape[i]; i++) {
        if (length_of(shape[i], width) && !arguments[i].values)
            return error_set(MPI_ERR_ARG, "an array is a null pointer");
        if (__builtin_add_overflow(total, length_of(shape[i], width), &total))
            return error_no_memory(SIZE_MAX);
    }
    MPI_Count *next = calloc(total, sizeof *next);
    if (!next)
        return error_no_memory(total * sizeof *next);
    struct recipe *recipe = *out = alloc_zeroed(1, sizeof *recipe);
    *recipe = (struct recipe){ combiner, is_large, width, .numbers = next };
    recipe->types =
        alloc_zeroed(combiner == MPI_COMBINER_STRUCT ? (size_t)width : 1, sizeof *recipe->types);
    for (size_t i = 0; shape[i]; i++)
        for (MPI_Count k = 0; k < length_of(shape[i], width); k++)
            *next++ = numbers_at(arguments[i], k);
    return MPI_SUCCESS;
}

void recipe_free(struct recipe *recipe)
{
    if (!recipe)
        return;
    for (MPI_Count i = 0; i < recipe->type_count; i++)
        object_release(recipe->types[i]);
    free(recipe->types);
    free(recipe->numbers);
    free(recipe);
}

static void tally(const struct recipe *recipe, MPI_Count counts[DESTINATIONS])
{
    for (const char *letter = shapes[recipe->combiner]; *letter; letter++)
        counts[destination_of(*letter, recipe->is_large)] += length_of(*letter, recipe->width);
}

static int needs_large_call(void)
{
    return error_set(MPI_ERR_TYPE, "the type came from a _c call, and only one can decode it");
}

int recipe_envelope(const struct datatype *type, MPI_Count *integers, MPI_Count *addresses,
                    MPI_Count *large_counts, MPI_Count *types, int *combiner)
{
    MPI_Count counts[DESTINATIONS] = { 0 };
    if (type->recipe)
        tally(type->recipe, counts);
    if (large_counts)
        *large_counts = counts[LARGE_COUNTS];
    else if (counts[LARGE_COUNTS])
        return needs_large_call();
    *integers = counts[INTEGERS];
    *addresses = counts[ADDRESSES];
    *types = type->recipe ? type->recipe->type_count : 0;
    *combiner = type->recipe ? type->recipe->combiner : MPI_COMBINER_NAMED;
    return MPI_SUCCESS;
}

int recipe_contents(const struct datatype *type, MPI_Count most_integers, MPI_Count most_addresses,
                    MPI_Count most_large_counts, MPI_Count most_types, int integers[],
                    MPI_Aint addresses[], MPI_Count large_counts[], MPI_Datatype types[])
{
    const struct recipe *recipe = type->recipe;
    if (!recipe)
        return error_set(MPI_ERR_TYPE, "%s is predefined, and has no contents", type->object.name);
    MPI_Count counts[DESTINATIONS] = { 0 };
    tally(recipe, counts);
    if (counts[LARGE_COUNTS] && !large_counts)
        return needs_large_call();
    if (counts[INTEGERS] > (integers ? most_integers : 0) ||
        counts[ADDRESSES] > (addresses ? most_addresses : 0) ||
        counts[LARGE_COUNTS] > most_large_counts || recipe->type_count > (types ? most_types : 0))
        return error_set(MPI_ERR_ARG, "an array is shorter than MPI_Type_get_envelope says");
    const MPI_Count *next = recipe->numbers;
    for (const char *letter = shapes[recipe->combiner]; *letter; letter++) {
        enum destination destination = destination_of(*letter, recipe->is_large);
        for (MPI_Count k = 0; k < length_of(*letter, recipe->width); k++, next++) {
            if (destination == INTEGERS && integers)
                *integers++ = (int)*next;
            else if (destination == ADDRESSES && addresses)
                *addresses++ = *next;
            else if (large_counts)
                *large_counts++ = *next;
        }
    }
    for (MPI_Count i = 0; i < recipe->type_count && types; i++)
        types[i] = object_publish(object_retain(recipe->types[i]));
    return MPI_SUCCESS;
}
