/* descriptor.h - checks on descriptors that other code may have closed or reused. */
#pragma once

#include <sys/types.h>

/* Returns the inode number, which tells one socket or memfd from another, or 0 if `fd` is closed.
 */
ino_t descriptor_inode(int fd);
/* Opens /dev/null in place of each of stdin, stdout and stderr that is closed. Otherwise the next
 * socket would take that number, and get what is printed. Returns 0 or -errno. */
int descriptor_fill_standard(void);
