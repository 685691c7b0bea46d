/* half.h - converts IEEE binary16 ("half") and bfloat16 to and from float.
 * Not every compiler has these types, so they are held as uint16_t. Narrowing rounds to the nearest
 * value, with ties to even, and a NaN stays a NaN. */
#pragma once

#include <stdint.h>

union float_bits {
    float number;
    uint32_t bits;
};

static inline uint32_t bits_of_float(float number)
{
    return (union float_bits){ .number = number }.bits;
}

static inline float float_of_bits(uint32_t bits)
{
    return (union float_bits){ .bits = bits }.number;
}

/* Shifts right, rounding to the nearest with ties to even. */
static inline uint32_t shift_rounding(uint32_t bits, int places)
{
    return (bits + (1U << (places - 1)) - 1 + (bits >> places & 1)) >> places;
}

/* A bfloat16 is the top half of a float. */
static inline float bfloat_widen(uint16_t narrow)
{
    return float_of_bits((uint32_t)narrow << 16);
}

static inline uint16_t bfloat_narrow(float number)
{
    uint32_t bits = bits_of_float(number);
    /* Rounding could turn a NaN into infinity, so a NaN is truncated and made quiet. */
    return (uint16_t)((bits & 0x7fffffff) > 0x7f800000 ? bits >> 16 | 0x40
                                                       : shift_rounding(bits, 16));
}

/* HALF_BIAS_GAP is the difference between the two exponent biases, at a float's exponent field. */
enum { HALF_BIAS_GAP = (127 - 15) << 23, HALF_INFINITY = 0x7c00, HALF_LEAST_NORMAL = 0x400 };

static inline float half_widen(uint16_t narrow)
{
    uint32_t sign = (uint32_t)(narrow & 0x8000) << 16, rest = narrow & 0x7fffU;
    if (rest < HALF_LEAST_NORMAL) /* zero or subnormal */
        return float_of_bits(sign | bits_of_float((float)rest * 0x1p-24F));
    /* Adding the gap twice takes the exponent of infinity and NaN from 31 to 255. */
    return float_of_bits(sign | ((rest << 13) + (rest < HALF_INFINITY ? 1U : 2U) * HALF_BIAS_GAP));
}

static inline uint16_t half_narrow(float number)
{
    uint32_t sign = bits_of_float(number) >> 16 & 0x8000, rest = bits_of_float(number) & 0x7fffffff;
    if (rest >= bits_of_float(65536.0F))
        return (uint16_t)(sign | HALF_INFINITY | (rest > 0x7f800000 ? 0x200 : 0));
    /* The result is subnormal. Floats near 0.5 are 2^-24 apart, as subnormal halves are, so adding
     * 0.5 makes the hardware round, and leaves the result in the low bits. */
    if (rest < bits_of_float(0x1p-14F))
        return (uint16_t)(sign | (bits_of_float(float_of_bits(rest) + 0.5F) & 0x7ff));
    return (uint16_t)(sign | shift_rounding(rest - HALF_BIAS_GAP, 13));
}

/* Fortran's COMPLEX*4. */
struct half_complex {
    uint16_t real, imaginary;
};

static inline float _Complex half_complex_widen(struct half_complex narrow)
{
    return __builtin_complex(half_widen(narrow.real), half_widen(narrow.imaginary));
}

static inline struct half_complex half_complex_narrow(float _Complex number)
{
    return (struct half_complex){ half_narrow(__real__ number), half_narrow(__imag__ number) };
}
