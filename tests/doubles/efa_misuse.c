/* efa_misuse.c - programs that use the EFA double well and badly: efa_misuse LIBRARY CASE...
 * Several cases run in a child each, since libfabric is slow to load. An endpoint talks to itself,
 * or, with PMI_RANK set to 0 or 1, to the other rank, whose name it finds in a file. */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu_api.h"

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))
/* Posts correctly, by reading the completion queue after each FI_EAGAIN. */
#define POST(call)                                                                                 \
    while (is_refused(call))                                                                       \
    progress()

enum { BATCH = 64, QUEUE_SIZE = 4 * BATCH, LONG_SIZE = 1 << 20 };

static __typeof__(fi_getinfo) *getinfo;
static __typeof__(fi_dupinfo) *dupinfo;
static __typeof__(fi_freeinfo) *freeinfo;
static __typeof__(fi_fabric) *open_fabric;

static struct fi_info *hints, *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *ep;
static fi_addr_t peer;
static int wait_fd = -1;

static struct fi_context2 contexts[QUEUE_SIZE + 1];
static char outgoing[LONG_SIZE], incoming[LONG_SIZE];
static void *receive_order[BATCH];
static int completions, receives;

static _Noreturn void fail(const char *what)
{
    printf("failed: %s\n", what);
    fflush(stdout);
    _exit(1);
}

static bool is_refused(ssize_t rc)
{
    CHECK(rc == 0 || rc == -FI_EAGAIN);
    return rc != 0;
}

static void progress(void)
{
    struct fi_cq_msg_entry entries[8];
    ssize_t count = fi_cq_read(cq, entries, count_of(entries));
    if (count == -FI_EAVAIL) {
        struct fi_cq_err_entry error = { 0 };
        CHECK(fi_cq_readerr(cq, &error, 0) == 1);
        printf("operation %td: %s\n", (struct fi_context2 *)error.op_context - contexts,
               fi_cq_strerror(cq, error.prov_errno, error.err_data, NULL, 0));
        completions++;
    }
    for (ssize_t i = 0; i < count; i++, completions++)
        if (entries[i].flags & FI_RECV)
            receive_order[receives++ % BATCH] = entries[i].op_context;
}

static bool wakes_within(int milliseconds)
{
    return poll(&(struct pollfd){ .fd = wait_fd, .events = POLLIN }, 1, milliseconds) == 1;
}

static void await(int count)
{
    struct fid *fid = &cq->fid;
    for (progress(); completions < count; progress())
        if (wait_fd >= 0 && fi_trywait(fabric, &fid, 1) == 0)
            CHECK(wakes_within(10000));
    completions -= count;
}

static int look_up(void)
{
    freeinfo(info);
    return getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info);
}

static void open_objects(void)
{
    CHECK(look_up() == 0);
    CHECK(open_fabric(info->fabric_attr, &fabric, NULL) == 0);
    CHECK(fi_domain(fabric, info, &domain, NULL) == 0);
    CHECK(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL) == 0);
    struct fi_cq_attr attr = { .size = QUEUE_SIZE,
                               .format = FI_CQ_FORMAT_MSG,
                               .wait_obj = FI_WAIT_FD };
    if (fi_cq_open(domain, &attr, &cq, NULL) == 0) {
        CHECK(fi_control(&cq->fid, FI_GETWAIT, &wait_fd) == 0);
    } else {
        puts("polling");
        attr.wait_obj = FI_WAIT_NONE;
        CHECK(fi_cq_open(domain, &attr, &cq, NULL) == 0);
    }
    CHECK(fi_endpoint(domain, info, &ep, NULL) == 0);
}

/* Swaps some bytes with the other rank, if there is one, and makes progress meanwhile. */
static void swap(const char *topic, void *bytes, size_t length)
{
    const char *rank = getenv("PMI_RANK");
    if (!rank)
        return;
    char path[32];
    snprintf(path, sizeof path, "%s.%d", topic, *rank == '1');
    FILE *file = fopen(path, "w");
    CHECK(file && fwrite(bytes, length, 1, file) == 1 && fclose(file) == 0);
    snprintf(path, sizeof path, "%s.%d", topic, *rank != '1');
    for (bool done = false; !done; usleep(1000)) {
        progress();
        file = fopen(path, "r");
        done = file && fread(bytes, length, 1, file) == 1;
        if (file)
            fclose(file);
    }
}

