/* efa_info.c - fi_getinfo as EFA answers it: the NICs, the two fabrics, and the hints they take. */
#include "efa.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIRECTIONS (FI_SEND | FI_RECV)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define COMMON_CAPS                                                                                \
    (FI_MSG | FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_SOURCE |         \
     DIRECTIONS | REACH)
#define REQUIRED_MR_MODE (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

enum { MAX_NICS = 32, CQ_DATA_SIZE = 4, IOV_LIMIT = 4 };

static const struct fabric_kind {
    const char *name;
    uint64_t caps, mode, order;
    int mr_mode;
    size_t inject_size, max_message;
} direct = { "efa-direct", COMMON_CAPS, FI_CONTEXT2, 0, REQUIRED_MR_MODE | FI_MR_LOCAL, 32, 8928 },
  full = { .name = "efa",
           .caps = COMMON_CAPS | FI_TAGGED | FI_ATOMIC | FI_DIRECTED_RECV | FI_MULTI_RECV,
           .order = FI_ORDER_SAS,
           .mr_mode = REQUIRED_MR_MODE,
           .inject_size = INJECT_SIZE,
           .max_message = SIZE_MAX };

static struct nic {
    struct fid_nic handle;
    struct fi_device_attr device;
    struct fi_bus_attr bus;
    struct fi_link_attr link;
    char name[32], domain_name[40];
} nics[MAX_NICS];
static int nic_count;
static struct fi_info *real_provider;

/* The real fi_dupinfo and fi_freeinfo call these. A NIC lasts for ever, so copies share it. */
static int nic_control(struct fid *fid, int command, void *argument)
{
    if (command != FI_DUP)
        return -FI_ENOSYS;
    *(struct fid **)argument = fid;
    return 0;
}

static int nic_close(struct fid *fid)
{
    (void)fid;
    return 0;
}

static void add_nic(const char *address)
{
    static struct fi_ops ops = { .size = sizeof ops, .close = nic_close, .control = nic_control };
    unsigned domain, bus, device, function;
    if (nic_count == MAX_NICS ||
        sscanf(address, "%x:%x:%x.%x", &domain, &bus, &device, &function) != 4)
        violation("setup", "EFA_DOUBLE_NICS takes up to %d addresses like 0000:00:06.0", MAX_NICS);
    struct nic *nic = &nics[nic_count++];
    snprintf(nic->name, sizeof nic->name, function ? "rdmap%us%uf%u" : "rdmap%us%u", bus, device,
             function);
    stpcpy(stpcpy(nic->domain_name, nic->name), "-rdm");
    nic->device =
        (struct fi_device_attr){ .name = nic->name, .vendor_id = "0x1d0f", .driver = "efa" };
    nic->bus = (struct fi_bus_attr){ FI_BUS_PCI, { { domain, bus, device, function } } };
    nic->link = (struct fi_link_attr){ .mtu = direct.max_message, .state = FI_LINK_UP };
    nic->handle =
        (struct fid_nic){ { FI_CLASS_NIC, NULL, &ops }, &nic->device, &nic->bus, &nic->link, NULL };
}

static void find_nics(void)
{
    const char *list = getenv("EFA_DOUBLE_NICS");
    char *copy = strdup(list ? list : "0000:00:06.0,0000:00:07.0"), *rest = copy;
    for (char *address; (address = strsep(&rest, ", "));)
        if (*address)
            add_nic(address);
    free(copy);
}

