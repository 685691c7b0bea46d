#include "common/message.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* A process has one stderr and one name on it. */
static char origin[64] = "muster";

void message_set_origin(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(origin, sizeof origin, format, args);
    va_end(args);
}

__attribute__((format(printf, 1, 0))) static void print_line(const char *format, va_list args)
{
    char text[2048];
    vsnprintf(text, sizeof text, format, args);
    dprintf(STDERR_FILENO, "%s: %s\n", origin, text);
}

void message(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line(format, args);
    va_end(args);
}

void message_fatal(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line(format, args);
    va_end(args);
    _exit(1);
}
