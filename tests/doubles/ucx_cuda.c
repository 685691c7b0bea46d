/* ucx_cuda.c - makes the real libucp look built with CUDA, for the device memory of its double.
 * The calls that are not here are found in libucp, which this is linked with. Misuse gets one
 * line, "ucx double: RULE: detail", and SIGABRT. It has no variables of its own, because UCX warns
 * of unknown ones. */
#include <stdatomic.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>

#include "cuda_hooks.h"
#include "gpu_calls.h"

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/* An unfinished operation on device memory. */
struct watch {
    ucp_request_param_t asked;
    const void *buffer;
    unsigned long long allocation;
};

const char double_name[] = "ucx double", variable_prefix[] = "";

static struct cuda_hooks cuda;
static atomic_int unfinished;

__attribute__((constructor)) static void find_cuda(void)
{
    dlopen("libcuda.so.1", RTLD_LAZY);
    cuda = cuda_hooks_find();
    if (!cuda.view)
        misuse("setup", "the double of CUDA is not on LD_LIBRARY_PATH");
}

ucs_status_t ucp_context_query(ucp_context_h context_p, ucp_context_attr_t *attr)
{
    ucs_status_t status = REAL(ucp_context_query)(context_p, attr);
    if (status == UCS_OK && attr->field_mask & UCP_ATTR_FIELD_MEMORY_TYPES)
        attr->memory_types |= UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    return status;
}

static struct cuda_view examine(const char *call, const void *buffer, size_t length,
                                const ucp_request_param_t *how)
{
    if (how->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE)
        misuse("unsupported", "%s with a datatype", call);
    struct cuda_view view = cuda.view(buffer, length, call);
    ucs_memory_type_t stated =
        how->op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE ? how->memory_type : UCS_MEMORY_TYPE_HOST;
    if (length && stated != (view.is_device ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST))
        misuse("memory type", "%s states %d for %s memory", call, stated,
               view.is_device ? "device" : "host");
    if (view.is_device && cuda.ordinal(NULL) != view.ordinal)
        misuse("context", "%s needs that of device %d to be current", call, view.ordinal);
    return view;
}

static ucp_request_param_t finish(struct watch *watch)
{
    if (cuda.id(watch->buffer) != watch->allocation)
        misuse("freed", "device memory did not outlast its operation");
    ucp_request_param_t asked = watch->asked;
    free(watch);
    unfinished--;
    return asked;
}

static void on_sent(void *request, ucs_status_t status, void *watch)
{
    ucp_request_param_t asked = finish(watch);
    asked.cb.send(request, status, asked.user_data);
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *watch)
{
    ucp_request_param_t asked = finish(watch);
    asked.cb.recv(request, status, info, asked.user_data);
}

/* Turns an operation on device memory into one on its bytes. Returns NULL for host memory. */
static struct watch *translate(const char *call, void **buffer, size_t length, bool writes,
                               ucp_request_param_t *how)
{
    struct cuda_view view = examine(call, *buffer, length, how);
    if (!view.is_device)
        return NULL;
    if (!(how->op_attr_mask & UCP_OP_ATTR_FIELD_CALLBACK))
        misuse("unsupported", "%s of device memory without a callback", call);
    struct watch *watch = allocate(sizeof *watch);
    *watch = (struct watch){ *how, *buffer, view.id };
    *buffer = cuda.touch(*buffer, length, writes, call).bytes;
    how->op_attr_mask |= UCP_OP_ATTR_FIELD_USER_DATA;
    how->memory_type = UCS_MEMORY_TYPE_HOST;
    how->user_data = watch;
    if (writes)
        how->cb.recv = on_received;
    else
        how->cb.send = on_sent;
    unfinished++;
    return watch;
}

static ucs_status_ptr_t settle(struct watch *watch, ucs_status_ptr_t result)
{
    if (watch && !UCS_PTR_IS_PTR(result))
        finish(watch);
    return result;
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    ucp_request_param_t how = *param;
    void *bytes = (void *)buffer;
    struct watch *watch = translate(__func__, &bytes, count, false, &how);
    return settle(watch, REAL(ucp_tag_send_nbx)(ep, bytes, count, tag, &how));
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t *param)
{
    ucp_request_param_t how = *param;
    struct watch *watch = translate(__func__, &buffer, count, true, &how);
    return settle(watch, REAL(ucp_tag_recv_nbx)(worker, buffer, count, tag, tag_mask, &how));
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    static __typeof__(ucp_worker_progress) *_Atomic real;
    if (unfinished && cuda.ordinal(NULL) < 0)
        misuse("context", "%s needs one to be current while device memory is in use", __func__);
    if (!real)
        real = REAL(ucp_worker_progress);
    return real(worker);
}
