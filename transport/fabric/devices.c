#include "transport/fabric/devices.h"

#include <glob.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/cpus.h"

#define DEVICES "/sys/class/infiniband/"
#define AMAZON_PCI_VENDOR "0x1d0f"

enum { MAX_FILE_SIZE = 65536 };

static bool file_has(const char *path, const char *text)
{
    struct buffer contents = { 0 };
    bool has = buffer_read_file(&contents, path, MAX_FILE_SIZE) == 0 &&
               strstr(buffer_bytes(&contents), text);
    buffer_free(&contents);
    return has;
}

/* EFA is told from other RDMA devices by its PCI vendor. */
static const char *find_rdma(bool wants_efa)
{
    static char name[NAME_MAX + 1];
    glob_t ports;
    if (glob(DEVICES "*/ports/*/state", 0, NULL, &ports) != 0)
        return NULL;
    bool found = false;
    for (char **state = ports.gl_pathv; *state && !found; state++) {
        const char *start = *state + strlen(DEVICES);
        snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "/"), start);
        char *vendor = alloc_format(DEVICES "%s/device/vendor", name);
        found = file_has(vendor, AMAZON_PCI_VENDOR) == wants_efa && file_has(*state, "ACTIVE");
        free(vendor);
    }
    globfree(&ports);
    return found ? name : NULL;
}

const char *devices_find_efa(void)
{
    return find_rdma(true);
}

const char *devices_find_infiniband(void)
{
    return find_rdma(false);
}

int devices_nearness(const char *pci_address)
{
    struct cpus allowed, local;
    char *list = cpus_local_to(pci_address);
    bool is_known =
        sched_getaffinity(0, sizeof allowed.mask, allowed.mask) == 0 && cpus_parse(list, &local);
    free(list);
    return is_known ? cpus_count_shared(&allowed, &local) : 0;
}
