/* absent.c - stands in for each fabric whose headers the build lacked. */
#include <errno.h>

#include "config.h"
#include "transport/fabric/devices.h"
#include "transport/transport.h"

#if !HAVE_LIBFABRIC || !HAVE_UCX
static int refuse(const struct transport_user *user, struct transport_address *out,
                  struct cause *cause)
{
    return cause_set(cause, -ENOSYS, "this build of Muster lacks it");
}
#endif

#if !HAVE_LIBFABRIC
const struct transport ofi_transport = {
    .name = "ofi", .pml = "cm", .mtl = "ofi", .open = refuse, .find_device = devices_find_efa
};
#endif

#if !HAVE_UCX
const struct transport ucx_transport = {
    .name = "ucx", .pml = "ucx", .open = refuse, .find_device = devices_find_infiniband
};
#endif
