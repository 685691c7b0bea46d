#include "common/wire.h"

#include <endian.h>
#include <string.h>

void wire_put_u32(struct buffer *out, uint32_t value)
{
    uint32_t encoded = htole32(value);
    buffer_append(out, &encoded, sizeof encoded);
}

void wire_put_text(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

static const char *take(struct wire_reader *in, size_t length)
{
    if (in->failed || length > in->left) {
        in->failed = true;
        return NULL;
    }
    const char *bytes = in->next;
    in->next += length;
    in->left -= length;
    return bytes;
}

uint32_t wire_get_u32(struct wire_reader *in)
{
    uint32_t encoded = 0;
    const char *bytes = take(in, sizeof encoded);
    if (bytes)
        memcpy(&encoded, bytes, sizeof encoded);
    return le32toh(encoded);
}

int wire_get_below(struct wire_reader *in, int limit)
{
    uint32_t value = wire_get_u32(in);
    if ((int64_t)value < limit)
        return (int)value;
    in->failed = true;
    return 0;
}

const char *wire_get_text(struct wire_reader *in)
{
    const char *text = take(in, strnlen(in->next, in->left) + 1);
    return text ? text : "";
}
