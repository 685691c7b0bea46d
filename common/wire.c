#include "common/wire.h"

#include <endian.h>
#include <limits.h>
#include <string.h>

#include "common/alloc.h"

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

int wire_get_count(struct wire_reader *in, int limit)
{
    int count = wire_get_below(in, limit);
    in->failed |= (size_t)count > in->left;
    return in->failed ? 0 : count;
}

const char *wire_get_text(struct wire_reader *in)
{
    const char *text = take(in, strnlen(in->next, in->left) + 1);
    return text ? text : "";
}

void wire_put_strings(struct buffer *out, const struct strings *strings)
{
    wire_put_u32(out, (uint32_t)strings->count);
    for (size_t i = 0; i < strings->count; i++)
        wire_put_text(out, strings->items[i]);
}

void wire_get_strings(struct wire_reader *in, struct strings *out)
{
    for (int left = wire_get_below(in, INT_MAX); left > 0 && !in->failed; left--)
        strings_add(out, wire_get_text(in));
}

char *wire_get_copy(struct wire_reader *in)
{
    return alloc_format("%s", wire_get_text(in));
}
