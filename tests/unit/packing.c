/* packing.c - plans, against a model. Unlike a program, this can start and stop at any byte. */
#include "mpi/datatype/type_builder.h"
#include "tests/unit/packing_model.h"
#include "tests/unit/unit.h"

static struct packing_model model;
static uint64_t seed;

static MPI_Aint pick(size_t limit)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (MPI_Aint)((seed >> 33) % limit);
}

static unsigned long number_from(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtoul(text, NULL, 10) : 1;
}

/* Each of these constructors takes over the reference to `old`. */
static struct datatype *finish(struct type_builder *b, struct datatype *old)
{
    struct datatype *type = NULL;
    assert_int_equal(type_builder_finish(b, &type), MPI_SUCCESS);
    object_release(old);
    return type;
}

static struct datatype *vector(MPI_Count count, MPI_Count length, MPI_Aint stride,
                               struct datatype *old)
{
    struct type_builder b = type_builder_begin(1);
    type_builder_add(&b, 0, length, old);
    type_builder_repeat(&b, count, stride);
    return finish(&b, old);
}

static struct datatype *resized(struct datatype *old, MPI_Aint displacement, MPI_Aint extent)
{
    struct type_builder b = type_builder_begin(1);
    type_builder_add(&b, displacement, 1, old);
    type_builder_set_bounds(&b, 0, extent);
    return finish(&b, old);
}

static struct datatype *bytes(MPI_Count count)
{
    return vector(1, count, 0, object_retain(datatype_byte));
}

/* Blocks of one length, or of any up to that, which mostly follow each other in memory. */
static struct datatype *list(MPI_Count count, MPI_Count length, bool is_even, struct datatype *old)
{
    struct type_builder b = type_builder_begin(count);
    for (MPI_Aint at = 0; count; count--) {
        MPI_Count own = is_even ? length : 1 + pick((size_t)length);
        type_builder_add(&b, pick(16) ? at : -at, own, old);
        at += own * labs(old->extent) + is_even + pick(3) * pick(6);
    }
    return finish(&b, old);
}

static MPI_Count pick_count(void)
{
    return 1 + pick(pick(3) ? 4 : 40);
}

/* Strides that leave no gap or a gap, that interleave or overlap, and that go backwards. */
static MPI_Aint pick_stride(MPI_Aint span, MPI_Aint width)
{
    MPI_Aint strides[] = { span, span + 1 + pick(40), 2 * span, width, width + pick(9), pick(9) };
    return strides[pick(COUNT_OF(strides))] * (pick(5) ? 1 : -1);
}

static struct datatype *pick_type(int depth, MPI_Aint width)
{
    if (!depth)
        return pick(16) ? bytes(width) : object_retain(datatype_of(MPI_SHORT_INT));
    struct datatype *old = pick_type(depth - 1, width);
    MPI_Aint span = old->true_ub - old->true_lb;
    if (span > MODEL_MOST_SPAN || old->size > MODEL_MOST_BYTES)
        return old;
    switch (pick(4)) {
    case 0:
        return list(pick_count(), 1 + pick(3), pick(2), old);
    case 1:
        return resized(old, pick(9) - 4, pick_stride(span, width));
    default:
        return vector(pick_count(), pick(4) ? 1 : 2, pick_stride(span, width), old);
    }
}

/* Checks the whole of some elements, and a few parts. Releases the type. */
static bool check(struct datatype *type, MPI_Count count)
{
    bool fits = model_begin(&model, type, count);
    for (int part = 0; fits && part < 3; part++) {
        size_t offset = part ? (size_t)pick(model.length) : 0, left = model.length - offset;
        model_check_range(&model, offset, part ? 1 + (size_t)pick(left) : left);
    }
    object_release(type);
    return fits;
}

static void random_types_follow_the_model(void **unused)
{
    unsigned long turns = 10000 * number_from("EFFORT"), used = 0;
    for (unsigned long turn = 0; turn < turns; turn++)
        used += check(pick_type(1 + (int)pick(7), 1 + pick(pick(4) ? 16 : 150)), pick_count());
    assert_true(used > turns / 3);
}

static void runs_of_every_length_are_copied(void **unused)
{
    for (MPI_Aint width = 1; width <= 270; width++) {
        assert_true(check(vector(5, 1, width + 3, bytes(width)), 2));
        assert_true(check(vector(40, 1, (width + 300) * (pick(2) ? 1 : -1), bytes(width)), 1));
        assert_true(check(list(5, 1, true, bytes(width)), 2));
        assert_true(check(list(5, width, false, bytes(1)), 9));
    }
}

