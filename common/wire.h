/* wire.h - little-endian encoding of numbers and text for other hosts.
 * A read past the end or of malformed text yields zero or "" and marks the reader as failed,
 * so that a decoder reads all its fields and checks once. */
#pragma once

#include <stdbool.h>

#include "common/buffer.h"
#include "common/text.h"

struct wire_reader {
    const char *next;
    size_t left; /* bytes */
    bool failed; /* once it is set, every later read fails too */
};

void wire_put_u32(struct buffer *out, uint32_t value);
/* Text travels with its NUL. */
void wire_put_text(struct buffer *out, const char *text);
/* A list travels as its count and then each text. */
void wire_put_strings(struct buffer *out, const struct strings *strings);

static inline struct wire_reader wire_reader_of(const struct buffer *buffer)
{
    return (struct wire_reader){ .next = buffer_bytes(buffer), .left = buffer_length(buffer) };
}

uint32_t wire_get_u32(struct wire_reader *in);

static inline void wire_put_i64(struct buffer *out, int64_t value)
{
    wire_put_u32(out, (uint32_t)value);
    wire_put_u32(out, (uint32_t)((uint64_t)value >> 32));
}

/* Fails unless the magnitude is below 2^61, so that a few such numbers add up without overflow. */
static inline int64_t wire_get_i64(struct wire_reader *in)
{
    uint64_t low = wire_get_u32(in);
    int64_t value = (int64_t)(low | (uint64_t)wire_get_u32(in) << 32), limit = INT64_C(1) << 61;
    return (in->failed |= value <= -limit || value >= limit) ? 0 : value;
}

/* Reads a 32-bit number, and fails unless it is below `limit`. */
int wire_get_below(struct wire_reader *in, int limit);
/* As wire_get_below, for a count of items that follow. It also fails if fewer bytes than that are
 * left, so that a short message cannot ask for much memory or time. */
int wire_get_count(struct wire_reader *in, int limit);
/* The result points into the reader's bytes. */
const char *wire_get_text(struct wire_reader *in);
/* These two copy what they read. The caller frees it, even if the reader fails. */
char *wire_get_copy(struct wire_reader *in);
void wire_get_strings(struct wire_reader *in, struct strings *out);
