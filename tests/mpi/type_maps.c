/* Whatever takes a datatype must move just the bytes that its type map names. */
#include "type_model.h"

/* Some elements of a type, in memory that just holds them. */
struct sample {
    struct model model;
    int elements;
    MPI_Aint low;        /* the first byte of data, from the buffer's address */
    size_t span, length; /* bytes of memory, and of data */
    size_t *places;      /* in that memory, of each byte of data */
    bool overlaps, rises;
    unsigned char *memory; /* filled with a pattern */
    unsigned char *packed; /* the data, packed */
    unsigned char *sparse; /* the data in place, and zeros elsewhere */
};

static void *buffer_in(const struct sample *s, const void *memory)
{
    return (void *)((uintptr_t)memory - (uintptr_t)s->low);
}

static void find_true_bounds(const struct model *model, MPI_Aint *low, MPI_Aint *high)
{
    *low = *high = model->count ? model->leaves[0].at : 0;
    for (const struct leaf *leaf = model->leaves; leaf < model->leaves + model->count; leaf++) {
        *low = leaf->at < *low ? leaf->at : *low;
        *high = leaf->at + leaf->size > *high ? leaf->at + leaf->size : *high;
    }
}

static void fill(struct sample *s)
{
    const struct model *model = &s->model;
    MPI_Aint high;
    find_true_bounds(model, &s->low, &high);
    MPI_Aint last = (s->elements - 1) * extent_of(model);
    s->span = (size_t)(high - s->low + labs(last));
    s->low += last < 0 ? last : 0;
    s->places = allocate((size_t)s->elements * model->count * 8, sizeof *s->places);
    s->length = 0;
    for (int element = 0; element < s->elements; element++)
        for (const struct leaf *leaf = model->leaves; leaf < model->leaves + model->count; leaf++)
            for (int byte = 0; byte < leaf->size; byte++)
                s->places[s->length++] = element * extent_of(model) + leaf->at + byte - s->low;

    s->memory = patterned(s->span, 1);
    s->packed = allocate(s->length, 1);
    s->sparse = allocate(s->span, 1);
    s->overlaps = false;
    s->rises = true;
    for (size_t i = 0; i < s->length; i++) {
        size_t at = s->places[i];
        s->overlaps |= s->sparse[at] != 0;
        s->rises &= i == 0 || at > s->places[i - 1];
        s->sparse[at] = s->packed[i] = s->memory[at] += !s->memory[at];
    }
}

/* `check` returns false for a sample that it cannot use. All ranks see the same ones. */
static void for_samples(struct generator g, int turns, bool (*check)(const struct sample *s))
{
    static struct sample s;
    int used = 0;
    g.state = (uint64_t)number_from("SEED");
    turns *= number_from("EFFORT");
    for (int turn = 0; turn < turns; turn++) {
        pick_type(&g, 1 + pick(&g, 4), &s.model);
        MPI_Type_commit(&s.model.type);
        /* Some are long enough to be cut into frames in the middle of an element. */
        s.elements =
            2 + (turn % 16 ? pick(&g, 3)
                           : (int)(200000 / (8 + labs(extent_of(&s.model)) + 2L * s.model.count)));
        fill(&s);
        used += check(&s);
        discard(&s.model);
        free(s.places);
        free(s.memory);
        free(s.packed);
        free(s.sparse);
    }
    CHECK(used > turns / 4);
}

/* Compares `got` with `expected`, and clears it for the next use. */
static bool take_equal(unsigned char *got, const unsigned char *expected, size_t length)
{
    bool is_equal = memcmp(got, expected, length) == 0 && got[length] == 0;
    memset(got, 0, length);
    return is_equal;
}

static bool check_shape(const struct sample *s)
{
    MPI_Aint lb, extent, low, high;
    MPI_Count bytes, large_lb, large_extent;
    MPI_Type_size_c(s->model.type, &bytes);
    CHECK((size_t)bytes * s->elements == s->length);
    MPI_Type_get_extent(s->model.type, &lb, &extent);
    MPI_Type_get_extent_c(s->model.type, &large_lb, &large_extent);
    CHECK(lb == s->model.lb && extent == extent_of(&s->model));
    CHECK(large_lb == lb && large_extent == extent);
    find_true_bounds(&s->model, &low, &high);
    MPI_Type_get_true_extent(s->model.type, &lb, &extent);
    CHECK(lb == low && extent == high - low);
    return true;
}

