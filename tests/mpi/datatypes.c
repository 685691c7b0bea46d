/* Derived datatypes in messages, against a flat list of where their elements lie. */
#include <stddef.h>

#include "harness.h"

enum { MOST_BLOCKS = 3, MOST_INTS = 4096, DEPTH = 3 };

/* A datatype made of ints, beside a flat list of where they lie. All units are ints. */
struct model {
    MPI_Datatype type;
    int count, lb, ub;
    int places[MOST_INTS];
};

static void append(struct model *model, const struct model *old, int displacement, int length)
{
    for (int copy = 0; copy < length; copy++) {
        int shift = displacement + copy * (old->ub - old->lb);
        if (model->count == 0 || old->lb + shift < model->lb)
            model->lb = old->lb + shift;
        if (model->count == 0 || old->ub + shift > model->ub)
            model->ub = old->ub + shift;
        for (int i = 0; i < old->count; i++)
            model->places[model->count++] = old->places[i] + shift;
    }
}

/* Wraps `old` in a random constructor, whose blocks may run backwards but never overlap. */
static void wrap(uint64_t *state, const struct model *old, struct model *out)
{
    int blocks = 1 + random_below(state, MOST_BLOCKS), length = 1 + random_below(state, 3);
    int stride = (length + random_below(state, 2)) * (random_below(state, 3) ? 1 : -1);
    int extent = old->ub - old->lb, kind = random_below(state, 6);
    int lengths[MOST_BLOCKS], starts[MOST_BLOCKS];
    MPI_Aint bytes[MOST_BLOCKS];
    MPI_Datatype types[MOST_BLOCKS];
    out->count = 0;
    for (int i = 0; i < (kind < 2 ? 1 : blocks); i++) {
        lengths[i] = kind < 4 ? length : 1 + random_below(state, length);
        starts[i] = i * stride + (kind < 4 ? 0 : 2);
        bytes[i] = (MPI_Aint)sizeof(int) * starts[i] * extent;
        types[i] = old->type;
        append(out, old, starts[i] * extent, kind == 0 ? 1 : lengths[i]);
    }
    if (kind == 0)
        MPI_Type_create_resized(old->type, (MPI_Aint)sizeof(int) * --out->lb,
                                (MPI_Aint)sizeof(int) * (extent + 1), &out->type);
    else if (kind == 1)
        MPI_Type_contiguous(length, old->type, &out->type);
    else if (kind == 2)
        MPI_Type_vector(blocks, length, stride, old->type, &out->type);
    else if (kind == 3)
        MPI_Type_create_hvector(blocks, length, (MPI_Aint)sizeof(int) * stride * extent, old->type,
                                &out->type);
    else if (kind == 4)
        MPI_Type_indexed(blocks, lengths, starts, old->type, &out->type);
    else
        MPI_Type_create_struct(blocks, lengths, bytes, types, &out->type);
}

static void random_model(uint64_t *state, struct model *model)
{
    static struct model old;
    *model = (struct model){ .type = MPI_INT, .count = 1, .ub = 1 };
    for (int depth = 1 + random_below(state, DEPTH); depth > 0; depth--) {
        old = *model;
        wrap(state, &old, model);
        if (old.type != MPI_INT)
            MPI_Type_free(&old.type); /* the new one must keep it alive */
    }
    MPI_Type_commit(&model->type);
}

static void check_shape(const struct model *model)
{
    int bytes;
    MPI_Aint lb, extent;
    MPI_Type_size(model->type, &bytes);
    MPI_Type_get_extent(model->type, &lb, &extent);
    CHECK(bytes == model->count * (int)sizeof(int));
    CHECK(lb == model->lb * (MPI_Aint)sizeof(int));
    CHECK(extent == (model->ub - model->lb) * (MPI_Aint)sizeof(int));
}