static void matrices_are_transposed(void **unused)
{
    for (MPI_Aint width = 1; width <= 40; width++) {
        for (MPI_Aint columns = 1; columns <= 19; columns += 3) {
            MPI_Aint row = columns * width + pick(3) - 1; /* the shortest makes the rows overlap */
            struct datatype *column = vector(2 + pick(9), 1, row, bytes(width));
            assert_true(check(resized(column, 0, pick(4) ? width : -width), columns));
        }
    }
}

static void packing_starts_and_stops_at_every_byte(void **unused)
{
    struct datatype *types[] = {
        resized(vector(3, 1, 40, bytes(2)), 0, 2),
        list(3, 3, false, bytes(1)),
        vector(2, 1, 99, list(2, 1, true, bytes(2))),
        list(2, 2, false, object_retain(datatype_of(MPI_SHORT_INT))),
    };
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        assert_true(model_begin(&model, types[i], i < 2 ? 11 : 3));
        for (size_t offset = 0; offset < model.length; offset++)
            for (size_t length = 1; offset + length <= model.length; length++)
                model_check_range(&model, offset, length);
        object_release(types[i]);
    }
}

static void types_without_a_plan_use_those_of_their_blocks(void **unused)
{
    struct datatype *loops = bytes(3), *deep = object_retain(datatype_of(MPI_SHORT_INT));
    for (int level = 0; level < 2 * PLAN_MAX_LOOPS; level++)
        loops = vector(2, 1, loops->extent + 1 + level, loops);
    for (int level = 0; level < 40; level++)
        deep = resized(deep, 1, 50);
    struct datatype *types[] = { loops, deep, list(3, 2, false, vector(50, 1, 5, bytes(2))) };
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        assert_false(types[i]->plan.exists);
        assert_true(check(types[i], 3));
    }
}

static void copies_between_layouts_go_in_pieces(void **unused)
{
    struct datatype *spread = resized(bytes(3), 0, 5), *wider = resized(bytes(7), 0, 8);
    for (size_t length = 21; length < 300000; length *= 3) {
        unsigned char *from = scrambled(length / 3 * 5, 1), *into = scrambled(length / 7 * 8, 2),
                      *expected = scrambled(length / 7 * 8, 2);
        for (size_t i = 0; i < length; i++)
            expected[i / 7 * 8 + i % 7] = from[i / 3 * 5 + i % 3];
        data_copy(&(struct data){ into, (MPI_Count)length / 7, wider },
                  &(struct data){ from, (MPI_Count)length / 3, spread });
        assert_memory_equal(into, expected, length / 7 * 8);
        free(from);
        free(into);
        free(expected);
    }
    object_release(spread);
    object_release(wider);
}

static void note_run(void *last, char *address, size_t length)
{
    *(uintptr_t *)last = (uintptr_t)address + length;
}

static void displacements_beyond_32_bits_are_kept(void **unused)
{
    for (MPI_Aint far = (INT64_C(1) << 32) - 10; far < (INT64_C(1) << 32) + 2; far++) {
        struct type_builder b = type_builder_begin(2);
        type_builder_add(&b, 0, 8, datatype_byte);
        type_builder_add(&b, far, 8, datatype_byte);
        struct data data = data_of(NULL, 1, finish(&b, NULL));
        uintptr_t end = 0;
        data_each_run(&data, 0, 16, note_run, &end);
        assert_int_equal(end, far + 8);
        object_release(data.type);
    }
}

static void a_plan_is_no_larger_than_its_description(void **unused)
{
    struct datatype *row = resized(bytes(16), 0, 1024);
    struct datatype *face = vector(128, 128, 128 << 10, row);
    assert_true(face->plan.exists && !face->plan.runs && face->plan.loops[0].bytes == 16);
    assert_int_equal(face->plan.loop_count, 1);

    struct datatype *members = list(4, 1, true, bytes(4));
    const struct plan_run *runs = members->plan.runs;
    struct datatype *many = vector(1 << 30, 1, 1000, members);
    assert_true(many->plan.exists && runs && many->plan.runs == runs);
    object_release(face);
    object_release(many);
}

int main(void)
{
    seed = number_from("SEED");
    datatype_predefine_all();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_types_follow_the_model),
        cmocka_unit_test(runs_of_every_length_are_copied),
        cmocka_unit_test(matrices_are_transposed),
        cmocka_unit_test(packing_starts_and_stops_at_every_byte),
        cmocka_unit_test(types_without_a_plan_use_those_of_their_blocks),
        cmocka_unit_test(copies_between_layouts_go_in_pieces),
        cmocka_unit_test(displacements_beyond_32_bits_are_kept),
        cmocka_unit_test(a_plan_is_no_larger_than_its_description),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