static void open_all(void)
{
    open_objects();
    CHECK(fi_ep_bind(ep, &av->fid, 0) == 0 && fi_ep_bind(ep, &cq->fid, FI_SEND | FI_RECV) == 0);
    CHECK(fi_enable(ep) == 0);
    char name[64];
    size_t length = sizeof name;
    CHECK(fi_getname(&ep->fid, name, &length) == 0 && length == 32);
    swap("name", name, length);
    CHECK(fi_av_insert(av, name, 1, &peer, 0, NULL) == 1);
}

static void close_all(void)
{
    swap("done", &(char){ 0 }, 1);
    struct fid *fids[] = { &ep->fid, &cq->fid, &av->fid, &domain->fid, &fabric->fid };
    for (size_t i = 0; i < count_of(fids); i++)
        CHECK(fi_close(fids[i]) == 0);
}

static struct fid_mr *register_memory(struct fid_domain *owner, void *buffer, size_t length,
                                      uint64_t access)
{
    struct fid_mr *mr;
    CHECK(fi_mr_reg(owner, buffer, length, access, 0, 0, 0, &mr, NULL) == 0);
    return mr;
}

static struct fid_domain *open_second_nic(void)
{
    struct fid_domain *second;
    CHECK(fi_domain(fabric, info->next, &second, NULL) == 0);
    return second;
}

static void send_byte(void *descriptor, void *context)
{
    POST(fi_send(ep, outgoing, 1, descriptor, peer, context));
}

static void receive_byte(int index)
{
    POST(fi_recv(ep, &incoming[index], 1, NULL, FI_ADDR_UNSPEC, &contexts[index]));
}

static void exchange_batch(void)
{
    memset(incoming, -1, BATCH);
    for (int i = 0; i < BATCH; i++)
        receive_byte(i);
    for (int i = 0; i < BATCH; i++) {
        outgoing[i] = (char)i;
        if (i % 2)
            POST(fi_inject(ep, &outgoing[i], 1, peer));
        else
            POST(fi_send(ep, &outgoing[i], 1, NULL, peer, &contexts[BATCH + i]));
    }
    await(BATCH + BATCH / 2);
    CHECK(memcmp(incoming, outgoing, BATCH) == 0);
}

static void exchange_long(void *send_descriptor, void *receive_descriptor)
{
    memset(outgoing, 'x', LONG_SIZE);
    POST(fi_trecv(ep, incoming, LONG_SIZE, receive_descriptor, FI_ADDR_UNSPEC, 7, 0, &contexts[0]));
    POST(fi_tsend(ep, outgoing, LONG_SIZE, send_descriptor, peer, 7, &contexts[1]));
    await(2);
    CHECK(memcmp(incoming, outgoing, LONG_SIZE) == 0);
}

static void correct(void)
{
    open_all();
    for (int i = 0; i < 10; i++)
        exchange_batch();
    exchange_long(NULL, NULL);
    receive_byte(0); /* closing may abandon a receive */
    close_all();
}

static void registered(void)
{
    hints->domain_attr->mr_mode |= FI_MR_LOCAL;
    open_all();
    struct fid_mr *source = register_memory(domain, outgoing, LONG_SIZE, FI_SEND);
    struct fid_mr *target = register_memory(domain, incoming, LONG_SIZE, FI_RECV);
    exchange_long(fi_mr_desc(source), fi_mr_desc(target));
    CHECK(fi_close(&source->fid) == 0 && fi_close(&target->fid) == 0);
    close_all();
}

static void cancelled(void)
{
    open_all();
    receive_byte(5);
    CHECK(fi_cancel(&ep->fid, &contexts[5]) == 0);
    await(1);
    close_all();
}

static void three_sends(void)
{
    open_all();
    for (int i = 1; i <= 3; i++)
        send_byte(NULL, &contexts[i]);
    await(3);
    close_all();
}

