/* descriptor.h - checks on descriptors that other code may have closed or reused. */
#pragma once

#include <sys/types.h>

/* Returns the inode number, which tells one socket or memfd from another, or 0 if `fd` is closed.
 */
ino_t descriptor_inode(int fd);
