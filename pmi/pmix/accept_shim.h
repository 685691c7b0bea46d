/* accept_shim.h - the only way into the server library.
 * libpmix listens on a loopback port of its own, and believes the uid that a client states. So this
 * program has its own accept(), which libpmix then calls. That closes whatever arrives on the port,
 * unread, and gives libpmix a connection that the launcher has vetted instead. */
#pragma once

/* Call it before libpmix starts. Returns 0, or -ENOSYS if libpmix would not call this accept(). */
int accept_shim_check(void);
/* `port` is libpmix's. It owns `fd` from now on. Returns 0 or -errno. */
int accept_shim_admit(int fd, int port);