static void list(void)
{
    if (look_up() == -FI_ENODATA)
        puts("nothing");
    for (; info; info = info->next) {
        struct fi_pci_attr pci = info->nic->bus_attr->attr.pci;
        printf("%s %s %02x:%02x%s\n", info->fabric_attr->name, info->domain_attr->name, pci.bus_id,
               pci.device_id, info->tx_attr->msg_order & FI_ORDER_SAS ? " ordered" : "");
    }
}

static void loosen_hints(void)
{
    hints->caps = FI_MSG | FI_REMOTE_COMM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = 0;
    hints->domain_attr->mr_mode |= FI_MR_LOCAL;
}

static void list_loosely(void)
{
    loosen_hints();
    list();
}

static void list_without_keys(void)
{
    hints->domain_attr->mr_mode &= ~FI_MR_PROV_KEY;
    list();
}

static void list_tcp(void)
{
    hints->fabric_attr->prov_name = "tcp";
    list();
}

static void takes_first_fabric(void)
{
    loosen_hints();
    open_all();
}

static void offers_prefix(void)
{
    hints->mode |= FI_MSG_PREFIX;
    open_all();
}

static void forgets_tagged_cap(void)
{
    hints->caps &= ~FI_TAGGED;
    correct();
}

static void omits_context(void)
{
    open_all();
    send_byte(NULL, NULL);
}

static void shares_context(void)
{
    open_all();
    receive_byte(0);
    send_byte(NULL, &contexts[0]);
}

static void modifies_context(void)
{
    open_all();
    send_byte(NULL, &contexts[0]);
    contexts[0].internal[7] = NULL;
    await(1);
}

static void omits_descriptor(void)
{
    hints->domain_attr->mr_mode |= FI_MR_LOCAL;
    correct();
}

static void exceeds_region(void)
{
    open_all();
    exchange_long(fi_mr_desc(register_memory(domain, outgoing, LONG_SIZE - 1, FI_SEND)), NULL);
}

static void sends_from_receive_region(void)
{
    open_all();
    send_byte(fi_mr_desc(register_memory(domain, outgoing, 1, FI_RECV)), contexts);
}

static void keeps_descriptor(void)
{
    open_all();
    struct fid_mr *mr = register_memory(domain, outgoing, 1, FI_SEND);
    void *descriptor = fi_mr_desc(mr);
    fi_close(&mr->fid);
    send_byte(descriptor, contexts);
}

static void injects_too_much(void)
{
    open_all();
    POST(fi_inject(ep, outgoing, info->tx_attr->inject_size, peer));
    POST(fi_inject(ep, outgoing, info->tx_attr->inject_size + 1, peer));
}

static void changes_send_buffer(void)
{
    open_all();
    send_byte(NULL, contexts);
    outgoing[0]++;
    await(1);
}

static void overruns_queue(void)
{
    open_all();
    for (int i = 0; i <= QUEUE_SIZE; i++)
        receive_byte(i);
}

static void spins(void)
{
    open_all();
    for (int i = 0; i < QUEUE_SIZE; i++)
        while (is_refused(fi_recv(ep, incoming, 1, NULL, FI_ADDR_UNSPEC, &contexts[i])))
            ;
}

/* The first exchange makes the connection, after which the real provider refuses none of these. */
static void drops_refused_sends(void)
{
    open_all();
    exchange_batch();
    int lost = 0;
    for (int i = 0; i < QUEUE_SIZE; i++) {
        lost += is_refused(fi_inject(ep, outgoing, 1, peer));
        progress();
    }
    CHECK(lost == 0);
}

static void trusts_completion_order(void)
{
    open_all();
    exchange_batch();
    for (int i = 0; i < BATCH; i++)
        CHECK(receive_order[i] == &contexts[i]);
}

static void ignores_errors(void)
{
    open_all();
    receive_byte(0);
    fi_cancel(&ep->fid, &contexts[0]);
    while (fi_cq_read(cq, &(struct fi_cq_msg_entry){ 0 }, 1) < 0)
        ;
}

static void binds_across_nics(void)
{
    open_objects();
    CHECK(fi_av_open(open_second_nic(), &(struct fi_av_attr){ 0 }, &av, NULL) == 0);
    fi_ep_bind(ep, &av->fid, 0);
}

static void opens_across_nics(void)
{
    open_objects();
    fi_endpoint(domain, info->next, &ep, NULL);
}

