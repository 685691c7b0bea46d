/* unix_socket.h - abstract Unix sockets between processes of one user. They leave no file behind,
 * but anyone in the network namespace can reach one, so each end checks the other's user. */
#pragma once

#include <stdbool.h>

/* The kernel's names are five hexadecimal digits. */
enum { UNIX_SOCKET_NAME_SIZE = 8 };

/* Listens at a name that the kernel chooses. Returns a nonblocking socket, or -errno. */
int unix_socket_listen(char name[UNIX_SOCKET_NAME_SIZE]);
/* Returns a blocking socket, or -errno, which is -EACCES if the listener is another user's. */
int unix_socket_connect(const char *name);
/* Whether the other end belongs to this process's user. */
bool unix_socket_is_own_user(int fd);
