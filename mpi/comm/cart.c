#include "mpi/comm/cart.h"

#include <limits.h>

#include "mpi/comm/create.h"
#include "mpi/comm/graph.h"

static int stride_of(const struct topology *grid, int dimension)
{
    int stride = 1;
    for (int i = dimension + 1; i < grid->dimensions; i++)
        stride *= grid->sizes[i];
    return stride;
}

static int coordinate_of(const struct topology *grid, int rank, int dimension)
{
    return rank / stride_of(grid, dimension) % grid->sizes[dimension];
}

/* Returns the rank that is `distance` further along a dimension, or MPI_PROC_NULL off the edge. */
static int shifted(const struct topology *grid, int rank, int dimension, int64_t distance)
{
    int size = grid->sizes[dimension], from = coordinate_of(grid, rank, dimension);
    int64_t to = from + distance;
    if (!grid->periods[dimension] && (to < 0 || to >= size))
        return MPI_PROC_NULL;
    return rank + ((int)((to % size + size) % size) - from) * stride_of(grid, dimension);
}

/* The standard orders a rank's neighbours by dimension, with the lower one first in each. */
static void attach_grid(struct comm *comm, struct topology *grid)
{
    int count = 2 * grid->dimensions, *ranks = topology_array(NULL, count);
    for (int i = 0; i < count; i++)
        ranks[i] = shifted(grid, comm->local.rank, i / 2, i % 2 ? 1 : -1);
    grid->sources = (struct neighbours){ count, ranks, NULL };
    grid->destinations = (struct neighbours){ count, topology_array(ranks, count), NULL };
    comm->topology = grid;
}

/* It has room for that many dimensions, and starts with none. */
static struct topology *create_grid(int dimensions)
{
    struct topology *grid = topology_create(MPI_CART);
    grid->sizes = topology_array(NULL, dimensions);
    grid->periods = topology_array(NULL, dimensions);
    return grid;
}

static void add_dimension(struct topology *grid, int size, int period)
{
    grid->sizes[grid->dimensions] = size;
    grid->periods[grid->dimensions++] = period != 0;
}

static int count_nodes(const struct comm *comm, int dimensions, const int sizes[], int *out)
{
    if (dimensions < 0 || (dimensions && !sizes))
        return error_set(MPI_ERR_DIMS, "ndims is negative, or dims is a null pointer");
    *out = 1;
    for (int i = 0; i < dimensions; i++) {
        if (sizes[i] < 1)
            return error_set(MPI_ERR_DIMS, "dimension %d has size %d", i, sizes[i]);
        if (__builtin_mul_overflow(*out, sizes[i], out) || *out > comm->local.size)
            return error_set(MPI_ERR_ARG, "the grid needs more than the %d ranks there are",
                             comm->local.size);
    }
    return MPI_SUCCESS;
}

int cart_create(struct comm *parent, int dimensions, const int sizes[], const int periods[],
                struct comm **out)
{
    if (dimensions > 0 && !periods)
        return error_set(MPI_ERR_ARG, "periods is a null pointer");
    int nodes, rc;
    if ((rc = count_nodes(parent, dimensions, sizes, &nodes)) ||
        (rc = topology_split(parent, nodes, out)) || !*out)
        return rc;
    struct topology *grid = create_grid(dimensions);
    for (int i = 0; i < dimensions; i++)
        add_dimension(grid, sizes[i], periods[i]);
    attach_grid(*out, grid);
    return MPI_SUCCESS;
}

static int check_grid(const struct comm *comm, const void *array)
{
    int rc = comm_check_topology(comm, MPI_CART);
    if (rc == MPI_SUCCESS && comm->topology->dimensions && !array)
        return error_set(MPI_ERR_ARG, "an array is a null pointer");
    return rc;
}

int cart_sub(struct comm *parent, const int keeps[], struct comm **out)
{
    int rc = check_grid(parent, keeps), rank = parent->local.rank, corner = rank;
    if (rc != MPI_SUCCESS)
        return rc;
    /* The color is the subgrid's corner: the rank whose kept coordinates are all 0. */
    const struct topology *whole = parent->topology;
    struct topology *grid = create_grid(whole->dimensions);
    for (int i = 0; i < whole->dimensions; i++) {
        if (keeps[i]) {
            add_dimension(grid, whole->sizes[i], whole->periods[i]);
            corner -= coordinate_of(whole, rank, i) * stride_of(whole, i);
        }
    }
    if ((rc = comm_split(parent, corner, rank, out)) == MPI_SUCCESS)
        attach_grid(*out, grid);
    else
        object_release(grid);
    return rc;
}

int cart_map(const struct comm *comm, int dimensions, const int sizes[], int *rank)
{
    int nodes, rc = count_nodes(comm, dimensions, sizes, &nodes);
    return rc ? rc : graph_map(comm, nodes, rank);
}

int cart_dimensions(const struct comm *comm, int *dimensions)
{
    int rc = comm_check_topology(comm, MPI_CART);
    if (rc == MPI_SUCCESS)
        *dimensions = comm->topology->dimensions;
    return rc;
}

