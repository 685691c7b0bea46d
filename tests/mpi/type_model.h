/* type_model.h - random nested datatypes, each beside its flat type map. */
#pragma once

#include <stddef.h>

#include "harness.h"

enum { MOST_LEAVES = 600, WIDEST = 3, MOST_ARGUMENTS = 20 };

struct leaf {
    MPI_Aint at;
    int size;
};

struct model {
    MPI_Datatype type;
    bool is_derived, has_bounds;
    bool is_marked; /* its bounds were set, here or in a type inside */
    MPI_Aint lb, ub;
    int alignment, count;
    struct leaf leaves[MOST_LEAVES];
};

struct generator {
    uint64_t state;
    bool only_ints, only_forwards;
};

/* A constructor's arguments, in the arrays where MPI_Type_get_contents is to put them. */
struct call {
    int combiner;
    bool is_large;
    int integer_count, address_count, large_count, type_count;
    int integers[MOST_ARGUMENTS];
    MPI_Aint addresses[MOST_ARGUMENTS];
    MPI_Count large[MOST_ARGUMENTS];
    MPI_Datatype types[WIDEST];
};

static int give_integer(struct call *call, int value)
{
    return call->integers[call->integer_count++] = value;
}

static int give_count(struct call *call, int value)
{
    return call->is_large ? (int)(call->large[call->large_count++] = value)
                          : give_integer(call, value);
}

static MPI_Aint give_address(struct call *call, MPI_Aint value)
{
    return call->is_large ? (call->large[call->large_count++] = value)
                          : (call->addresses[call->address_count++] = value);
}

static int pick(struct generator *g, int limit)
{
    return random_below(&g->state, limit);
}

static int pick_length(struct generator *g)
{
    return pick(g, 16) ? 1 + pick(g, WIDEST) : 0;
}

static MPI_Aint extent_of(const struct model *model)
{
    return model->ub - model->lb;
}

/* Adds copies of `old`, end to end. Leaves that do not fit are only counted. */
static void place(struct model *model, const struct model *old, MPI_Aint at, int copies)
{
    for (; copies > 0; copies--, at += extent_of(old)) {
        for (int i = 0; i < old->count; i++, model->count++) {
            if (model->count >= MOST_LEAVES)
                continue;
            model->leaves[model->count] = old->leaves[i];
            model->leaves[model->count].at += at;
        }
        if (old->count && old->alignment > model->alignment)
            model->alignment = old->alignment;
        if (!old->has_bounds || (model->is_marked && !old->is_marked))
            continue;
        bool is_first = !model->has_bounds || old->is_marked != model->is_marked;
        if (is_first || old->lb + at < model->lb)
            model->lb = old->lb + at;
        if (is_first || old->ub + at > model->ub)
            model->ub = old->ub + at;
        model->has_bounds = true;
        model->is_marked = old->is_marked;
    }
}

static void mark(struct model *model, MPI_Aint lb, MPI_Aint extent)
{
    model->is_marked = model->has_bounds = true;
    model->lb = lb;
    model->ub = lb + extent;
}

/* Where a block starts, given where the last one ended. Units of 8 bytes keep all types aligned. */
static MPI_Aint pick_start(struct generator *g, MPI_Aint end, int unit)
{
    MPI_Aint start = (end + unit - 1) / unit * unit + (MPI_Aint)pick(g, 2) * unit;
    return g->only_forwards || pick(g, 3) ? start : -start - (MPI_Aint)pick(g, 3) * unit;
}

static void lay_out_vector(struct generator *g, struct call *call, const struct model *old,
                           struct model *out)
{
    int blocks = give_count(call, pick_length(g)), length = give_count(call, pick_length(g));
    MPI_Aint stride = call->combiner == MPI_COMBINER_VECTOR
                          ? give_count(call, (int)pick_start(g, length, 1)) * extent_of(old)
                          : give_address(call, pick_start(g, length * extent_of(old), 8));
    for (int i = 0; i < blocks; i++)
        place(out, old, i * stride, length);
}

