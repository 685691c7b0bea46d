/* freestanding.h - the little of libc that the audit library needs.
 * The loader gives an audit library a namespace of its own, so linking libc would load a second
 * copy of it into every process of the job. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns a negative number on failure. */
static inline long system_call(long number, long a, long b, long c, long d)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#else
    return syscall(number, a, b, c, d); /* Other machines pay for the second libc. */
#endif
}

static inline bool file_exists(const char *path)
{
    return system_call(SYS_faccessat, AT_FDCWD, (long)path, F_OK, 0) == 0;
}

/* Returns what follows `prefix` in `text`, or NULL if `text` does not start with it. */
static inline const char *after(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (*text != *prefix)
            return NULL;
    return text;
}

static inline bool is_same(const char *a, const char *b)
{
    const char *rest = after(a, b);
    return rest && !*rest;
}

static inline bool contains(const char *text, const char *part)
{
    while (*text && !after(text, part))
        text++;
    return *text;
}

static inline const char *base_name(const char *path)
{
    const char *base = path;
    for (; *path; path++)
        if (*path == '/')
            base = path + 1;
    return base;
}

/* Copies `text` to `out`, but stops at `end`. Returns where it stopped, and puts a NUL there. */
static inline char *append(char *out, const char *end, const char *text)
{
    while (*text && out < end)
        *out++ = *text++;
    *out = '\0';
    return out;
}