static bool is_loopback(const struct sockaddr_in *address)
{
    return ntohl(address->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static void find_carrier(void)
{
    struct fi_info *hints = real.dupinfo(NULL), *list = NULL;
    hints->caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV;
    hints->addr_format = FI_SOCKADDR_IN;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->tx_attr->inject_size = INJECT_SIZE;
    hints->tx_attr->size = SEND_QUEUE_SIZE;
    hints->rx_attr->size = RECEIVE_QUEUE_SIZE;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->fabric_attr->prov_name = strdup("tcp;ofi_rxm");

    /* The real library reads FI_PROVIDER once, and "efa" there would hide tcp. */
    const char *filter = getenv("FI_PROVIDER");
    char *saved = filter ? strdup(filter) : NULL;
    if (saved)
        setenv("FI_PROVIDER", "tcp,ofi_rxm", 1);
    real.getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &list);
    if (saved)
        setenv("FI_PROVIDER", saved, 1);
    free(saved);

    for (struct fi_info *info = list; info && !real_provider; info = info->next)
        if (info->src_addr && !is_loopback(info->src_addr))
            real_provider = real.dupinfo(info);
    real.freeinfo(list);
    real.freeinfo(hints);
}

static void discover(void)
{
    find_nics();
    find_carrier();
}

struct fi_info *real_provider_info(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, discover);
    return real_provider;
}

bool nic_exists(const char *domain_name)
{
    for (int i = 0; domain_name && i < nic_count; i++)
        if (strcmp(nics[i].domain_name, domain_name) == 0)
            return true;
    return false;
}

/* A filter is a list of providers, which a leading ^ turns into those to leave out. */
static bool admits_efa(const char *filter)
{
    if (!filter || !*filter)
        return true;
    bool excludes = *filter == '^', listed = false;
    for (const char *at = filter; *at; at += strcspn(at, ",;")) {
        at += strspn(at, ",;^");
        listed |= strcspn(at, ",;") == 3 && strncasecmp(at, "efa", 3) == 0;
    }
    return listed != excludes;
}

static bool name_fits(const char *wanted, const char *name)
{
    return !wanted || strcasecmp(wanted, name) == 0;
}

static bool domain_fits(const struct fi_domain_attr *wanted, const struct fabric_kind *kind)
{
    return (wanted->mr_mode & kind->mr_mode) == kind->mr_mode &&
           wanted->threading != FI_THREAD_FID && wanted->threading != FI_THREAD_ENDPOINT &&
           wanted->data_progress != FI_PROGRESS_AUTO && wanted->cq_data_size <= CQ_DATA_SIZE;
}

static bool hints_fit(const struct fi_info *hints, const struct fabric_kind *kind)
{
    const struct fi_tx_attr *tx = hints->tx_attr;
    const struct fi_rx_attr *rx = hints->rx_attr;
    bool has_hmem = setting("EFA_DOUBLE_HMEM") && hints->domain_attr->mr_mode & FI_MR_HMEM;
    return !((hints->caps | tx->caps | rx->caps) & ~(kind->caps | (has_hmem ? FI_HMEM : 0))) &&
           (hints->mode & kind->mode) == kind->mode &&
           (hints->addr_format == FI_FORMAT_UNSPEC || hints->addr_format == FI_ADDR_EFA) &&
           (hints->ep_attr->type == FI_EP_UNSPEC || hints->ep_attr->type == FI_EP_RDM) &&
           hints->ep_attr->max_msg_size <= kind->max_message &&
           !((tx->msg_order | rx->msg_order) & ~kind->order) && !tx->comp_order &&
           !rx->comp_order && tx->inject_size <= kind->inject_size && tx->size <= SEND_QUEUE_SIZE &&
           rx->size <= RECEIVE_QUEUE_SIZE && tx->iov_limit <= IOV_LIMIT &&
           rx->iov_limit <= IOV_LIMIT && name_fits(hints->fabric_attr->name, kind->name) &&
           domain_fits(hints->domain_attr, kind);
}

static uint64_t granted_caps(uint64_t wanted, const struct fabric_kind *kind)
{
    if (!wanted)
        return kind->caps;
    uint64_t caps = wanted | (wanted & DIRECTIONS ? 0 : DIRECTIONS) | (wanted & REACH ? 0 : REACH);
    return caps & (kind->caps | FI_HMEM);
}