static void lay_out_list(struct generator *g, struct call *call, const struct model *olds,
                         struct model *out)
{
    int kind = call->combiner, lengths[WIDEST] = { 0 };
    bool is_struct = kind == MPI_COMBINER_STRUCT;
    bool is_even = kind == MPI_COMBINER_INDEXED_BLOCK || kind == MPI_COMBINER_HINDEXED_BLOCK;
    int blocks = give_count(call, is_struct ? call->type_count : 1 + pick(g, WIDEST));
    for (int i = 0; i < blocks; i++)
        lengths[i] = is_even && i ? lengths[0] : give_count(call, pick_length(g));
    MPI_Aint end = 0;
    for (int i = 0; i < blocks; i++) {
        const struct model *old = &olds[is_struct ? i : 0];
        bool in_elements = kind == MPI_COMBINER_INDEXED || kind == MPI_COMBINER_INDEXED_BLOCK;
        MPI_Aint start = in_elements ? give_count(call, (int)pick_start(g, end, 1))
                                     : give_address(call, pick_start(g, end, 8));
        place(out, old, in_elements ? start * extent_of(old) : start, lengths[i]);
        end = labs(start) + lengths[i] * (in_elements ? 1 : extent_of(old));
    }
    while (is_struct && !out->is_marked && extent_of(out) % out->alignment)
        out->ub++;
}

/* The indices along one dimension of an array, of which those in the mask are taken. */
struct axis {
    int size;
    unsigned taken;
};

