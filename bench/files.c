/* files.c - times writing or reading 4 MiB a rank, through views that deal a file's blocks round
 * the ranks. Each argument is KIND-BLOCK, with the block in bytes. The file is in the current
 * folder. */
#include <unistd.h>

#include "timing.h"

enum { BYTES = 4 << 20 };

static MPI_File file;
static unsigned char *out, *in;

static int write_all(size_t unused)
{
    MPI_File_write_at_all(file, 0, out, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    return 1;
}

static int read_all(size_t unused)
{
    MPI_File_read_at_all(file, 0, in, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    return 1;
}

static int write_alone(size_t unused)
{
    MPI_File_write_at(file, 0, out, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    return 1;
}

static int read_alone(size_t unused)
{
    MPI_File_read_at(file, 0, in, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    return 1;
}

static const struct kind {
    const char *name;
    step_function *step;
    int writes;
} kinds[] = { { "write_all", write_all, 1 },
              { "read_all", read_all, 0 },
              { "write", write_alone, 1 },
              { "read", read_alone, 0 } };

static void open_with_view(int block)
{
    char path[64];
    int id = getpid();
    MPI_Bcast(&id, 1, MPI_INT, 0, WORLD);
    snprintf(path, sizeof path, "bench-%d.data", id);
    require(MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                          MPI_INFO_NULL, &file) == MPI_SUCCESS,
            "cannot make a file in the current folder");
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_Datatype own, tile;
    MPI_Type_contiguous(block, MPI_BYTE, &own);
    MPI_Type_create_resized(own, 0, (MPI_Aint)block * size, &tile);
    MPI_Type_commit(&tile);
    MPI_File_set_view(file, (MPI_Offset)rank * block, MPI_BYTE, tile, "native", MPI_INFO_NULL);
    MPI_Type_free(&own);
    MPI_Type_free(&tile);
}

static void run(const char *name, size_t block)
{
    const struct kind *kind = kinds, *end = kinds + sizeof kinds / sizeof *kinds;
    while (kind < end && !is_kind(name, kind->name))
        kind++;
    require(kind < end, "a bad argument");
    out = allocate(BYTES);
    in = memset(allocate(BYTES), 0, BYTES);
    for (size_t i = 0; i < BYTES; i++)
        out[i] = (unsigned char)((i + (size_t)rank) % 251);
    open_with_view((int)block);
    if (!kind->writes)
        write_all(block);
    measure(name, kind->step, block);
    if (kind->writes)
        read_all(block);
    require(memcmp(in, out, BYTES) == 0, "wrong data");
    MPI_File_close(&file);
    free(out);
    free(in);
}

int main(int argc, char **argv)
{
    join_job(&argc, &argv);
    return run_each(argc, argv, run);
}