static void registers_across_nics(void)
{
    open_all();
    send_byte(fi_mr_desc(register_memory(open_second_nic(), outgoing, 1, FI_SEND)), contexts);
}

static void cuts_name_short(void)
{
    open_all();
    char name[32];
    CHECK(fi_getname(&ep->fid, name, &(size_t){ sizeof name }) == 0);
    memset(name + 16, 0, 16);
    fi_av_insert(av, name, 1, &peer, 0, NULL);
}

static void sends_to_stranger(void)
{
    open_all();
    peer++;
    send_byte(NULL, contexts);
}

static void forgets_enable(void)
{
    open_objects();
    receive_byte(0);
}

static void *read_for_ever(void *unused)
{
    while (fi_cq_read(cq, &(struct fi_cq_msg_entry){ 0 }, 1) == -FI_EAGAIN)
        ;
    return unused;
}

static void races(void)
{
    open_all();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, read_for_ever, NULL) == 0);
    read_for_ever(NULL);
}

/* This must time out, since the double wakes only a caller that has called fi_trywait. */
static void sleeps_without_trywait(void)
{
    open_all();
    send_byte(NULL, contexts);
    CHECK(wakes_within(50));
}

static void waits_without_fd(void)
{
    hints->caps |= FI_LOCAL_COMM;
    open_all();
    fi_trywait(fabric, &(struct fid *){ &cq->fid }, 1);
}

static void closes_domain_first(void)
{
    open_objects();
    fi_close(&domain->fid);
}

static void closes_bound_queue(void)
{
    open_all();
    fi_close(&cq->fid);
}

static void closes_only_endpoint(void)
{
    open_objects();
    fi_close(&ep->fid);
}

static void closes_twice(void)
{
    closes_only_endpoint();
    fi_close(&ep->fid);
}

static void reads_blocking(void)
{
    open_objects();
    fi_cq_sread(cq, incoming, 1, NULL, 0);
}

static void forks(void)
{
    open_objects();
    setenv("FI_EFA_FORK_SAFE", "1", 1); /* too late to count */
    if (fork() == 0)
        _exit(0);
    wait(NULL);
}

/* Device memory, on device 1 of the double of CUDA */

static CUdeviceptr device_memory;
static struct fid_mr *device_region;

static int register_device(void *start, size_t length, int device)
{
    struct fi_mr_attr attr = { .mr_iov = &(struct iovec){ start, length },
                               .iov_count = 1,
                               .access = FI_SEND | FI_RECV,
                               .iface = FI_HMEM_CUDA,
                               .device.cuda = device };
    return fi_mr_regattr(domain, &attr, 0, &device_region);
}

static void open_with_device(void)
{
    CUcontext context;
    CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 1) && !cuCtxSetCurrent(context));
    CHECK(!cuMemAlloc(&device_memory, 2));
    hints->caps |= FI_HMEM;
    hints->domain_attr->mr_mode |= FI_MR_HMEM;
    open_all();
    CHECK(register_device((void *)device_memory, 2, 1) == 0);
}

static void send_device_byte(void *descriptor)
{
    POST(fi_send(ep, (void *)device_memory, 1, descriptor, peer, &contexts[0]));
}

static void receive_device_byte(void)
{
    POST(fi_recv(ep, (char *)device_memory + 1, 1, fi_mr_desc(device_region), FI_ADDR_UNSPEC,
                 &contexts[1]));
}

static void moves_device_memory(void)
{
    open_with_device();
    CHECK(!cuMemsetD8(device_memory, 'x', 1) && !cuCtxSynchronize());
    receive_device_byte();
    send_device_byte(fi_mr_desc(device_region));
    await(2);
    CHECK(!cuMemcpyDtoH(incoming, device_memory + 1, 1) && incoming[0] == 'x');
    CHECK(fi_close(&device_region->fid) == 0);
    close_all();
}

static void lists_hmem(void)
{
    hints->caps |= FI_HMEM;
    puts(look_up() ? "nothing" : "listed");
    hints->domain_attr->mr_mode |= FI_MR_HMEM;
    puts(look_up() ? "nothing" : "listed");
}

static void omits_device_descriptor(void)
{
    open_with_device();
    send_device_byte(NULL);
}

