#include "transport/fabric/library.h"

#include <stdlib.h>

#include "common/alloc.h"

int library_load(const char *named, const char *prefix, const char *soname,
                 const struct dynamic_symbol *symbols, size_t count, struct cause *cause)
{
    static const char *const folders[] = { "lib64", "lib" };
    for (size_t i = 0; i < COUNT_OF(folders) && *prefix && !*named; i++) {
        char *path = alloc_format("%s/%s/%s", prefix, folders[i], soname);
        int rc = dynamic_load(path, symbols, count, cause);
        free(path);
        if (rc == 0)
            return 0;
    }
    return dynamic_load(*named ? named : soname, symbols, count, cause);
}
