/* descriptor.h - checks on descriptors that other code may have closed or reused, and passing one
 * to another process. */
#pragma once

#include <sys/socket.h>

/* Returns the inode number, which tells one socket or memfd from another, or 0 if `fd` is closed.
 */
ino_t descriptor_inode(int fd);
/* Opens /dev/null in place of each of stdin, stdout and stderr that is closed. Otherwise the next
 * socket would take that number, and get what is printed. Returns 0 or -errno. */
int descriptor_fill_standard(void);

/* Sends a message on a Unix socket, with the descriptor `fd` unless that is -1. Returns the count
 * of bytes, or -errno. */
ssize_t descriptor_send(int socket, struct msghdr message, int fd);
/* Receives up to `length` bytes, and returns their count or -errno. `*fd` gets the descriptor that
 * came with them, or -1. The kernel drops one only if this process has too many open. */
ssize_t descriptor_receive(int socket, void *bytes, size_t length, int *fd);
