#include "mpi/datatype/external32.h"

#include <string.h>

#include "mpi/datatype/host_copy.h"

struct conversion {
    unsigned char *external; /* the next byte of external32 data */
    size_t left;             /* how many of those bytes remain */
    size_t native_bytes;     /* the native size of what has been converted */
    bool encodes;            /* false when decoding */
};

/* Returns the index of a byte in a native number. The least significant has significance 0. */
static size_t byte_index(size_t significance, size_t width)
{
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? width - 1 - significance : significance;
}

static bool is_long_double(const struct datatype *basic)
{
    return basic->element == ELEMENT_LONG_DOUBLE || basic->element == ELEMENT_LONG_DOUBLE_COMPLEX;
}

static void encode_number(const struct datatype *basic, const unsigned char *native, size_t width,
                          unsigned char *external, size_t external_width)
{
    quad wide;
    if (is_long_double(basic)) {
        long double number;
        memcpy(&number, native, sizeof number);
        wide = number;
        native = (unsigned char *)&wide;
    }
    for (size_t i = 0; i < external_width; i++)
        external[external_width - 1 - i] = native[byte_index(i, width)];
}

static void decode_number(const struct datatype *basic, unsigned char *native, size_t width,
                          const unsigned char *external, size_t external_width)
{
    /* MPI_LONG is the only signed type that is narrower in external32, and so needs its sign
     * extended. */
    bool is_negative = basic->element == ELEMENT_I64 && external[0] & 0x80;
    for (size_t i = 0; i < width; i++)
        native[byte_index(i, width)] = i < external_width ? external[external_width - 1 - i]
                                       : is_negative      ? 0xff
                                                          : 0;
    if (is_long_double(basic)) {
        quad wide;
        memcpy(&wide, native, sizeof wide);
        long double number = (long double)wide;
        memcpy(native, &number, sizeof number);
    }
}

/* Converts one basic element. A complex one is two numbers. */
static void convert_basic(struct conversion *c, const struct datatype *basic, unsigned char *native)
{
    if (c->left < basic->external_size) {
        c->left = 0;
        return;
    }
    size_t numbers = basic->category == CATEGORY_COMPLEX ? 2 : 1;
    size_t width = basic->size / numbers, external_width = basic->external_size / numbers;
    ASSERT(external_width <= width);
    for (size_t i = 0; i < numbers; i++, native += width, c->external += external_width) {
        if (c->encodes)
            encode_number(basic, native, width, c->external, external_width);
        else
            decode_number(basic, native, width, c->external, external_width);
    }
    c->left -= basic->external_size;
    c->native_bytes += basic->size;
}

/* Converts `count` elements at `base`, in the order of the type map. */
static void convert(struct conversion *c, const struct datatype *type, char *base, size_t count)
{
    for (; count && c->left && type->size; count--, base = data_address(base, type->extent)) {
        if (!type->block_count)
            convert_basic(c, type, (unsigned char *)base);
        for (size_t repeat = 0; repeat < type->repeats; repeat++) {
            for (size_t i = 0; i < type->block_count; i++) {
                const struct datatype_block *block = &type->blocks[i];
                convert(c, block->type,
                        data_address(base, (MPI_Aint)repeat * type->stride + block->displacement),
                        block->bytes / block->type->size);
            }
        }
    }
}

static size_t convert_all(const struct data *native, const void *external, size_t length,
                          bool encodes)
{
    struct host_copy unpacked = host_copy_open(*native),
                     packed = host_copy_open(data_of_bytes(external, length));
    struct conversion c = { packed.data.base, length, 0, encodes };
    convert(&c, native->type, unpacked.data.base, (size_t)native->count);
    host_copy_close(&unpacked, !encodes);
    host_copy_close(&packed, encodes);
    return c.native_bytes;
}

void external32_encode(const struct data *from, void *into)
{
    convert_all(from, into, external32_size(from), true);
}

size_t external32_decode(const struct data *into, const void *from, size_t length)
{
    return convert_all(into, from, length, false);
}
