/* devices.h - what sysfs says about this host's RDMA devices.
 * Reading sysfs costs far less than loading a fabric's library only to find that it has no use. */
#pragma once

/* These return the name of a device that has an active port, or NULL. The name is valid until the
 * next call of either. Every RDMA device that is not EFA counts as InfiniBand, so RoCE does too. */
const char *devices_find_efa(void);
const char *devices_find_infiniband(void);
/* Returns how many of the CPUs that this thread may use are local to the PCI device at this
 * address, or 0 if that is unknown. */
int devices_nearness(const char *pci_address);
