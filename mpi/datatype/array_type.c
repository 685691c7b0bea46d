#include "mpi/datatype/array_type.h"

#include "mpi/core/abi_values.h"
#include "mpi/datatype/type_builder.h"

/* The indices that are selected in a dimension of `size`: runs of `length`, starting at `first` and
 * repeating every `period`. The end of the dimension may cut the last run short. */
struct selection {
    MPI_Count size, first, length, period;
};

/* Checks the arguments for one dimension, and outputs its selection. */
typedef int selector(const struct type_contents *contents, int dimension, struct selection *out);

/* Builds a type that selects from an array of `row`. It has at most two blocks: one for all the
 * complete runs, and one for a last run that is cut short. */
static int build_dimension(struct selection s, struct datatype *row, struct datatype **out)
{
    MPI_Count left = s.first < s.size ? s.size - s.first : 0;
    MPI_Count runs = s.length && left >= s.length ? (left - s.length) / s.period + 1 : 0;
    struct type_builder whole = type_builder_begin(2);
    MPI_Aint step = type_builder_product(&whole, s.period, row->extent);
    MPI_Count covered = type_builder_product(&whole, runs, s.period);
    if (runs == 1) {
        type_builder_add(&whole, type_builder_product(&whole, s.first, row->extent), s.length, row);
    } else if (runs > 1 && !whole.error) {
        struct datatype *repeated = NULL;
        struct type_builder b = type_builder_begin(1);
        type_builder_add(&b, 0, s.length, row);
        type_builder_repeat(&b, runs, step);
        if ((whole.error = type_builder_finish(&b, &repeated)) == MPI_SUCCESS)
            type_builder_add(&whole, type_builder_product(&whole, s.first, row->extent), 1,
                             repeated);
        object_release(repeated);
    }
    if (s.length && covered < left)
        type_builder_add(&whole, type_builder_product(&whole, s.first + covered, row->extent),
                         left - covered, row);
    type_builder_set_bounds(&whole, 0, type_builder_product(&whole, s.size, row->extent));
    return type_builder_finish(&whole, out);
}

/* Nests the dimensions, starting with the one that varies fastest. Each one's type is the row of
 * the next. */
static int build_dimensions(const struct type_contents *contents, MPI_Count order, selector *select,
                            struct datatype **out)
{
    int dimensions = (int)contents->array_length, rc = MPI_SUCCESS;
    if (dimensions < 1)
        return error_set(MPI_ERR_ARG, "an array has at least one dimension");
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        return error_set(MPI_ERR_ARG, "the order is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN");
    if (dimensions > DATATYPE_MAX_DEPTH)
        return error_set(MPI_ERR_TYPE, "an array has at most %d dimensions", DATATYPE_MAX_DEPTH);
    struct datatype *row = object_retain(contents->types[0]);
    for (int i = 0; i < dimensions && rc == MPI_SUCCESS; i++) {
        struct selection selection;
        struct datatype *wider = NULL;
        if (!(rc = select(contents, order == MPI_ORDER_C ? dimensions - 1 - i : i, &selection)))
            rc = build_dimension(selection, row, &wider);
        object_release(row);
        row = wider;
    }
    *out = row;
    return rc;
}

/* A subarray's numbers are ndims, sizes[], subsizes[], starts[] and order. */
static int select_subarray(const struct type_contents *contents, int dimension,
                           struct selection *out)
{
    const MPI_Count *column = contents->numbers + 1 + dimension;
    MPI_Count size = column[0], length = column[contents->array_length],
              first = column[2 * contents->array_length];
    if (size < 1 || length < 0 || length > size || first < 0 || first > size - length)
        return error_set(MPI_ERR_ARG,
                         "in dimension %d, %lld elements from %lld are not within %lld", dimension,
                         (long long)length, (long long)first, (long long)size);
    *out = (struct selection){ size, first, length, size };
    return MPI_SUCCESS;
}

int array_type_subarray(const struct type_contents *contents, struct datatype **out)
{
    return build_dimensions(contents, contents->numbers[1 + 3 * contents->array_length],
                            select_subarray, out);
}

/* A darray's numbers are size, rank, ndims, gsizes[], distribs[], dargs[], psizes[] and order. This
 * returns psizes. */
static const MPI_Count *process_grid(const struct type_contents *contents)
{
    return contents->numbers + 3 + 3 * contents->array_length;
}

/* Every distribution is treated as block-cyclic, with a suitable block length. */
static int select_darray(const struct type_contents *contents, int dimension, struct selection *out)
{
    const MPI_Count *column = contents->numbers + 3 + dimension, *grid = process_grid(contents);
    MPI_Count size = column[0], distribution = column[contents->array_length],
              length = column[2 * contents->array_length];
    MPI_Count processes = grid[dimension], coordinate = contents->numbers[1];
    /* The process grid is in row-major order, whatever the order of the array. */
    for (MPI_Count i = contents->array_length - 1; i > dimension; i--)
        coordinate /= grid[i];
    if (size < 1 || distribution < MPI_DISTRIBUTE_NONE || distribution > MPI_DISTRIBUTE_CYCLIC)
        return error_set(MPI_ERR_ARG, "dimension %d has a bad size or distribution", dimension);
    MPI_Count min_block = (size - 1) / processes + 1;
    if (distribution == MPI_DISTRIBUTE_NONE || length == abi_values.default_darg)
        length = distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : min_block;
    if (length < (distribution == MPI_DISTRIBUTE_BLOCK ? min_block : 1))
        return error_set(MPI_ERR_ARG, "the blocks of dimension %d are too short", dimension);
    *out = (struct selection){ size, coordinate % processes * length, length, processes * length };
    return MPI_SUCCESS;
}

int array_type_darray(const struct type_contents *contents, struct datatype **out)
{
    const MPI_Count *grid = process_grid(contents);
    MPI_Count size = contents->numbers[0], rank = contents->numbers[1], processes = 1;
    for (MPI_Count i = 0; i < contents->array_length && processes > 0 && processes <= size; i++)
        processes *= grid[i];
    if (size < 1 || processes != size)
        return error_set(MPI_ERR_ARG, "the grid does not have %lld processes", (long long)size);
    if (rank < 0 || rank >= size)
        return error_set(MPI_ERR_RANK, "rank %lld is not in the grid", (long long)rank);
    return build_dimensions(contents, grid[contents->array_length], select_darray, out);
}