static void sizes_and_bounds(void)
{
    for_samples((struct generator){ 0 }, 1000, check_shape);
}

static bool check_packing(const struct sample *s)
{
    unsigned char *packed = allocate(s->length + 3, 1), *back = allocate(s->span, 1);
    int room, position = 3, end = (int)s->length + 3;
    MPI_Pack_size(s->elements, s->model.type, WORLD, &room);
    CHECK((size_t)room >= s->length);
    MPI_Pack(buffer_in(s, s->memory), s->elements, s->model.type, packed, end, &position, WORLD);
    CHECK(position == end && memcmp(packed + 3, s->packed, s->length) == 0);
    if (!s->overlaps) {
        position = 3;
        MPI_Unpack(packed, end, &position, buffer_in(s, back), s->elements, s->model.type, WORLD);
        CHECK(position == end && take_equal(back, s->sparse, s->span));
    }
    free(packed);
    free(back);
    return !s->overlaps;
}

static void packing(void)
{
    for_samples((struct generator){ 0 }, 300, check_packing);
}

static bool check_external32(const struct sample *s)
{
    unsigned char *packed = allocate(s->length, 1), *back = allocate(s->span, 1);
    MPI_Aint room, position = 0;
    MPI_Pack_external_size("external32", s->elements, s->model.type, &room);
    CHECK((size_t)room == s->length);
    MPI_Pack_external("external32", buffer_in(s, s->memory), s->elements, s->model.type, packed,
                      room, &position);
    CHECK(position == room);
    for (size_t at = 0, leaf = 0; at < s->length; leaf++) {
        int width = s->model.leaves[leaf % s->model.count].size;
        for (int i = 0; i < width; i++)
            CHECK(packed[at + i] ==
                  s->packed[at + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? i : width - 1 - i)]);
        at += width;
    }
    if (!s->overlaps) {
        position = 0;
        MPI_Unpack_external("external32", packed, room, &position, buffer_in(s, back), s->elements,
                            s->model.type);
        CHECK(position == room && take_equal(back, s->sparse, s->span));
    }
    free(packed);
    free(back);
    return !s->overlaps;
}

static void external32(void)
{
    for_samples((struct generator){ 0 }, 300, check_external32);
}

static void check_short_message(const struct sample *s, unsigned char *back)
{
    int leaves = (int)(s->span % ((size_t)s->model.count * s->elements)), length = 0, count;
    for (int i = 0; i < leaves; i++)
        length += s->model.leaves[i % s->model.count].size;
    MPI_Status status;
    MPI_Sendrecv(s->packed, length, MPI_PACKED, next, 0, buffer_in(s, back), s->elements,
                 s->model.type, previous, 0, WORLD, &status);
    for (size_t i = 0; i < s->length; i++)
        CHECK(back[s->places[i]] == (i < (size_t)length ? s->packed[i] : 0));
    MPI_Get_elements(&status, s->model.type, &count);
    CHECK(count == leaves);
    MPI_Get_count(&status, s->model.type, &count);
    CHECK(count == (leaves % s->model.count ? MPI_UNDEFINED : leaves / s->model.count));
    MPI_Status_set_elements(&status, s->model.type, leaves);
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK(count == length);
}

