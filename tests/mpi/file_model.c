/* Random file accesses against a plain array of bytes, in the working directory.
 *
 * A file is a few copies of a tile, which may lie far apart. Each unit of the tile belongs to one
 * rank or is a hole. Every rank draws every rank's choices, and so knows what the file must hold.
 */
#include <fcntl.h>
#include <unistd.h>

#include "harness.h"

enum { HOLE = -1, UNTOUCHED = 0xee, MARGIN = 16 };
enum form { ALL, STARTED_ALL, SPLIT, PLAIN, STARTED, FORMS };

struct layout {
    int unit, units, tiles, tile_size;
    int *owners;
    MPI_Offset displacement, extent;
    MPI_Offset end;       /* of the file */
    unsigned char *bytes; /* of the tiles, end to end */
};

/* `places` has the index in the layout's `bytes` of each byte of the access. */
struct access {
    int viewer, first, length;
    int *places;
};

static uint64_t state;

static int below(int limit)
{
    return random_below(&state, limit);
}

#define ONE_OF(type, ...) ((type[]){ __VA_ARGS__ }[below(COUNT_OF(((type[]){ __VA_ARGS__ })))])

static struct layout random_layout(void)
{
    struct layout l = { .unit = ONE_OF(int, 1, 3, 8, 8, 64, 100, 5000, 40000) };
    int pattern = below(5), most = l.unit > 1000 ? 12 : 600;
    l.units = pattern == 0 ? size + below(2) : 1 + below(most);
    l.tiles = 1 + below(pattern == 0 ? most / 2 : 4);
    l.tile_size = l.units * l.unit;
    CHECK(size > 0 && l.units > 0 && l.tiles > 0 && l.tile_size > 0);
    l.displacement = ONE_OF(MPI_Offset, 0, 0, 7, (1 << 20) - 50, 5LL << 30);
    l.extent = l.tile_size + (l.tiles > 4 ? 0 : ONE_OF(MPI_Offset, 0, 0, 5, 70000, 3LL << 30));
    l.owners = allocate(l.units, sizeof(int));
    for (int i = 0; i < l.units; i++)
        l.owners[i] = pattern <= 1   ? (i == size ? HOLE : i % size)
                      : pattern == 2 ? below(size)
                      : pattern == 3 ? below(size + 1) - 1
                      : i % 2        ? HOLE /* with this, the ranks do not interleave */
                                     : i * size / l.units;
    l.bytes = allocate((size_t)l.tiles * l.tile_size, 1);
    return l;
}

static MPI_Offset offset_of(const struct layout *l, int place)
{
    return l->displacement + place / l->tile_size * l->extent + place % l->tile_size;
}

static struct access random_access(const struct layout *l, int viewer)
{
    int total = l->tiles * l->tile_size, count = 0;
    struct access a = { viewer, .places = allocate(total, sizeof(int)) };
    for (int place = 0; place < total; place++)
        if (l->owners[place % l->tile_size / l->unit] == viewer)
            a.places[count++] = place;
    int part = below(8);
    a.first = part == 0 ? below(count + 1) : 0;
    a.length = part <= 1 ? below(count - a.first + 1) : part == 2 ? 0 : count;
    memmove(a.places, a.places + a.first, a.length * sizeof(int));
    return a;
}

