#include "common/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/message.h"

static void *checked(void *memory)
{
    if (!memory)
        message_fatal("out of memory");
    return memory;
}

void *alloc_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *alloc_resize(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count ? count : 1, size));
}

char *alloc_format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}
