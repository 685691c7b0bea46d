/* devices.h - what sysfs says about RDMA devices. Asking it costs far less than loading a library.
 */
#pragma once

/* The name of such a device whose port is up, or NULL. RoCE counts as InfiniBand. */
const char *devices_find_efa(void);
const char *devices_find_infiniband(void);
/* How many of the CPUs that this thread may use are local to the PCI device at this address. */
int devices_nearness(const char *pci_address);