static void set_view(MPI_File file, const struct layout *l, int viewer)
{
    MPI_Datatype units, tile;
    MPI_Info info;
    int *starts = allocate(l->units, sizeof(int)), count = 0;
    for (int i = 0; i < l->units; i++)
        if (l->owners[i] == viewer)
            starts[count++] = i * l->unit;
    MPI_Type_create_indexed_block(count, l->unit, starts, MPI_BYTE, &units);
    MPI_Type_create_resized(units, 0, l->extent, &tile);
    MPI_Type_commit(&tile);
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size",
                 l->unit < 64 ? ONE_OF(const char *, "61", "1024", "1048576")
                              : ONE_OF(const char *, "4099", "65536", "16777216"));
    MPI_Info_set(info, "cb_block_size", ONE_OF(const char *, "1", "100", "4096", "1048576"));
    MPI_Info_set(info, "cb_nodes", ONE_OF(const char *, "1", "2", "3", "1000"));
    MPI_Info_set(info, "collective_buffering", below(12) ? "true" : "false");
    MPI_File_set_view(file, l->displacement, MPI_BYTE, tile, below(5) ? "native" : "external32",
                      info);
    MPI_File_set_atomicity(file, below(12) == 0);
    MPI_Info_free(&info);
    MPI_Type_free(&units);
    MPI_Type_free(&tile);
    free(starts);
}

static int bytes_in(const MPI_Status *status)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    return count;
}

