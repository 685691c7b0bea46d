#include "mpi/datatype/external32.h"

#include <math.h>
#include <string.h>

#include "mpi/datatype/host_copy.h"

struct conversion {
    unsigned char *external; /* the next byte of external32 data */
    size_t left;             /* how many of those bytes remain */
    size_t native_bytes;     /* the native size of what has been converted */
    bool encodes;            /* false when decoding */
    int error;               /* an error class */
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

static int decode_long_double(unsigned char *native, const unsigned char *external)
{
    quad wide;
    for (size_t i = 0; i < sizeof wide; i++)
        ((unsigned char *)&wide)[byte_index(i, sizeof wide)] = external[sizeof wide - 1 - i];
    long double number = (long double)wide;
    if ((number == 0 || isinf(number)) && number != wide)
        return error_set(MPI_ERR_CONVERSION,
                         "a value in external32 is too %s for this machine's long double",
                         number == 0 ? "close to zero" : "large");
    memcpy(native, &number, sizeof number);
    return MPI_SUCCESS;
}

static int decode_number(const struct datatype *basic, unsigned char *native, size_t width,
                         const unsigned char *external, size_t external_width)
{
    if (is_long_double(basic))
        return decode_long_double(native, external);
    /* MPI_LONG is the only signed type that is narrower in external32, and so needs its sign
     * extended. */
    bool is_negative = basic->element == ELEMENT_I64 && external[0] & 0x80;
    for (size_t i = 0; i < width; i++)
        native[byte_index(i, width)] = i < external_width ? external[external_width - 1 - i]
                                       : is_negative      ? 0xff
                                                          : 0;
    return MPI_SUCCESS;
}

/* A complex element is two numbers. */
static bool convert_basics(void *conversion, const struct data_range *range)
{
    struct conversion *c = conversion;
    const struct datatype *basic = range->type;
    unsigned char *native = (unsigned char *)range->base;
    size_t wanted = range->length / basic->size;
    size_t numbers = basic->category == CATEGORY_COMPLEX ? 2 : 1;
    size_t width = basic->size / numbers, external_width = basic->external_size / numbers;
    size_t count =
        wanted * basic->external_size <= c->left ? wanted : c->left / basic->external_size;
    ASSERT(external_width <= width);
    for (size_t i = 0; i < count * numbers; i++, native += width, c->external += external_width) {
        if (c->encodes) {
            encode_number(basic, native, width, c->external, external_width);
        } else if ((c->error = decode_number(basic, native, width, c->external, external_width))) {
            count = i / numbers;
            break;
        }
    }
    c->left -= count * basic->external_size;
    c->native_bytes += count * basic->size;
    return count == wanted;
}

/* The types that are narrower in external32 are long, unsigned long and wchar_t. Only the first is
 * signed there. */
static bool check_basics(void *conversion, const struct data_range *range)
{
    struct conversion *c = conversion;
    const struct datatype *basic = range->type;
    bool is_signed = basic->element == ELEMENT_I64;
    for (size_t i = 0; i < range->length && basic->external_size < basic->size; i += basic->size) {
        const char *native = range->base + i;
        uint64_t value, values = UINT64_C(1) << 8 * basic->external_size;
        uint32_t character;
        if (basic->size == sizeof character)
            value = *(uint32_t *)memcpy(&character, native, sizeof character);
        else
            memcpy(&value, native, sizeof value);
        if (value + (is_signed ? values / 2 : 0) < values)
            continue;
        bool is_negative = is_signed && (int64_t)value < 0;
        c->error = error_set(
            MPI_ERR_CONVERSION, "the %s value %s%llu does not fit the %zu bytes of external32",
            basic->object.name, is_negative ? "-" : "",
            (unsigned long long)(is_negative ? -value : value), basic->external_size);
        return false;
    }
    return true;
}

static int convert_all(const struct data *native, const void *external, size_t *length,
                       bool encodes)
{
    struct host_copy unpacked = host_copy_open(*native),
                     packed = host_copy_open(data_of_bytes(external, *length));
    struct data_range all = { native->type, unpacked.data.base, 0, data_size(native) };
    struct conversion c = { packed.data.base, *length, 0, encodes, MPI_SUCCESS };
    if (encodes && native->type->external_size < native->type->size)
        data_split(all, false, check_basics, &c);
    if (c.error == MPI_SUCCESS)
        data_split(all, false, convert_basics, &c);
    host_copy_close(&unpacked, !encodes);
    host_copy_close(&packed, encodes);
    *length = c.native_bytes;
    return c.error;
}

int external32_encode(const struct data *from, void *into)
{
    return convert_all(from, into, &(size_t){ external32_size(from) }, true);
}

int external32_decode(const struct data *into, const void *from, size_t *length)
{
    return convert_all(into, from, length, false);
}
