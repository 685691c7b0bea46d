#include "mpi/datatype/grid.h"

#include "mpi/datatype/layout.h"

/* What is taken along one dimension: runs of `length`, `period` apart, from `first` to `size`. */
struct selection {
    MPI_Count size, first, length, period;
};

typedef int selector(const struct recipe *recipe, int dimension, struct selection *out);

static int select_along(struct selection s, struct datatype *row, struct datatype **out)
{
    MPI_Count left = s.first < s.size ? s.size - s.first : 0;
    MPI_Count runs = s.length && left >= s.length ? (left - s.length) / s.period + 1 : 0;
    struct layout whole = layout_begin(2);
    MPI_Aint step = layout_product(&whole, s.period, row->extent);
    MPI_Count covered = layout_product(&whole, runs, s.period);
    if (runs == 1) {
        layout_add(&whole, layout_product(&whole, s.first, row->extent), s.length, row);
    } else if (runs > 1 && !whole.error) {
        struct datatype *repeated = NULL;
        struct layout b = layout_begin(1);
        layout_add(&b, 0, s.length, row);
        layout_repeat(&b, runs, step);
        if ((whole.error = layout_finish(&b, &repeated)) == MPI_SUCCESS)
            layout_add(&whole, layout_product(&whole, s.first, row->extent), 1, repeated);
        object_release(repeated);
    }
    if (s.length && covered < left)
        layout_add(&whole, layout_product(&whole, s.first + covered, row->extent), left - covered,
                   row);
    layout_set_bounds(&whole, 0, layout_product(&whole, s.size, row->extent));
    return layout_finish(&whole, out);
}

/* Each dimension is an array of the one that varies faster. */
static int nest(const struct recipe *recipe, MPI_Count order, selector *select,
                struct datatype **out)
{
    int dimensions = (int)recipe->width, rc = MPI_SUCCESS;
    if (dimensions < 1)
        return error_set(MPI_ERR_ARG, "an array has at least one dimension");
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        return error_set(MPI_ERR_ARG, "the order is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN");
    struct datatype *row = object_retain(recipe->types[0]);
    for (int i = 0; i < dimensions && rc == MPI_SUCCESS; i++) {
        struct selection selection;
        struct datatype *wider = NULL;
        if (!(rc = select(recipe, order == MPI_ORDER_C ? dimensions - 1 - i : i, &selection)))
            rc = select_along(selection, row, &wider);
        object_release(row);
        row = wider;
    }
    *out = row;
    return rc;
}

static int select_range(const struct recipe *recipe, int dimension, struct selection *out)
{
    const MPI_Count *column = recipe->numbers + 1 + dimension;
    MPI_Count size = column[0], length = column[recipe->width], first = column[2 * recipe->width];
    if (size < 1 || length < 0 || length > size || first < 0 || first > size - length)
        return error_set(MPI_ERR_ARG,
                         "in dimension %d, %lld elements from %lld are not within %lld", dimension,
                         (long long)length, (long long)first, (long long)size);
    *out = (struct selection){ size, first, length, size };
    return MPI_SUCCESS;
}

int grid_subarray(const struct recipe *recipe, struct datatype **out)
{
    return nest(recipe, recipe->numbers[1 + 3 * recipe->width], select_range, out);
}

static const MPI_Count *process_grid(const struct recipe *recipe)
{
    return recipe->numbers + 3 + 3 * recipe->width;
}

static int select_share(const struct recipe *recipe, int dimension, struct selection *out)
{
    const MPI_Count *column = recipe->numbers + 3 + dimension, *grid = process_grid(recipe);
    MPI_Count size = column[0], how = column[recipe->width], length = column[2 * recipe->width];
    MPI_Count processes = grid[dimension], place = recipe->numbers[1];
    for (MPI_Count i = recipe->width - 1; i > dimension; i--) /* the grid is always in C's order */
        place /= grid[i];
    if (size < 1 || how < MPI_DISTRIBUTE_NONE || how > MPI_DISTRIBUTE_CYCLIC)
        return error_set(MPI_ERR_ARG, "dimension %d has a bad size or distribution", dimension);
    MPI_Count even_share = (size - 1) / processes + 1;
    if (how == MPI_DISTRIBUTE_NONE || length == MPI_DISTRIBUTE_DFLT_DARG)
        length = how == MPI_DISTRIBUTE_CYCLIC ? 1 : even_share;
    if (length < (how == MPI_DISTRIBUTE_BLOCK ? even_share : 1))
        return error_set(MPI_ERR_ARG, "the blocks of dimension %d are too short", dimension);
    *out = (struct selection){ size, place % processes * length, length, processes * length };
    return MPI_SUCCESS;
}

int grid_darray(const struct recipe *recipe, struct datatype **out)
{
    const MPI_Count *grid = process_grid(recipe);
    MPI_Count size = recipe->numbers[0], rank = recipe->numbers[1], processes = 1;
    for (MPI_Count i = 0; i < recipe->width && processes > 0 && processes <= size; i++)
        processes *= grid[i];
    if (size < 1 || processes != size)
        return error_set(MPI_ERR_ARG, "the grid does not have %lld processes", (long long)size);
    if (rank < 0 || rank >= size)
        return error_set(MPI_ERR_RANK, "rank %lld is not in the grid", (long long)rank);
    return nest(recipe, grid[recipe->width], select_share, out);
}
