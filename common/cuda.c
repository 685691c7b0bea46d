#include "common/cuda.h"

#include <errno.h>

#include "common/dynamic.h"

#define LIBRARY "libcuda.so.1"
#define ROW(name, suffix, ...) { "cu" #name #suffix, (void **)&cu.name },

struct cuda_calls cu;

const char *cuda_error_name(CUresult error)
{
    const char *name = NULL;
    return cu.GetErrorName(error, &name) == CUDA_SUCCESS && name ? name : "an unknown CUDA error";
}

int cuda_load(struct cause *cause)
{
    static const struct dynamic_symbol symbols[] = { CUDA_CALLS(ROW) },
                                       newer[] = { CUDA_NEWER_CALLS(ROW) };
    struct cause load_error;
    if (dynamic_load(LIBRARY, symbols, COUNT_OF(symbols), &load_error) < 0)
        return cause_set(cause, -ENOENT, "CUDA's driver cannot be loaded (%s)", load_error.text);
    (void)dynamic_load(LIBRARY, newer, COUNT_OF(newer), &load_error); /* they are optional */
    int version = 0;
    if (cu.DriverGetVersion(&version) != CUDA_SUCCESS || version <= 0)
        return cause_set(cause, -ENOENT, LIBRARY " is the toolkit's stub, and not a driver");
    return version;
}