/* Requires every mode bit that the hints allow, and gives no capability that they omit. */
static struct fi_info *describe(const struct fabric_kind *kind, struct nic *nic,
                                const struct fi_info *hints, uint32_t version)
{
    struct fi_info *info = real.dupinfo(NULL);
    struct fi_tx_attr *tx = info->tx_attr;
    struct fi_rx_attr *rx = info->rx_attr;
    info->caps = tx->caps = rx->caps = granted_caps(hints->caps, kind);
    info->mode = tx->mode = rx->mode =
        kind->mode | (hints->mode & (FI_CONTEXT | FI_CONTEXT2 | FI_MSG_PREFIX));
    info->addr_format = FI_ADDR_EFA;
    info->nic = &nic->handle;
    tx->msg_order = rx->msg_order =
        kind->order & hints->tx_attr->msg_order & hints->rx_attr->msg_order;
    tx->inject_size = kind->inject_size;
    tx->size = SEND_QUEUE_SIZE;
    rx->size = RECEIVE_QUEUE_SIZE;
    tx->iov_limit = rx->iov_limit = IOV_LIMIT;

    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->protocol = FI_PROTO_EFA;
    info->ep_attr->max_msg_size = kind->max_message;
    info->ep_attr->mem_tag_format = kind->caps & FI_TAGGED ? UINT64_C(0xaaaaaaaaaaaaaaaa) : 0;
    info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = 1;

    struct fi_domain_attr *domain = info->domain_attr;
    domain->name = strdup(nic->domain_name);
    domain->threading =
        hints->domain_attr->threading ? hints->domain_attr->threading : FI_THREAD_DOMAIN;
    domain->control_progress = FI_PROGRESS_AUTO;
    domain->data_progress = FI_PROGRESS_MANUAL;
    domain->resource_mgmt = FI_RM_ENABLED;
    domain->av_type = FI_AV_TABLE;
    domain->mr_mode = kind->mr_mode | (hints->domain_attr->mr_mode & FI_MR_LOCAL) |
                      (info->caps & FI_HMEM ? FI_MR_HMEM : 0);
    domain->mr_key_size = sizeof(uint32_t);
    domain->mr_iov_limit = 1;
    domain->cq_data_size = CQ_DATA_SIZE;
    domain->caps = info->caps & REACH;

    info->fabric_attr->name = strdup(kind->name);
    info->fabric_attr->prov_name = strdup("efa");
    info->fabric_attr->prov_version = real_provider->fabric_attr->prov_version;
    info->fabric_attr->api_version = version;
    return info;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info)
{
    note_call();
    *info = NULL;
    if (version > real.version())
        return -FI_ENOSYS;
    if (node || service || flags)
        violation("unsupported", "fi_getinfo with a node, a service or flags");
    if (hints && !(hints->tx_attr && hints->rx_attr && hints->ep_attr && hints->domain_attr &&
                   hints->fabric_attr))
        violation("unsupported", "hints that did not come from fi_dupinfo(NULL)");
    if (!admits_efa(getenv("FI_PROVIDER")) ||
        (hints && !admits_efa(hints->fabric_attr->prov_name)) || !real_provider_info())
        return -FI_ENODATA;

    struct fi_info *blank = real.dupinfo(NULL), **end = info;
    const struct fi_info *wanted = hints ? hints : blank;
    const struct fabric_kind *kinds[] = { &direct, &full };
    for (int k = 0; k < 2; k++) {
        bool forced = kinds[k] == &direct && setting("EFA_DOUBLE_DIRECT");
        if (hints && !forced && !hints_fit(hints, kinds[k]))
            continue;
        for (int i = 0; i < nic_count; i++) {
            if (!name_fits(wanted->domain_attr->name, nics[i].domain_name))
                continue;
            *end = describe(kinds[k], &nics[i], wanted, version);
            end = &(*end)->next;
        }
    }
    real.freeinfo(blank);
    return *info ? 0 : -FI_ENODATA;
}
