#include "common/cause.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int cause_set(struct cause *cause, int result, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(cause->text, sizeof cause->text, format, args);
    va_end(args);
    return result;
}

int cause_from_errno(struct cause *cause, const char *what)
{
    int error = errno;
    return cause_set(cause, -error, "%s: %s", what, strerror(error));
}
