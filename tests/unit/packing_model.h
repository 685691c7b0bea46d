/* packing_model.h - compares packing, unpacking and visiting with a list of a type's bytes. */
#pragma once

#undef NDEBUG
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/datatype/data.h"

enum { MODEL_MOST_BYTES = 1 << 14, MODEL_MOST_SPAN = 1 << 18 };

struct packing_model {
    struct data data; /* its base is null */
    MPI_Aint low;     /* the displacement of the lowest byte */
    size_t span, length;
    size_t places[MODEL_MOST_BYTES]; /* of each packed byte, from the lowest */
    size_t visited;                  /* the packed offset that the next run must start at */
};

static void list_places(struct packing_model *m, const struct datatype *type, size_t at,
                        size_t count)
{
    for (; count; count--, at += (size_t)type->extent) {
        for (size_t i = 0; !type->block_count && i < type->size; i++)
            m->places[m->length++] = at + i;
        for (size_t repeat = 0; repeat < type->repeats; repeat++) {
            for (size_t i = 0; i < type->block_count; i++) {
                const struct datatype_block *block = &type->blocks[i];
                list_places(m, block->type,
                            at + repeat * (size_t)type->stride + (size_t)block->displacement,
                            block->bytes / block->type->size);
            }
        }
    }
}

/* Returns false if the elements are empty, or too large for the model. */
static bool model_begin(struct packing_model *m, struct datatype *type, MPI_Count count)
{
    MPI_Aint high;
    if (!type->size || type->size > MODEL_MOST_BYTES / (size_t)count || type->depth > 100 ||
        !datatype_span(type, count, &m->low, &high) ||
        (m->span = (size_t)high - (size_t)m->low) > MODEL_MOST_SPAN)
        return false;
    m->data = data_of(NULL, count, type);
    m->length = 0;
    list_places(m, type, -(size_t)m->low, (size_t)count);
    return m->length > 0;
}

static void check_run(void *context, char *address, size_t length)
{
    struct packing_model *m = context;
    assert(length > 0 && length <= m->length - m->visited);
    for (size_t i = 0; i < length; i++)
        assert(m->places[m->visited++] == (uintptr_t)address + i - (size_t)m->low);
}

static unsigned char *scrambled(size_t length, uint32_t state)
{
    unsigned char *bytes = malloc(length);
    assert(bytes);
    for (size_t i = 0; i < length; i++)
        bytes[i] = (unsigned char)((state = state * 1664525 + 1013904223) >> 24);
    return bytes;
}

/* Each buffer has no byte to spare, so a sanitizer sees any access beyond it. Where the type's
 * entries overlap, the last one must win. */
static void model_check_range(struct packing_model *m, size_t offset, size_t length)
{
    m->visited = offset;
    data_each_run(&m->data, offset, length, check_run, m);
    assert(m->visited == offset + length);

    const size_t *places = m->places + offset;
    unsigned char *memory = scrambled(m->span, 1), *expected = scrambled(m->span, 1),
                  *packed = scrambled(length, 2), *incoming = scrambled(length, 3);
    struct data data = m->data;
    data.base = (void *)((uintptr_t)memory - (uintptr_t)m->low);
    data_pack_on_host(&data, offset, packed, length);
    for (size_t i = 0; i < length; i++)
        assert(packed[i] == expected[places[i]]);
    data_unpack_on_host(&data, offset, incoming, length);
    for (size_t i = 0; i < length; i++)
        expected[places[i]] = incoming[i];
    assert(memcmp(memory, expected, m->span) == 0);
    free(memory);
    free(expected);
    free(packed);
    free(incoming);
}