static bool check_messages(const struct sample *s)
{
    unsigned char *packed = allocate(s->length, 1), *back = allocate(s->span, 1);
    MPI_Sendrecv(buffer_in(s, s->memory), s->elements, s->model.type, next, 0, packed,
                 (int)s->length, MPI_PACKED, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(take_equal(packed, s->packed, s->length));
    if (!s->overlaps && s->model.count) {
        MPI_Sendrecv(buffer_in(s, s->memory), s->elements, s->model.type, next, 0,
                     buffer_in(s, back), s->elements, s->model.type, previous, 0, WORLD,
                     MPI_STATUS_IGNORE);
        CHECK(take_equal(back, s->sparse, s->span));
        check_short_message(s, back);
    }
    free(packed);
    free(back);
    return !s->overlaps;
}

static void messages(void)
{
    for_samples((struct generator){ 0 }, 300, check_messages);
}

static MPI_Win window;

/* Attaches zeroed memory to the window, and sets `target` to the next rank's buffer address. */
static unsigned char *expose(const struct sample *s, MPI_Aint *target)
{
    unsigned char *memory = allocate(s->span, 1);
    MPI_Win_attach(window, memory, (MPI_Aint)s->span);
    MPI_Get_address(buffer_in(s, memory), target);
    MPI_Sendrecv_replace(target, 1, MPI_AINT, previous, 0, next, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Win_fence(0, window);
    return memory;
}

static bool check_put_and_get(const struct sample *s)
{
    if (s->overlaps || !s->length)
        return false;
    MPI_Aint target;
    MPI_Datatype type = s->model.type;
    unsigned char *exposed = expose(s, &target), *back = allocate(s->span, 1);
    MPI_Put(buffer_in(s, s->memory), s->elements, type, next, target, s->elements, type, window);
    MPI_Win_fence(0, window);
    MPI_Get(buffer_in(s, back), s->elements, type, next, target, s->elements, type, window);
    MPI_Win_fence(0, window);
    CHECK(take_equal(exposed, s->sparse, s->span) && take_equal(back, s->sparse, s->span));
    MPI_Win_detach(window, exposed);
    free(exposed);
    free(back);
    return true;
}

static bool check_accumulation(const struct sample *s)
{
    if (s->overlaps || !s->length)
        return false;
    MPI_Aint target;
    int ints = (int)(s->length / sizeof(int));
    unsigned char *exposed = expose(s, &target), *old = allocate(s->length, 1);
    MPI_Accumulate(s->packed, ints, MPI_INT, next, target, s->elements, s->model.type, MPI_SUM,
                   window);
    MPI_Win_fence(0, window);
    CHECK(memcmp(exposed, s->sparse, s->span) == 0);
    MPI_Win_fence(0, window);
    MPI_Get_accumulate(buffer_in(s, s->memory), s->elements, s->model.type, old, ints, MPI_INT,
                       next, target, s->elements, s->model.type, MPI_BXOR, window);
    MPI_Win_fence(0, window);
    CHECK(take_equal(old, s->packed, s->length));
    for (size_t i = 0; i < s->span; i++)
        CHECK(exposed[i] == 0);
    MPI_Win_detach(window, exposed);
    free(exposed);
    free(old);
    return true;
}

static void one_sided_targets(void)
{
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    for_samples((struct generator){ 0 }, 150, check_put_and_get);
    for_samples((struct generator){ .only_ints = true }, 150, check_accumulation);
    MPI_Win_free(&window);
}

static bool check_view(const struct sample *s)
{
    enum { HEADER = 5 };
    if (!s->rises || !s->length || s->low < 0)
        return false;
    char path[32];
    snprintf(path, sizeof path, "view.%d", rank);
    unsigned char *back = allocate(s->span, 1);
    MPI_File file;
    MPI_Offset offset;
    MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_view(file, HEADER, MPI_BYTE, s->model.type, "native", MPI_INFO_NULL);
    int part = (int)(s->span % s->length), length = (int)s->length;
    MPI_File_write_at(file, part, s->packed + part, length - part, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_write(file, s->packed, part, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_get_byte_offset(file, part, &offset);
    CHECK(offset == HEADER + s->low + (MPI_Offset)s->places[part]);
    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_get_position(file, &offset);
    CHECK(offset == length);
    MPI_File_read_at(file, 0, buffer_in(s, back), s->elements, s->model.type, MPI_STATUS_IGNORE);
    CHECK(take_equal(back, s->sparse, s->span));

    FILE *plain = fopen(path, "r");
    CHECK(plain && fseek(plain, HEADER + s->low, SEEK_SET) == 0);
    CHECK(fread(back, 1, s->span + 1, plain) == s->span && take_equal(back, s->sparse, s->span));
    fclose(plain);
    MPI_File_close(&file);
    free(back);
    return true;
}

static void file_views(void)
{
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    for_samples((struct generator){ .only_forwards = true }, 150, check_view);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(sizes_and_bounds), CASE(packing),           CASE(external32),
        CASE(messages),         CASE(one_sided_targets), CASE(file_views),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
