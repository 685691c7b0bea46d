/* fp_mode.h - a thread's floating-point mode: its rounding, and whether it flushes subnormals to
 * zero. fenv.h would take libm, which a job would otherwise not load, and does not cover the
 * flushing. */
#pragma once

#include <stdint.h>

#ifdef __x86_64__

/* SSE's control word without its status flags, and above it that of x87, for long double. */
static inline uint64_t fp_mode_get(void)
{
    uint16_t x87;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    return (uint64_t)x87 << 32 | (__builtin_ia32_stmxcsr() & ~0x3fU);
}

static inline void fp_mode_set(uint64_t mode)
{
    uint16_t x87 = (uint16_t)(mode >> 32);
    __asm__ volatile("fnclex; fldcw %0" : : "m"(x87));
    __builtin_ia32_ldmxcsr((uint32_t)mode);
}

#elif defined __aarch64__

static inline uint64_t fp_mode_get(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void fp_mode_set(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

#else

/* Elsewhere a thread keeps the mode of the one that created it. */
static inline uint64_t fp_mode_get(void)
{
    return 0;
}

static inline void fp_mode_set(uint64_t mode)
{
}

#endif
