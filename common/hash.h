/* hash.h - the 32-bit FNV-1a hash of a string.
 * Every process gets the same value, and so do other programs that use FNV-1a, so the algorithm
 * must not change. It is no defence against text that was chosen to collide. */
#pragma once

#include <stdint.h>

static inline uint32_t hash_fnv1a(const char *text)
{
    uint32_t hash = 2166136261U;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 16777619U;
    return hash;
}
