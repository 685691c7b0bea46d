#include "transport/gpu/nccl.h"

#include <errno.h>

#include "common/dynamic.h"
#include "common/settings.h"

#define ROW(result, name, ...) { "nccl" #name, (void **)&nccl.name },

struct nccl_calls nccl;

int nccl_load(struct cause *cause)
{
    static const struct dynamic_symbol symbols[] = { NCCL_CALLS(ROW) };
    static int version;
    if (version > 0)
        return version;
    const char *named = setting_text(SETTING_NCCL_LIBRARY);
    struct cause fault;
    if (dynamic_load(*named ? named : "libnccl.so.2", symbols, COUNT_OF(symbols), &fault) < 0)
        return cause_set(
            cause, -ENOENT,
            "NCCL cannot be loaded (%s); install it, or name it in the setting nccl_library",
            fault.text);
    if (nccl.GetVersion(&version) != ncclSuccess || version <= 0)
        return cause_set(cause, -ENOENT, "NCCL does not tell its version");
    return version;
}
