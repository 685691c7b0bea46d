/* Solves Poisson's equation, -u_xx - u_yy = f, on the unit square by conjugate gradients.
 * Each rank owns a band of the grid's rows, and exchanges halo rows with its neighbours.
 * The exact solution is known, so the program checks its answer.
 *
 *     mpicc -O2 poisson.c -o poisson -lm && mpirun -np 4 ./poisson
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 200 }; /* the number of interior points along each side */

#define SPACING (1.0 / (N + 1))
#define TOLERANCE 1e-10

/* Each field has a halo one point wide, which holds the square's boundary or a neighbour's row. */
typedef double row[N + 2];

static int first_row, rows, above, below;

static double exact(double x, double y)
{
    return x * (1 - x) * y * (1 - y) * exp(x);
}

static double source(double x, double y)
{
    return (x * (3 + x) * y * (1 - y) + 2 * x * (1 - x)) * exp(x);
}

static void swap_edges(row *field)
{
    MPI_Request requests[4];
    MPI_Irecv(field[0], N + 2, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(field[rows + 1], N + 2, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(field[1], N + 2, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(field[rows], N + 2, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static void apply_stencil(row *in, row *out)
{
    swap_edges(in);
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= N; j++)
            out[i][j] = 4 * in[i][j] - in[i - 1][j] - in[i + 1][j] - in[i][j - 1] - in[i][j + 1];
}

static double dot(row *a, row *b)
{
    double sum = 0;
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= N; j++)
            sum += a[i][j] * b[i][j];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

/* out = a + scale * b */
static void add_scaled(row *out, row *a, double scale, row *b)
{
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= N; j++)
            out[i][j] = a[i][j] + scale * b[i][j];
}

/* Returns the number of iterations. */
static int solve(row *u, row *residual, row *direction, row *image)
{
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= N; j++)
            direction[i][j] = residual[i][j] =
                SPACING * SPACING * source(j * SPACING, (first_row + i) * SPACING);

    double norm = dot(residual, residual), goal = norm * TOLERANCE * TOLERANCE;
    int iterations = 0;
    for (; norm > goal && iterations < N * N; iterations++) {
        apply_stencil(direction, image);
        double step = norm / dot(direction, image), previous = norm;
        add_scaled(u, u, step, direction);
        add_scaled(residual, residual, -step, image);
        norm = dot(residual, residual);
        add_scaled(direction, residual, norm / previous, direction);
    }
    return iterations;
}

static double largest_error(row *u)
{
    double error = 0;
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= N; j++)
            error = fmax(error, fabs(u[i][j] - exact(j * SPACING, (first_row + i) * SPACING)));
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return error;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    first_row = rank * N / size;
    rows = (rank + 1) * N / size - first_row;
    above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    below = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;

    size_t height = (size_t)rows + 2;
    row *fields = size <= N ? calloc(4 * height, sizeof(row)) : NULL;
    if (!fields) {
        fprintf(stderr, "poisson needs at most %d ranks, and a little memory\n", N);
        return MPI_Abort(MPI_COMM_WORLD, 2);
    }
    int iterations = solve(fields, fields + height, fields + 2 * height, fields + 3 * height);
    double error = largest_error(fields);
    if (rank == 0)
        printf("%d x %d grid on %d ranks: %d iterations, largest error %.1e\n", N, N, size,
               iterations, error);

    free(fields);
    MPI_Finalize();
    return error < SPACING * SPACING ? 0 : 1;
}