static void check_transfer(const struct model *model, int elements)
{
    int extent = model->ub - model->lb, span = elements * extent, total = elements * model->count;
    int *spread = allocate(span, sizeof(int)), *packed = allocate(total, sizeof(int));
    int *back = allocate(span, sizeof(int));
    for (int i = 0; i < span; i++)
        spread[i] = i + 1;
    MPI_Sendrecv(spread - model->lb, elements, model->type, next, 0, packed, total, MPI_INT,
                 previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(packed, total, MPI_INT, next, 0, back - model->lb, elements, model->type, previous,
                 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < total; i++) {
        int place = i / model->count * extent + model->places[i % model->count] - model->lb;
        CHECK(packed[i] == place + 1 && back[place] == place + 1);
        back[place] = 0;
    }
    for (int i = 0; i <= span; i++)
        CHECK(back[i] == 0); /* the gaps are untouched */
    free(spread);
    free(packed);
    free(back);
}

static void random_types_follow_the_model(void)
{
    static struct model model;
    uint64_t state = 2;
    for (int turn = 0; turn < 200; turn++) {
        random_model(&state, &model);
        check_shape(&model);
        /* Some are long enough to be cut into frames in the middle of an element. */
        check_transfer(&model, turn % 8 ? 1 + turn % 3 : 1 + 30000 / model.count);
        MPI_Type_free(&model.type);
    }
}

static void a_struct_is_padded_like_c(void)
{
    struct particle {
        double mass;
        char kind;
    } out[2] = { { rank, 'a' }, { -rank, 'b' } }, in[2] = { { 0, 0 } };
    MPI_Datatype type;
    MPI_Aint lb, extent;
    MPI_Type_create_struct(2, (int[]){ 1, 1 }, (MPI_Aint[]){ 0, offsetof(struct particle, kind) },
                           (MPI_Datatype[]){ MPI_DOUBLE, MPI_CHAR }, &type);
    MPI_Type_commit(&type);
    MPI_Type_get_extent(type, &lb, &extent);
    CHECK(lb == 0 && extent == sizeof(struct particle));

    MPI_Request request;
    MPI_Irecv(in, 2, type, previous, 0, WORLD, &request);
    MPI_Send(out, 2, type, next, 0, WORLD);
    MPI_Type_free(&type); /* the receive must keep it alive */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(type == MPI_DATATYPE_NULL && in[1].mass == -previous && in[1].kind == 'b');
}

static void absolute_addresses(void)
{
    static int first;
    int second = rank + 100, in[2];
    first = rank;
    MPI_Aint addresses[2];
    MPI_Get_address(&first, &addresses[0]);
    MPI_Get_address(&second, &addresses[1]);
    CHECK(MPI_Aint_add(addresses[0], MPI_Aint_diff(addresses[1], addresses[0])) == addresses[1]);
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){ 1, 1 }, addresses, (MPI_Datatype[]){ MPI_INT, MPI_INT },
                           &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(MPI_BOTTOM, 1, type, next, 0, in, 2, MPI_INT, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(in[0] == previous && in[1] == previous + 100);
    MPI_Type_free(&type);
}

static void sizes_names_and_counts(void)
{
    int bytes, length, count;
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Type_size(MPI_DOUBLE_INT, &bytes);
    MPI_Type_get_name(MPI_UNSIGNED_LONG, name, &length);
    CHECK(bytes == 12 && strcmp(name, "MPI_UNSIGNED_LONG") == 0 && length == 17);

    MPI_Datatype huge, empty;
    MPI_Count large;
    MPI_Type_contiguous(1 << 30, MPI_DOUBLE, &huge);
    MPI_Type_size(huge, &bytes);
    MPI_Type_size_c(huge, &large);
    CHECK(bytes == MPI_UNDEFINED && large == INT64_C(8) << 30);
    MPI_Type_free(&huge);

    MPI_Status status;
    MPI_Sendrecv(name, 6, MPI_CHAR, next, 0, name + 6, 6, MPI_CHAR, previous, 0, WORLD, &status);
    MPI_Get_count(&status, MPI_SHORT, &count);
    CHECK(count == 3);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == MPI_UNDEFINED);

    MPI_Type_vector(0, 2, 3, MPI_INT, &empty);
    MPI_Type_commit(&empty);
    MPI_Sendrecv(name, 4, empty, next, 0, name + 6, 4, empty, previous, 0, WORLD, &status);
    MPI_Get_count(&status, empty, &count);
    CHECK(count == 0);
    MPI_Type_free(&empty);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(random_types_follow_the_model),
        CASE(a_struct_is_padded_like_c),
        CASE(absolute_addresses),
        CASE(sizes_names_and_counts),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
