/* absent.c - stands in for each fabric whose headers the build lacked.
 * The stand-in still finds the device, so that the user is told why it goes unused. */
#include <errno.h>

#include "config.h"
#include "transport/fabric/devices.h"
#include "transport/transport.h"

#if !HAVE_LIBFABRIC || !HAVE_UCX
static int refuse(struct transport_user *user, struct transport **out,
                  struct transport_address *address, struct cause *cause)
{
    return cause_set(cause, -ENOSYS, "this build of Muster lacks it");
}
#endif

#if !HAVE_LIBFABRIC
const struct transport_ops ofi_transport = { .name = "ofi",
                                             .pml = "cm",
                                             .mtl = "ofi",
                                             .create = refuse,
                                             .fabric.find_device = devices_find_efa };
#endif

#if !HAVE_UCX
const struct transport_ops ucx_transport = {
    .name = "ucx", .pml = "ucx", .create = refuse, .fabric.find_device = devices_find_infiniband
};
#endif
