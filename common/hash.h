/* hash.h - the FNV-1a hashes.
 * Every process gets the same value, and so do other programs that use FNV-1a, so the algorithm
 * must not change. It is no defence against text that was chosen to collide. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint32_t hash_fnv1a(const char *text)
{
    uint32_t hash = 2166136261U;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 16777619U;
    return hash;
}

static inline uint64_t hash_fnv1a_64(const void *bytes, size_t length)
{
    uint64_t hash = UINT64_C(14695981039346656037);
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(1099511628211);
    return hash;
}