/* The buffer has a byte at every `step`. A nonblocking access is two at once. Returns the count. */
static int transfer(MPI_File file, bool writes, const struct access *a, unsigned char *buffer,
                    int step)
{
    MPI_Datatype type;
    MPI_Status statuses[2];
    MPI_Request requests[2];
    enum form form = (enum form)(below(2) ? below(PLAIN) : below(FORMS));
    MPI_Type_create_resized(MPI_BYTE, 0, step, &type);
    MPI_Type_commit(&type);
    MPI_File_seek(file, a->first, MPI_SEEK_SET);
#define CALL(before, after, ...)                                                                   \
    (writes ? MPI_File_##before##write##after(file, __VA_ARGS__)                                   \
            : MPI_File_##before##read##after(file, __VA_ARGS__))
    if (form == ALL)
        CALL(, _at_all, a->first, buffer, a->length, type, statuses);
    else if (form == PLAIN)
        CALL(, , buffer, a->length, type, statuses);
    else if (form == SPLIT)
        CALL(, _all_begin, buffer, a->length, type);
    bool is_started = form == STARTED || form == STARTED_ALL;
    for (int i = 0, done = 0; i < 2 && is_started; i++) {
        int length = (a->length + i) / 2;
        unsigned char *part = buffer + (size_t)done * step;
        if (form == STARTED)
            CALL(i, _at, a->first + done, part, length, type, &requests[i]);
        else
            CALL(i, _all, part, length, type, &requests[i]);
        done += length;
    }
    MPI_Type_free(&type);
    if (form == SPLIT)
        CALL(, _all_end, buffer, statuses);
    for (int i = 0; i < 2 && is_started; i++) /* the ranks wait in different orders */
        MPI_Wait(&requests[(i + rank) % 2], &statuses[i]);
    return bytes_in(statuses) + (is_started ? bytes_in(statuses + 1) : 0);
}

/* A local file system needs no sync, which would take most of the test's time. */
static void settle(MPI_File file)
{
    if (getenv("IS_NFS"))
        MPI_File_sync(file);
    MPI_Barrier(WORLD);
}

static void write_randomly(MPI_File file, struct layout *l)
{
    struct access own = { 0 };
    int seed = below(1000), step = 1;
    for (int r = 0; r < size; r++) {
        struct access a = random_access(l, r);
        int its_step = ONE_OF(int, 1, 1, 3);
        for (int i = 0; i < a.length; i++)
            l->bytes[a.places[i]] = pattern_at(i, seed + r);
        if (a.length && offset_of(l, a.places[a.length - 1]) >= l->end)
            l->end = offset_of(l, a.places[a.length - 1]) + 1;
        free(a.places);
        own = r == rank ? a : own;
        step = r == rank ? its_step : step;
    }
    unsigned char *buffer = allocate(own.length, step);
    for (int i = 0; i < own.length; i++)
        buffer[(size_t)i * step] = pattern_at(i, seed + rank);
    set_view(file, l, rank);
    CHECK(transfer(file, true, &own, buffer, step) == own.length);
    free(buffer);
}

/* Several ranks may read the same bytes. */
static void read_randomly(MPI_File file, const struct layout *l)
{
    struct access own = { 0 };
    int step = 1, expected = 0;
    bool is_own_view = below(3);
    for (int r = 0; r < size; r++) {
        struct access a = random_access(l, is_own_view ? r : below(size));
        int its_step = ONE_OF(int, 1, 1, 2);
        if (r == rank) {
            own = a;
            step = its_step;
        } else {
            free(a.places);
        }
    }
    while (expected < own.length && offset_of(l, own.places[expected]) < l->end)
        expected++;
    unsigned char *buffer = allocate(own.length, step);
    memset(buffer, UNTOUCHED, (size_t)own.length * step);
    set_view(file, l, own.viewer);
    CHECK(transfer(file, false, &own, buffer, step) == expected);
    for (int i = 0; i < expected * step; i++)
        CHECK(buffer[i] == (i % step ? UNTOUCHED : l->bytes[own.places[i / step]]));
    /* A direct read that meets the end of a file on NFS may change the rest of its buffer. */
    for (int i = expected * step; i < own.length * step && !(step == 1 && getenv("IS_NFS")); i++)
        CHECK(buffer[i] == UNTOUCHED);
    free(buffer);
    free(own.places);
}

/* It does not use MPI, and also checks that the bytes just after each tile are still zero. */
static void check_file(const struct layout *l)
{
    int fd = open("model", O_RDONLY), margin = l->extent - l->tile_size < MARGIN ? 0 : MARGIN;
    unsigned char *found = allocate(l->tile_size + MARGIN, 1);
    CHECK(fd >= 0 && lseek(fd, 0, SEEK_END) == l->end);
    for (int place = 0; place < l->tiles * l->tile_size; place += l->tile_size) {
        memset(found, 0, l->tile_size + MARGIN);
        CHECK(pread(fd, found, l->tile_size + margin, offset_of(l, place)) >= 0);
        CHECK(memcmp(found, l->bytes + place, l->tile_size) == 0);
        CHECK(memcmp(found + l->tile_size, (char[MARGIN]){ 0 }, MARGIN) == 0);
    }
    close(fd);
    free(found);
}

static void fill_tiles(MPI_File file, struct layout *l)
{
    for (int place = 0; place < l->tiles * l->tile_size; place++)
        l->bytes[place] = pattern_at(place, 0) | 1;
    for (int place = 0; place < l->tiles * l->tile_size && rank == 0; place += l->tile_size)
        MPI_File_write_at(file, offset_of(l, place), l->bytes + place, l->tile_size, MPI_BYTE,
                          MPI_STATUS_IGNORE);
    l->end = offset_of(l, l->tiles * l->tile_size - 1) + 1;
}

static void cut_file(MPI_File file, struct layout *l)
{
    int total = l->tiles * l->tile_size, place = below(total);
    memset(l->bytes + place, 0, total - place);
    l->end = offset_of(l, place);
    MPI_File_set_size(file, l->end);
}

static void random_accesses(void)
{
    state = (uint64_t)number_from("SEED");
    MPI_File file;
    MPI_Offset end;
    CHECK(MPI_File_open(WORLD, "model", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                        MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    for (int trial = 0; trial < (getenv("IS_NFS") ? 10 : 25) * number_from("EFFORT"); trial++) {
        struct layout l = random_layout();
        MPI_File_set_size(file, 0);
        MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
        if (below(4))
            fill_tiles(file, &l);
        for (int turn = 0; turn < 2; turn++) {
            settle(file);
            write_randomly(file, &l);
            settle(file);
            if (below(3) == 0)
                cut_file(file, &l);
            MPI_File_get_size(file, &end);
            CHECK(end == l.end);
            check_file(&l);
            read_randomly(file, &l);
        }
        free(l.owners);
        free(l.bytes);
    }
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = { CASE(random_accesses) };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
