/* efa_hmem.c - the rules on device memory, whose bytes are those of the double of CUDA. */
#include "efa.h"

static struct cuda_view view_of(const struct domain *domain, void *buffer, size_t length,
                                const char *call)
{
    return domain->cuda.view ? domain->cuda.view(buffer, length, call)
                             : (struct cuda_view){ .bytes = buffer };
}

unsigned long long hmem_check_region(const struct domain *domain, const struct fi_mr_attr *attr)
{
    struct cuda_view view =
        view_of(domain, attr->mr_iov->iov_base, attr->mr_iov->iov_len, "a registration");
    if (attr->iface != FI_HMEM_SYSTEM && !(domain->info->caps & FI_HMEM))
        violation("capability", "the hints did not ask for FI_HMEM");
    if (attr->iface != (view.is_device ? FI_HMEM_CUDA : FI_HMEM_SYSTEM))
        violation("hmem", "%s memory was registered with interface %d",
                  view.is_device ? "device" : "host", attr->iface);
    if (view.is_device && attr->device.cuda != view.ordinal)
        violation("hmem", "memory of device %d was registered for device %d", view.ordinal,
                  attr->device.cuda);
    return view.is_device ? view.id : 0;
}

void hmem_check_alive(const struct domain *domain, const char *call, const struct region *region)
{
    if (region && region->allocation &&
        domain->cuda.id((void *)region->start) != region->allocation)
        violation("hmem", "%s uses the registration of an allocation that was freed", call);
}

void *hmem_reach(const struct domain *domain, const char *call, uint64_t flags, void *buffer,
                 size_t length, const struct region *region)
{
    hmem_check_alive(domain, call, region);
    if (!view_of(domain, buffer, length, call).is_device)
        return buffer;
    if (flags & FI_INJECT)
        violation("hmem", "device memory cannot be injected");
    if (!region || !region->allocation)
        violation("hmem", "%s of device memory needs its descriptor", call);
    return domain->cuda.touch(buffer, length, flags & FI_RECV, call).bytes;
}
