/* accept_shim.h - lets libpmix's server take only the connections that the agent has checked.
 *
 * libpmix listens on a loopback port of its own, and believes whatever uid a client states. It has
 * no call that takes a connected socket. So this program defines accept(), which libpmix calls in
 * place of the C library's. The shim closes whatever arrives on libpmix's port without reading it,
 * and returns a socket from a queue instead. To hand one over, the agent queues it, and then
 * connects to that port to wake libpmix's listener.
 *
 * A process has one accept(), so the queue is static. The rest of Muster calls accept4(). */
#pragma once

/* Call it before libpmix starts. Returns 0, or -ENOSYS if libpmix would not call this accept(). */
int accept_shim_check(void);
/* Hands `fd` to the listener on `port`, and owns it from now on. Returns 0 or -errno. */
int accept_shim_admit(int fd, int port);
/* Closes the sockets that libpmix never took. Call it once libpmix has stopped. */
void accept_shim_drain(void);
/* Makes accept() the usual one, in a process that will never serve PMIx. */
void accept_shim_disable(void);
