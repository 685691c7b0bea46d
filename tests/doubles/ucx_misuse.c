/* ucx_misuse.c - sends device memory to itself through the double of UCX: ucx_misuse [FAULT] */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

#include "gpu_api.h"

#define OK(call) ((call) ? (printf("failed: %s\n", #call), exit(1)) : (void)0)

enum { SIZE = 64 };

static bool has_arrived;

static void on_sent(void *request, ucs_status_t status, void *unused)
{
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *flag)
{
    *(bool *)flag = true;
}

static ucp_worker_h open_worker(ucp_ep_h *ep)
{
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_params_t features = { .field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG };
    ucp_context_attr_t found = { .field_mask = UCP_ATTR_FIELD_MEMORY_TYPES };
    ucp_worker_attr_t own = { .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS };
    OK(ucp_init(&features, NULL, &context) || ucp_context_query(context, &found) ||
       !(found.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)));
    OK(ucp_worker_create(context, &(ucp_worker_params_t){ 0 }, &worker) ||
       ucp_worker_query(worker, &own));
    ucp_ep_params_t to = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                           .address = own.address };
    OK(ucp_ep_create(worker, &to, ep));
    return worker;
}

int main(int argc, char **argv)
{
#define PLANT(fault) (argc > 1 && strcmp(argv[1], #fault) == 0)
    CUcontext context;
    CUdeviceptr from, into;
    ucp_ep_h ep;
    ucp_worker_h worker = open_worker(&ep);
    OK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxPushCurrent(context) ||
       cuMemAlloc(&from, SIZE) || cuMemAlloc(&into, SIZE) || cuMemsetD8(from, 'x', SIZE));
    if (!PLANT(runs_ahead))
        cuCtxSynchronize();
    ucp_request_param_t how = { .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                UCP_OP_ATTR_FIELD_USER_DATA |
                                                UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                .cb.recv = on_received,
                                .user_data = &has_arrived,
                                .memory_type = PLANT(states_host) ? UCS_MEMORY_TYPE_HOST
                                                                  : UCS_MEMORY_TYPE_CUDA };
    if (PLANT(posts_without_context))
        cuCtxPopCurrent(NULL);
    ucp_tag_recv_nbx(worker, (void *)into, SIZE, 1, UINT64_MAX, &how);
    if (PLANT(frees_early))
        cuMemFree(into);
    if (PLANT(polls_without_context))
        cuCtxPopCurrent(NULL);
    ucp_worker_progress(worker);
    how.cb.send = on_sent;
    ucp_tag_send_nbx(ep, (void *)from, SIZE, 1, &how);
    while (!has_arrived)
        ucp_worker_progress(worker);
    char last;
    OK(cuMemcpyDtoH(&last, into + SIZE - 1, 1) || last != 'x');
    return 0;
}
