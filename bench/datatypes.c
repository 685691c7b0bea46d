/* datatypes.c - times MPI_Sendrecv of a derived datatype between two ranks. Each argument is
 * KIND-NUMBER, and each kind says below what its number is. */
#include "timing.h"

static MPI_Datatype type;
static int count;
static unsigned char *out, *in;

/* Each of these makes `type`, and returns how many of it a message has. */

/* The face of a cube of doubles with this edge. It is two elements thick, across the rows. */
static int face(int edge)
{
    MPI_Type_create_subarray(3, (int[]){ edge, edge, edge }, (int[]){ edge, edge, 2 },
                             (int[]){ 0, 0, 0 }, MPI_ORDER_C, MPI_DOUBLE, &type);
    return 1;
}

/* This many blocks of three doubles, irregularly spaced. */
static int indexed(int blocks)
{
    int *at = allocate((size_t)blocks * sizeof *at);
    at[0] = 0;
    for (int i = 1; i < blocks; i++)
        at[i] = at[i - 1] + 3 + (int)(i * 7919L % 11);
    MPI_Type_create_indexed_block(blocks, 3, at, MPI_DOUBLE, &type);
    free(at);
    return 1;
}

static void resize(MPI_Aint extent)
{
    MPI_Datatype inner = type;
    MPI_Type_create_resized(inner, 0, extent, &type);
    MPI_Type_free(&inner);
}

/* This many structs of 64 B, of which three members are sent. */
static int structs(int number)
{
    MPI_Type_create_struct(3, (int[]){ 3, 1, 3 }, (MPI_Aint[]){ 0, 32, 48 },
                           (MPI_Datatype[]){ MPI_DOUBLE, MPI_INT, MPI_FLOAT }, &type);
    resize(64);
    return number;
}

/* A square matrix of doubles with this edge, column by column. */
static int transposed(int edge)
{
    MPI_Type_vector(edge, 1, edge, MPI_DOUBLE, &type);
    resize(sizeof(double));
    return edge;
}

/* 256 KiB in blocks of this many bytes, with gaps as long. */
static int vector(int block)
{
    MPI_Type_vector((256 << 10) / block, block, 2 * block, MPI_BYTE, &type);
    return 1;
}

static const struct kind {
    const char *name;
    int (*make)(int number);
} kinds[] = { { "face", face },
              { "indexed", indexed },
              { "structs", structs },
              { "transposed", transposed },
              { "vector", vector } };

static int exchange(size_t unused)
{
    MPI_Sendrecv(out, count, type, 1 - rank, 0, in, count, type, 1 - rank, 0, WORLD,
                 MPI_STATUS_IGNORE);
    return 1;
}

/* No byte of `out` is 0, so the bytes that have come can be counted. */
static void check(size_t span)
{
    size_t arrived = 0;
    for (size_t i = 0; i < span; i++) {
        require(!in[i] || in[i] == out[i], "wrong data");
        arrived += in[i] != 0;
    }
    int bytes;
    MPI_Type_size(type, &bytes);
    require(arrived == (size_t)bytes * (size_t)count, "a wrong amount of data");
}

static void run(const char *name, size_t number)
{
    const struct kind *kind = kinds, *end = kinds + sizeof kinds / sizeof *kinds;
    while (kind < end && !is_kind(name, kind->name))
        kind++;
    require(kind < end && size == 2, "a bad argument");
    count = kind->make((int)number);
    MPI_Type_commit(&type);
    MPI_Aint lower, extent, true_extent;
    MPI_Type_get_extent(type, &lower, &extent);
    MPI_Type_get_true_extent(type, &lower, &true_extent);
    size_t span = (size_t)((count - 1) * extent + true_extent);
    out = allocate(span);
    in = memset(allocate(span), 0, span);
    for (size_t i = 0; i < span; i++)
        out[i] = (unsigned char)(1 + i % 251);
    measure(name, exchange, number);
    check(span);
    MPI_Type_free(&type);
    free(out);
    free(in);
}

int main(int argc, char **argv)
{
    join_job(&argc, &argv);
    return run_each(argc, argv, run);
}
