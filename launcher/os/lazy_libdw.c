#include "config.h"
#if HAVE_LIBDW
#include "launcher/os/lazy_libdw.h"

#include <stdlib.h>

#include "common/dynamic.h"

#define ROW(name) { #name, (void **)&libdw.name },

struct libdw_calls libdw;

int lazy_libdw_load(struct cause *cause)
{
    static const struct dynamic_symbol calls[] = { LIBDW_CALLS(ROW) };
    if (libdw.dwfl_standard_find_debuginfo)
        return 0;
    if (unsetenv("DEBUGINFOD_URLS") < 0) /* or it would ask those servers about each file */
        return cause_from_errno(cause, "unsetenv");
    return dynamic_load(LIBDW_SONAME, calls, COUNT_OF(calls), cause);
}
#endif
