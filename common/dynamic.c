#include "common/dynamic.h"

#include <dlfcn.h>
#include <errno.h>

int dynamic_find(void *library, const struct dynamic_symbol *symbols, size_t count,
                 struct cause *cause)
{
    for (size_t i = 0; i < count; i++)
        if (!(*symbols[i].address = dlsym(library, symbols[i].name)))
            return cause_set(cause, -ENOENT, "it is too old: %s", dlerror());
    return 0;
}

int dynamic_load(const char *path, const struct dynamic_symbol *symbols, size_t count,
                 struct cause *cause)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return cause_set(cause, -ENOENT, "%s", dlerror());
    int rc = dynamic_find(library, symbols, count, cause);
    if (rc < 0)
        dlclose(library);
    return rc;
}
