#include "common/message.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/fatal.h"

enum { MAX_LINE = 2048 };

/* A process has one stderr and one name on it. */
static char origin[64] = "muster";

void message_set_origin(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(origin, sizeof origin, format, args);
    va_end(args);
}

/* It avoids dprintf, which allocates memory and takes a lock that fflush(NULL) may be holding. */
__attribute__((format(printf, 2, 0))) static void format_line(char line[MAX_LINE],
                                                              const char *format, va_list args)
{
    size_t length = (size_t)snprintf(line, MAX_LINE, "%s: ", origin);
    vsnprintf(line + length, MAX_LINE - length - 1, format, args);
    memcpy(line + strlen(line), "\n", sizeof "\n");
}

void message(const char *format, ...)
{
    char line[MAX_LINE];
    va_list args;
    va_start(args, format);
    format_line(line, format, args);
    va_end(args);
    ssize_t count = 0;
    for (const char *rest = line; count >= 0 && *(rest += count);)
        count = TEMP_FAILURE_RETRY(write(STDERR_FILENO, rest, strlen(rest)));
}

void message_abort(int code, const char *format, ...)
{
    char line[MAX_LINE];
    va_list args;
    va_start(args, format);
    format_line(line, format, args);
    va_end(args);
    fatal_exit(code, line);
}

void message_fatal(const char *format, ...)
{
    char line[MAX_LINE];
    va_list args;
    va_start(args, format);
    format_line(line, format, args);
    va_end(args);
    fatal_exit(1, line);
}