static void lay_out_array(struct generator *g, struct call *call, const struct axis *axes,
                          int dimensions, const struct model *old, struct model *out)
{
    int order = give_integer(call, pick(g, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN), cells = 1;
    for (int i = 0; i < dimensions; i++)
        cells *= axes[i].size;
    for (int cell = 0; cell < cells; cell++) {
        bool is_taken = true;
        for (int i = 0, rest = cell; i < dimensions; i++) {
            const struct axis *axis = &axes[order == MPI_ORDER_C ? dimensions - 1 - i : i];
            is_taken &= axis->taken >> rest % axis->size & 1;
            rest /= axis->size;
        }
        place(out, old, cell * extent_of(old), is_taken);
    }
    mark(out, 0, cells * extent_of(old));
}

static void lay_out_subarray(struct generator *g, struct call *call, const struct model *old,
                             struct model *out)
{
    struct axis axes[WIDEST];
    int dimensions = give_integer(call, 1 + pick(g, WIDEST)), lengths[WIDEST];
    for (int i = 0; i < dimensions; i++)
        axes[i].size = give_count(call, 1 + pick(g, 4));
    for (int i = 0; i < dimensions; i++)
        lengths[i] = give_count(call, 1 + pick(g, axes[i].size));
    for (int i = 0; i < dimensions; i++)
        axes[i].taken = ((1U << lengths[i]) - 1)
                        << give_count(call, pick(g, axes[i].size - lengths[i] + 1));
    lay_out_array(g, call, axes, dimensions, old, out);
}

static void lay_out_darray(struct generator *g, struct call *call, const struct model *old,
                           struct model *out)
{
    struct axis axes[WIDEST] = { 0 };
    int dimensions = 1 + pick(g, WIDEST), grid[WIDEST], ways[WIDEST], processes = 1;
    for (int i = 0; i < dimensions; i++)
        processes *= grid[i] = 1 + pick(g, 3);
    int behind = give_integer(call, processes), process = give_integer(call, pick(g, processes));
    give_integer(call, dimensions);
    for (int i = 0; i < dimensions; i++)
        axes[i].size = give_count(call, 1 + pick(g, 12 / dimensions));
    for (int i = 0; i < dimensions; i++)
        ways[i] = give_integer(call, grid[i] == 1 && pick(g, 2) ? MPI_DISTRIBUTE_NONE
                                     : pick(g, 2)               ? MPI_DISTRIBUTE_BLOCK
                                                                : MPI_DISTRIBUTE_CYCLIC);
    for (int i = 0; i < dimensions; i++) {
        int run = ways[i] == MPI_DISTRIBUTE_CYCLIC ? 1 : (axes[i].size + grid[i] - 1) / grid[i];
        int more = ways[i] == MPI_DISTRIBUTE_NONE ? 0 : pick(g, 3);
        give_integer(call, more ? run += more : MPI_DISTRIBUTE_DFLT_DARG);
        behind /= grid[i];
        for (int index = 0; index < axes[i].size; index++)
            axes[i].taken |= (unsigned)(index / run % grid[i] == process / behind % grid[i])
                             << index;
    }
    for (int i = 0; i < dimensions; i++)
        give_integer(call, grid[i]);
    lay_out_array(g, call, axes, dimensions, old, out);
}

static void lay_out(struct generator *g, struct call *call, const struct model *olds,
                    struct model *out)
{
    switch (call->combiner) {
    case MPI_COMBINER_DUP:
        place(out, olds, 0, 1);
        break;
    case MPI_COMBINER_CONTIGUOUS:
        place(out, olds, 0, give_count(call, pick_length(g)));
        break;
    case MPI_COMBINER_RESIZED: {
        MPI_Aint lb = give_address(call, g->only_forwards ? 0 : (MPI_Aint)8 * (pick(g, 5) - 2));
        MPI_Aint extent = pick_start(g, g->only_forwards || pick(g, 4) ? extent_of(olds) : 8, 8);
        place(out, olds, 0, 1);
        mark(out, lb,
             give_address(call, g->only_forwards || pick(g, 3) ? labs(extent) : -labs(extent)));
        break;
    }
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        lay_out_vector(g, call, olds, out);
        break;
    case MPI_COMBINER_SUBARRAY:
        lay_out_subarray(g, call, olds, out);
        break;
    case MPI_COMBINER_DARRAY:
        lay_out_darray(g, call, olds, out);
        break;
    default:
        lay_out_list(g, call, olds, out);
    }
}

static int construct(const struct call *call, MPI_Datatype *out)
{
    const int *i = call->integers;
    const MPI_Aint *a = call->addresses;
    const MPI_Count *c = call->large;
    MPI_Datatype old = call->types[0];
    bool large = call->is_large;
    ptrdiff_t n = call->combiner == MPI_COMBINER_DARRAY ? i[2] : i[0];
    switch (call->combiner) {
    case MPI_COMBINER_DUP:
        return MPI_Type_dup(old, out);
    case MPI_COMBINER_CONTIGUOUS:
        return large ? MPI_Type_contiguous_c(c[0], old, out) : MPI_Type_contiguous(i[0], old, out);
    case MPI_COMBINER_VECTOR:
        return large ? MPI_Type_vector_c(c[0], c[1], c[2], old, out)
                     : MPI_Type_vector(i[0], i[1], i[2], old, out);
    case MPI_COMBINER_HVECTOR:
        return large ? MPI_Type_create_hvector_c(c[0], c[1], c[2], old, out)
                     : MPI_Type_create_hvector(i[0], i[1], a[0], old, out);
    case MPI_COMBINER_INDEXED:
        return large ? MPI_Type_indexed_c(c[0], c + 1, c + 1 + c[0], old, out)
                     : MPI_Type_indexed(i[0], i + 1, i + 1 + n, old, out);
    case MPI_COMBINER_HINDEXED:
        return large ? MPI_Type_create_hindexed_c(c[0], c + 1, c + 1 + c[0], old, out)
                     : MPI_Type_create_hindexed(i[0], i + 1, a, old, out);
    case MPI_COMBINER_INDEXED_BLOCK:
        return large ? MPI_Type_create_indexed_block_c(c[0], c[1], c + 2, old, out)
                     : MPI_Type_create_indexed_block(i[0], i[1], i + 2, old, out);
    case MPI_COMBINER_HINDEXED_BLOCK:
        return large ? MPI_Type_create_hindexed_block_c(c[0], c[1], c + 2, old, out)
                     : MPI_Type_create_hindexed_block(i[0], i[1], a, old, out);
    case MPI_COMBINER_STRUCT:
        return large ? MPI_Type_create_struct_c(c[0], c + 1, c + 1 + c[0], call->types, out)
                     : MPI_Type_create_struct(i[0], i + 1, a, call->types, out);
    case MPI_COMBINER_SUBARRAY:
        return large ? MPI_Type_create_subarray_c(i[0], c, c + n, c + 2 * n, i[1], old, out)
                     : MPI_Type_create_subarray(i[0], i + 1, i + 1 + n, i + 1 + 2 * n, i[1 + 3 * n],
                                                old, out);
    case MPI_COMBINER_DARRAY:
        return large ? MPI_Type_create_darray_c(i[0], i[1], i[2], c, i + 3, i + 3 + n,
                                                i + 3 + 2 * n, i[3 + 3 * n], old, out)
                     : MPI_Type_create_darray(i[0], i[1], i[2], i + 3, i + 3 + n, i + 3 + 2 * n,
                                              i + 3 + 3 * n, i[3 + 4 * n], old, out);
    default:
        return large ? MPI_Type_create_resized_c(old, c[0], c[1], out)
                     : MPI_Type_create_resized(old, a[0], a[1], out);
    }
}

static void check_contents(MPI_Datatype type, const struct call *call, const struct model *olds,
                           bool asks_large)
{
    struct call got = { 0 };
    MPI_Count counts[4] = { 0 };
    if (asks_large) {
        MPI_Type_get_envelope_c(type, &counts[0], &counts[1], &counts[2], &counts[3],
                                &got.combiner);
        MPI_Type_get_contents_c(type, counts[0], counts[1], counts[2], counts[3], got.integers,
                                got.addresses, got.large, got.types);
    } else {
        int small[3];
        MPI_Type_get_envelope(type, &small[0], &small[1], &small[2], &got.combiner);
        MPI_Type_get_contents(type, small[0], small[1], small[2], got.integers, got.addresses,
                              got.types);
        counts[0] = small[0], counts[1] = small[1], counts[3] = small[2];
    }
    CHECK(got.combiner == call->combiner && counts[0] == call->integer_count);
    CHECK(counts[1] == call->address_count && counts[2] == call->large_count);
    CHECK(counts[3] == call->type_count);
    CHECK(memcmp(got.integers, call->integers, sizeof got.integers) == 0);
    CHECK(memcmp(got.addresses, call->addresses, sizeof got.addresses) == 0);
    CHECK(memcmp(got.large, call->large, sizeof got.large) == 0);
    for (int i = 0; i < call->type_count; i++) {
        MPI_Aint lb, extent;
        MPI_Type_get_extent(got.types[i], &lb, &extent);
        CHECK(extent == extent_of(&olds[i]) &&
              (olds[i].is_derived || got.types[i] == olds[i].type));
        if (olds[i].is_derived)
            MPI_Type_free(&got.types[i]);
    }
}

static void discard(struct model *model)
{
    if (model->is_derived)
        MPI_Type_free(&model->type);
}

static void pick_predefined(struct generator *g, struct model *out)
{
    static const struct {
        MPI_Datatype type;
        int size;
    } known[] = {
        { MPI_INT, 4 }, { MPI_INT8_T, 1 }, { MPI_SHORT, 2 }, { MPI_DOUBLE, 8 }, { MPI_SHORT_INT, 2 }
    };
    int i = g->only_ints ? 0 : pick(g, COUNT_OF(known));
    *out = (struct model){ known[i].type,       .has_bounds = true,
                           .ub = known[i].size, .alignment = known[i].size,
                           .count = 1,          .leaves = { { 0, known[i].size } } };
    if (out->type == MPI_SHORT_INT) {
        out->leaves[out->count++] = (struct leaf){ 4, 4 };
        out->alignment = 4;
        out->ub = 8;
    }
}

/* The types inside are freed at once, so the outer one must keep them alive. */
static void pick_type(struct generator *g, int depth, struct model *out)
{
    static const int combiners[] = { MPI_COMBINER_DUP,           MPI_COMBINER_CONTIGUOUS,
                                     MPI_COMBINER_VECTOR,        MPI_COMBINER_HVECTOR,
                                     MPI_COMBINER_INDEXED,       MPI_COMBINER_HINDEXED,
                                     MPI_COMBINER_INDEXED_BLOCK, MPI_COMBINER_HINDEXED_BLOCK,
                                     MPI_COMBINER_STRUCT,        MPI_COMBINER_STRUCT,
                                     MPI_COMBINER_SUBARRAY,      MPI_COMBINER_DARRAY,
                                     MPI_COMBINER_RESIZED };
    if (depth == 0) {
        pick_predefined(g, out);
        return;
    }
    struct model olds[WIDEST];
    struct call call = { .combiner = combiners[pick(g, COUNT_OF(combiners))], .type_count = 1 };
    call.is_large = call.combiner != MPI_COMBINER_DUP && pick(g, 2);
    if (call.combiner == MPI_COMBINER_STRUCT)
        call.type_count += pick(g, WIDEST);
    pick_type(g, depth - 1, &olds[0]);
    for (int i = 1; i < call.type_count; i++)
        pick_type(g, pick(g, depth), &olds[i]);
    for (int i = 0; i < call.type_count; i++)
        call.types[i] = olds[i].type;

    *out = (struct model){ .is_derived = true, .alignment = 1 };
    lay_out(g, &call, olds, out);
    construct(&call, &out->type);
    check_contents(out->type, &call, olds, call.is_large || pick(g, 2));
    for (int i = 0; i < call.type_count; i++)
        discard(&olds[i]);
    if (out->count > MOST_LEAVES) {
        discard(out);
        pick_type(g, depth - 1, out);
    }
}
