#include "pmi/pmix/accept_shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/buffer.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer admitted; /* a queue of descriptors */
static bool is_disabled;

/* Returns -1 if the queue is empty. */
static int take_admitted(void)
{
    int fd = -1;
    pthread_mutex_lock(&lock);
    if (buffer_length(&admitted)) {
        memcpy(&fd, buffer_bytes(&admitted), sizeof fd);
        buffer_consume(&admitted, sizeof fd);
    }
    pthread_mutex_unlock(&lock);
    return fd;
}

static int accept_admitted(int listener, struct sockaddr *address, socklen_t *restrict length)
{
    if (is_disabled)
        return accept4(listener, address, length, 0);
    int wake_up = accept4(listener, address, length, SOCK_CLOEXEC);
    if (wake_up < 0)
        return -1;
    close(wake_up);
    int fd = take_admitted();
    errno = EAGAIN; /* for when the queue is empty, as after a stranger has connected */
    return fd;
}

/* The symbol is "accept" but the C name is not, since C libraries differ in how they declare it. */
extern __typeof__(accept_admitted) exported_accept __asm__("accept")
    __attribute__((alias("accept_admitted"), visibility("default")));

void accept_shim_disable(void)
{
    is_disabled = true;
}

int accept_shim_check(void)
{
    return dlsym(RTLD_DEFAULT, "accept") == (void *)accept_admitted ? 0 : -ENOSYS;
}

int accept_shim_admit(int fd, int port)
{
    pthread_mutex_lock(&lock);
    buffer_append(&admitted, &fd, sizeof fd);
    pthread_mutex_unlock(&lock);
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons((uint16_t)port),
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    int wake_up = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (wake_up < 0)
        return -errno;
    int rc = connect(wake_up, (struct sockaddr *)&address, sizeof address) < 0 ? -errno : 0;
    close(wake_up);
    return rc;
}

void accept_shim_drain(void)
{
    for (int fd; (fd = take_admitted()) >= 0;)
        close(fd);
    buffer_free(&admitted);
}
