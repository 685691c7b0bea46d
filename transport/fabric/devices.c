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

#define DEVICES "/sys/class/infiniband/"
#define AMAZON_PCI_VENDOR "0x1d0f"

enum { MOST_BYTES = 65536, MOST_CPUS = 8192 };

static bool file_has(const char *path, const char *text)
{
    struct buffer contents = { 0 };
    bool has =
        buffer_read_file(&contents, path, MOST_BYTES) == 0 && strstr(buffer_bytes(&contents), text);
    buffer_free(&contents);
    return has;
}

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
    cpu_set_t allowed[MOST_CPUS / CPU_SETSIZE];
    struct buffer list = { 0 };
    char *path = alloc_format("/sys/bus/pci/devices/%s/local_cpulist", pci_address);
    int near = 0;
    if (sched_getaffinity(0, sizeof allowed, allowed) == 0 &&
        buffer_read_file(&list, path, MOST_BYTES) == 0) {
        for (char *at = buffer_bytes(&list); *at >= '0' && *at <= '9'; at += *at == ',') {
            long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
            for (long cpu = first; cpu <= last && cpu < MOST_CPUS; cpu++)
                near += CPU_ISSET_S((size_t)cpu, sizeof allowed, allowed) != 0;
        }
    }
    buffer_free(&list);
    free(path);
    return near;
}
