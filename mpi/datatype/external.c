#include "mpi/datatype/external.h"

#include <string.h>

#include "mpi/datatype/gpu_copy.h"

struct conversion {
    unsigned char *external;
    size_t left, native_bytes;
    bool encodes;
};

/* Where the byte of a given significance is, in one of this machine's numbers. */
static size_t place_of(size_t significance, size_t width)
{
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? width - 1 - significance : significance;
}

static bool is_long_double(const struct datatype *leaf)
{
    return leaf->element == ELEMENT_LONG_DOUBLE || leaf->element == ELEMENT_LONG_DOUBLE_COMPLEX;
}

static void encode_number(const struct datatype *leaf, const unsigned char *native, size_t width,
                          unsigned char *external, size_t external_width)
{
    quad wide;
    if (is_long_double(leaf)) {
        long double number;
        memcpy(&number, native, sizeof number);
        wide = number;
        native = (unsigned char *)&wide;
    }
    for (size_t i = 0; i < external_width; i++)
        external[external_width - 1 - i] = native[place_of(i, width)];
}

static void decode_number(const struct datatype *leaf, unsigned char *native, size_t width,
                          const unsigned char *external, size_t external_width)
{
    bool is_negative = leaf->element == ELEMENT_I64 && external[0] & 0x80;
    for (size_t i = 0; i < width; i++)
        native[place_of(i, width)] = i < external_width ? external[external_width - 1 - i]
                                     : is_negative      ? 0xff
                                                        : 0;
    if (is_long_double(leaf)) {
        quad wide;
        memcpy(&wide, native, sizeof wide);
        long double number = (long double)wide;
        memcpy(native, &number, sizeof number);
    }
}

static void convert_leaf(struct conversion *c, const struct datatype *leaf, unsigned char *native)
{
    if (c->left < leaf->external_size) {
        c->left = 0;
        return;
    }
    size_t numbers = leaf->category == CATEGORY_COMPLEX ? 2 : 1;
    size_t width = leaf->size / numbers, external_width = leaf->external_size / numbers;
    for (size_t i = 0; i < numbers; i++, native += width, c->external += external_width) {
        if (c->encodes)
            encode_number(leaf, native, width, c->external, external_width);
        else
            decode_number(leaf, native, width, c->external, external_width);
    }
    c->left -= leaf->external_size;
    c->native_bytes += leaf->size;
}

static void convert(struct conversion *c, const struct datatype *type, char *base, size_t count)
{
    for (; count && c->left && type->size; count--, base = address_at(base, type->extent)) {
        if (!type->block_count)
            convert_leaf(c, type, (unsigned char *)base);
        for (size_t repeat = 0; repeat < type->repeats; repeat++) {
            for (size_t i = 0; i < type->block_count; i++) {
                const struct block *block = &type->blocks[i];
                convert(c, block->type,
                        address_at(base, (MPI_Aint)repeat * type->stride + block->displacement),
                        block->bytes / block->type->size);
            }
        }
    }
}

static size_t convert_all(const struct data *native, const void *external, size_t length,
                          bool encodes)
{
    struct mirror ours = mirror_open(*native),
                  theirs = mirror_open(data_of_bytes(external, length));
    struct conversion c = { theirs.data.base, length, 0, encodes };
    convert(&c, native->type, ours.data.base, (size_t)native->count);
    mirror_close(&ours, !encodes);
    mirror_close(&theirs, encodes);
    return c.native_bytes;
}

void external_encode(const struct data *from, void *into)
{
    convert_all(from, into, external_size(from), true);
}

size_t external_decode(const struct data *into, const void *from, size_t length)
{
    return convert_all(into, from, length, false);
}