int cart_coordinates(const struct comm *comm, int rank, int capacity, int coordinates[])
{
    int rc = check_grid(comm, coordinates);
    if (rc != MPI_SUCCESS)
        return rc;
    if (rank < 0 || rank >= comm->local.size)
        return error_set(MPI_ERR_RANK, "rank %d is not in the grid", rank);
    if (capacity < comm->topology->dimensions)
        return error_set(MPI_ERR_ARG, "maxdims is %d, but the grid has %d dimensions", capacity,
                         comm->topology->dimensions);
    for (int i = 0; i < comm->topology->dimensions; i++)
        coordinates[i] = coordinate_of(comm->topology, rank, i);
    return MPI_SUCCESS;
}

int cart_get(const struct comm *comm, int capacity, int sizes[], int periods[], int coordinates[])
{
    const struct topology *grid = comm->topology;
    int rc;
    if ((rc = cart_coordinates(comm, comm->local.rank, capacity, coordinates)) ||
        (rc = topology_copy_out(grid->sizes, grid->dimensions, capacity, sizes)))
        return rc;
    return topology_copy_out(grid->periods, grid->dimensions, capacity, periods);
}

int cart_rank(const struct comm *comm, const int coordinates[], int *rank)
{
    int rc = check_grid(comm, coordinates), found = 0;
    for (int i = 0; rc == MPI_SUCCESS && i < comm->topology->dimensions; i++)
        if ((found = shifted(comm->topology, found, i, coordinates[i])) == MPI_PROC_NULL)
            rc = error_set(MPI_ERR_ARG, "coordinate %d is %d, off the grid", i, coordinates[i]);
    if (rc == MPI_SUCCESS)
        *rank = found;
    return rc;
}

int cart_shift(const struct comm *comm, int dimension, int distance, int *source, int *dest)
{
    int rc = comm_check_topology(comm, MPI_CART);
    if (rc != MPI_SUCCESS)
        return rc;
    if (dimension < 0 || dimension >= comm->topology->dimensions)
        return error_set(MPI_ERR_DIMS, "the grid has no dimension %d", dimension);
    *source = shifted(comm->topology, comm->local.rank, dimension, -(int64_t)distance);
    *dest = shifted(comm->topology, comm->local.rank, dimension, distance);
    return MPI_SUCCESS;
}

/* MPI_Dims_create */

/* No int has more prime factors, or more divisors. */
enum { MAX_FACTORS = 31, MAX_DIVISORS = 1600 };

/* A search for the most even way to write a number as a product. */
struct factoring {
    int count;                  /* of the factors wanted */
    int divisors[MAX_DIVISORS]; /* in rising order */
    int divisor_count;
    int trial[MAX_FACTORS], best[MAX_FACTORS]; /* in falling order */
    int best_spread;                           /* the greatest factor of `best` minus the least */
};

/* Tries each way to make `left` from the factors from `place` on. The best has the least spread. Of
 * two with the same spread, it is the one with the greater small factors. */
static void factor(struct factoring *f, int place, int left)
{
    if (place == f->count) {
        int spread = f->trial[0] - f->trial[place - 1], differs = place - 1;
        while (differs > 0 && f->trial[differs] == f->best[differs])
            differs--;
        if (left > 1 || spread > f->best_spread ||
            (spread == f->best_spread && f->trial[differs] < f->best[differs]))
            return;
        f->best_spread = spread;
        for (int i = 0; i < place; i++)
            f->best[i] = f->trial[i];
        return;
    }
    for (int i = 0; i < f->divisor_count && (!place || f->divisors[i] <= f->trial[place - 1]);
         i++) {
        int64_t divisor = f->divisors[i], most = 1;
        for (int k = place; k < f->count && most < left; k++)
            most *= divisor;
        /* Later factors are no greater than this one, so `most` bounds their product. */
        if (left % divisor || most < left || (place && f->trial[0] - divisor > f->best_spread))
            continue;
        f->trial[place] = (int)divisor;
        factor(f, place + 1, left / (int)divisor);
    }
}

static void list_divisors(struct factoring *f, int number)
{
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0)
            f->divisors[f->divisor_count++] = divisor;
    for (int i = f->divisor_count - 1; i >= 0; i--)
        if (number / f->divisors[i] != f->divisors[i])
            f->divisors[f->divisor_count++] = number / f->divisors[i];
}

int cart_dims_create(int nodes, int dimensions, int sizes[])
{
    if (nodes < 1 || dimensions < 0 || (dimensions && !sizes))
        return error_set(MPI_ERR_ARG, "nnodes is below 1, ndims is negative or dims is missing");
    struct factoring f = { .best_spread = INT_MAX };
    int left = nodes;
    for (int i = 0; i < dimensions; i++) {
        if (sizes[i] < 0 || (sizes[i] && left % sizes[i]))
            return error_set(MPI_ERR_DIMS, "the sizes given do not divide %d", nodes);
        left /= sizes[i] ? sizes[i] : 1;
        f.count += !sizes[i] && f.count < MAX_FACTORS;
    }
    if (!f.count)
        return left == 1 ? MPI_SUCCESS
                         : error_set(MPI_ERR_DIMS, "the sizes given do not make %d", nodes);
    list_divisors(&f, left);
    factor(&f, 0, left);
    for (int i = 0, next = 0; i < dimensions; i++)
        if (!sizes[i])
            sizes[i] = next < f.count ? f.best[next++] : 1;
    return MPI_SUCCESS;
}
