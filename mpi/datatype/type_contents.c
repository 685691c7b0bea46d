#include "mpi/datatype/type_contents.h"

#include <ctype.h>
#include <stdlib.h>

#include "common/alloc.h"

/* Each constructor's numeric arguments, one letter for each: i is always an int, c is a count and a
 * is an address. The last two are MPI_Count in a _c call. A capital letter is an array. */
static const char *const signatures[] = {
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

/* The arrays in which MPI_Type_get_contents returns numbers. */
enum destination { INTEGERS, ADDRESSES, LARGE_COUNTS, DESTINATIONS };

static MPI_Count length_of(char letter, MPI_Count array_length)
{
    return isupper(letter) ? array_length : 1;
}

static enum destination destination_of(char letter, bool is_large)
{
    if (tolower(letter) == 'i')
        return INTEGERS;
    return is_large ? LARGE_COUNTS : tolower(letter) == 'a' ? ADDRESSES : INTEGERS;
}

int type_contents_record(int combiner, bool is_large, MPI_Count array_length,
                         const struct numbers *arguments, struct type_contents **out)
{
    ASSERT((size_t)combiner < COUNT_OF(signatures) && signatures[combiner]);
    const char *signature = signatures[combiner];
    size_t total = 1; /* one spare, so that numbers[0] and numbers[1] exist for every F90 type */
    if (array_length < 0)
        return error_set(MPI_ERR_ARG, "an array's length is negative (%lld)",
                         (long long)array_length);
    for (size_t i = 0; signature[i]; i++) {
        if (length_of(signature[i], array_length) && !arguments[i].values)
            return error_set(MPI_ERR_ARG, "an array is a null pointer");
        if (__builtin_add_overflow(total, length_of(signature[i], array_length), &total))
            return error_no_memory(SIZE_MAX);
    }
    MPI_Count *next = calloc(total, sizeof *next);
    if (!next)
        return error_no_memory(total * sizeof *next);
    struct type_contents *contents = *out = alloc_zeroed(1, sizeof *contents);
    *contents = (struct type_contents){ combiner, is_large, array_length, .numbers = next };
    contents->types = alloc_zeroed(combiner == MPI_COMBINER_STRUCT ? (size_t)array_length : 1,
                                   sizeof *contents->types);
    for (size_t i = 0; signature[i]; i++)
        for (MPI_Count k = 0; k < length_of(signature[i], array_length); k++)
            *next++ = numbers_at(arguments[i], k);
    return MPI_SUCCESS;
}

void type_contents_free(struct type_contents *contents)
{
    if (!contents)
        return;
    for (MPI_Count i = 0; i < contents->type_count; i++)
        object_release(contents->types[i]);
    free(contents->types);
    free(contents->numbers);
    free(contents);
}

/* Adds to `counts` how many numbers go to each destination. */
static void count_arguments(const struct type_contents *contents, MPI_Count counts[DESTINATIONS])
{
    for (const char *letter = signatures[contents->combiner]; *letter; letter++)
        counts[destination_of(*letter, contents->is_large)] +=
            length_of(*letter, contents->array_length);
}

static int refuse_small_call(void)
{
    return error_set(MPI_ERR_TYPE, "the type came from a _c call, and only one can decode it");
}

int type_contents_get_envelope(const struct datatype *type, MPI_Count *integers,
                               MPI_Count *addresses, MPI_Count *large_counts, MPI_Count *types,
                               int *combiner)
{
    MPI_Count counts[DESTINATIONS] = { 0 };
    if (type->contents)
        count_arguments(type->contents, counts);
    if (large_counts)
        *large_counts = counts[LARGE_COUNTS];
    else if (counts[LARGE_COUNTS])
        return refuse_small_call();
    *integers = counts[INTEGERS];
    *addresses = counts[ADDRESSES];
    *types = type->contents ? type->contents->type_count : 0;
    *combiner = type->contents ? type->contents->combiner : MPI_COMBINER_NAMED;
    return MPI_SUCCESS;
}

int type_contents_get(const struct datatype *type, MPI_Count max_integers, MPI_Count max_addresses,
                      MPI_Count max_large_counts, MPI_Count max_types, int integers[],
                      MPI_Aint addresses[], MPI_Count large_counts[], MPI_Datatype types[])
{
    const struct type_contents *contents = type->contents;
    if (!contents)
        return error_set(MPI_ERR_TYPE, "%s is predefined, and has no contents", type->object.name);
    MPI_Count counts[DESTINATIONS] = { 0 };
    count_arguments(contents, counts);
    if (counts[LARGE_COUNTS] && !large_counts)
        return refuse_small_call();
    if (counts[INTEGERS] > (integers ? max_integers : 0) ||
        counts[ADDRESSES] > (addresses ? max_addresses : 0) ||
        counts[LARGE_COUNTS] > max_large_counts || contents->type_count > (types ? max_types : 0))
        return error_set(MPI_ERR_ARG, "an array is shorter than MPI_Type_get_envelope says");
    const MPI_Count *next = contents->numbers;
    for (const char *letter = signatures[contents->combiner]; *letter; letter++) {
        enum destination destination = destination_of(*letter, contents->is_large);
        for (MPI_Count k = 0; k < length_of(*letter, contents->array_length); k++, next++) {
            if (destination == INTEGERS && integers)
                *integers++ = (int)*next;
            else if (destination == ADDRESSES && addresses)
                *addresses++ = *next;
            else if (large_counts)
                *large_counts++ = *next;
        }
    }
    for (MPI_Count i = 0; i < contents->type_count && types; i++)
        types[i] = object_publish(object_retain(contents->types[i]));
    return MPI_SUCCESS;
}