static void injects_device_memory(void)
{
    open_with_device();
    fi_inject(ep, (void *)device_memory, 1, peer);
}

static void registers_device_as_host(void)
{
    open_with_device();
    register_memory(domain, (void *)device_memory, 1, FI_SEND);
}

static void registers_host_as_device(void)
{
    open_with_device();
    register_device(outgoing, 1, 1);
}

static void registers_other_device(void)
{
    open_with_device();
    register_device((void *)device_memory, 1, 0);
}

static void registers_beyond_allocation(void)
{
    open_with_device();
    register_device((void *)device_memory, 3, 1);
}

static void keeps_freed_region(void)
{
    open_with_device();
    CHECK(!cuMemFree(device_memory) && !cuMemAlloc(&device_memory, 2));
    send_device_byte(fi_mr_desc(device_region));
}

static void frees_under_receive(void)
{
    open_with_device();
    receive_device_byte();
    cuMemFree(device_memory);
    send_byte(NULL, &contexts[0]);
    await(2);
}

static void sends_before_default_stream(void)
{
    open_with_device();
    cuMemsetD8(device_memory, 'x', 1);
    send_device_byte(fi_mr_desc(device_region));
}

static void leaves_region_open(void)
{
    open_with_device();
    close_all();
}

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(correct),
    CASE(registered),
    CASE(cancelled),
    CASE(three_sends),
    CASE(list),
    CASE(list_loosely),
    CASE(list_without_keys),
    CASE(list_tcp),
    CASE(takes_first_fabric),
    CASE(offers_prefix),
    CASE(forgets_tagged_cap),
    CASE(omits_context),
    CASE(shares_context),
    CASE(modifies_context),
    CASE(omits_descriptor),
    CASE(exceeds_region),
    CASE(sends_from_receive_region),
    CASE(keeps_descriptor),
    CASE(injects_too_much),
    CASE(changes_send_buffer),
    CASE(overruns_queue),
    CASE(spins),
    CASE(drops_refused_sends),
    CASE(trusts_completion_order),
    CASE(ignores_errors),
    CASE(binds_across_nics),
    CASE(opens_across_nics),
    CASE(registers_across_nics),
    CASE(cuts_name_short),
    CASE(sends_to_stranger),
    CASE(forgets_enable),
    CASE(races),
    CASE(sleeps_without_trywait),
    CASE(waits_without_fd),
    CASE(closes_domain_first),
    CASE(closes_bound_queue),
    CASE(closes_only_endpoint),
    CASE(closes_twice),
    CASE(reads_blocking),
    CASE(forks),
    CASE(moves_device_memory),
    CASE(lists_hmem),
    CASE(omits_device_descriptor),
    CASE(injects_device_memory),
    CASE(registers_device_as_host),
    CASE(registers_host_as_device),
    CASE(registers_other_device),
    CASE(registers_beyond_allocation),
    CASE(keeps_freed_region),
    CASE(frees_under_receive),
    CASE(sends_before_default_stream),
    CASE(leaves_region_open),
};

static void run(const char *name)
{
    for (size_t i = 0; i < count_of(cases); i++)
        if (strcmp(cases[i].name, name) == 0) {
            cases[i].run();
            return;
        }
    fail("no such case");
}

static void run_in_child(const char *name)
{
    pid_t child = fork();
    if (child == 0) {
        run(name);
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGABRT)
        fail(strsignal(WTERMSIG(status)));
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    CHECK(argc >= 3);
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!library)
        fail(dlerror());
    getinfo = dlsym(library, "fi_getinfo");
    dupinfo = dlsym(library, "fi_dupinfo");
    freeinfo = dlsym(library, "fi_freeinfo");
    open_fabric = dlsym(library, "fi_fabric");
    if (argc > 3)
        setenv("FI_EFA_FORK_SAFE", "1", 1);

    hints = dupinfo(NULL);
    hints->caps = FI_MSG | FI_TAGGED | FI_REMOTE_COMM;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    if (argc == 3) {
        run(argv[2]);
        return 0;
    }
    look_up(); /* the slow part, which the children then share */
    for (int i = 2; i < argc; i++)
        run_in_child(argv[i]);
    return 0;
}
