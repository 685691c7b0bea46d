#include "launcher/head/stdio/writer.h"

#include <errno.h>
#include <ev.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/message.h"

enum { MAX_BACKLOG = 1 << 20 };

/* Precedes each run of bytes in the queue. */
struct run {
    int fd;
    size_t length;
};

static struct {
    void (*on_progress)(int error);
    ev_async progress;
    ev_prepare before_waiting;
    bool started, has_new_bytes;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t work;
    struct buffer queue, being_written;
    size_t last_run; /* its offset in the queue */
    size_t backlog;
    int error;
} writer = { .lock = PTHREAD_MUTEX_INITIALIZER, .work = PTHREAD_COND_INITIALIZER };

static int write_all(int fd, const char *bytes, size_t length)
{
    while (length) {
        ssize_t count = write(fd, bytes, length);
        if (count >= 0) {
            bytes += count;
            length -= (size_t)count;
        } else if (errno != EAGAIN || poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, -1) < 0) {
            return errno;
        }
    }
    return 0;
}

static void *write_forever(void *unused)
{
    struct buffer *batch = &writer.being_written;
    pthread_mutex_lock(&writer.lock);
    for (;;) {
        while (!buffer_length(batch) && !buffer_length(&writer.queue))
            pthread_cond_wait(&writer.work, &writer.lock);
        if (!buffer_length(batch)) {
            struct buffer empty = *batch;
            *batch = writer.queue;
            writer.queue = empty;
        }
        pthread_mutex_unlock(&writer.lock);

        struct run run;
        memcpy(&run, buffer_bytes(batch), sizeof run);
        int error = write_all(run.fd, buffer_bytes(batch) + sizeof run, run.length);
        buffer_consume(batch, sizeof run + run.length);

        pthread_mutex_lock(&writer.lock);
        writer.backlog -= run.length;
        writer.error = writer.error ? writer.error : error;
        ev_async_send(EV_DEFAULT_UC, &writer.progress);
    }
    return NULL;
}

static void start_thread(void)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_t thread;
    int error = pthread_sigmask(SIG_SETMASK, &all, &previous);
    if (error || (error = pthread_create(&thread, NULL, write_forever, NULL)) ||
        (error = pthread_sigmask(SIG_SETMASK, &previous, NULL)))
        message_fatal("cannot start a thread: %s", strerror(error));
    writer.started = true;
}

/* Waking the thread once for each turn of the loop lets it write in larger pieces. */
static void wake_thread(struct ev_loop *loop, ev_prepare *prepare, int events)
{
    if (!writer.has_new_bytes)
        return;
    writer.has_new_bytes = false;
    if (writer.started)
        pthread_cond_signal(&writer.work);
    else
        start_thread();
}

static void report_progress(struct ev_loop *loop, ev_async *async, int events)
{
    pthread_mutex_lock(&writer.lock);
    int error = writer.error;
    pthread_mutex_unlock(&writer.lock);
    writer.on_progress(error);
}

void writer_open(void (*on_progress)(int error))
{
    writer.on_progress = on_progress;
    ev_async_init(&writer.progress, report_progress);
    ev_async_start(EV_DEFAULT, &writer.progress);
    ev_prepare_init(&writer.before_waiting, wake_thread);
    ev_set_priority(&writer.before_waiting, EV_MINPRI); /* after any other that may write */
    ev_prepare_start(EV_DEFAULT, &writer.before_waiting);
}

void writer_write(int fd, const void *bytes, size_t length)
{
    pthread_mutex_lock(&writer.lock);
    struct run run = { .fd = -1 };
    if (buffer_length(&writer.queue))
        memcpy(&run, buffer_bytes(&writer.queue) + writer.last_run, sizeof run);
    if (run.fd != fd) {
        run = (struct run){ .fd = fd };
        writer.last_run = buffer_length(&writer.queue);
        buffer_append(&writer.queue, &run, sizeof run);
    }
    run.length += length;
    memcpy(buffer_bytes(&writer.queue) + writer.last_run, &run, sizeof run);
    buffer_append(&writer.queue, bytes, length);
    writer.backlog += length;
    pthread_mutex_unlock(&writer.lock);
    writer.has_new_bytes = true;
}

size_t writer_backlog(void)
{
    pthread_mutex_lock(&writer.lock);
    size_t backlog = writer.backlog;
    pthread_mutex_unlock(&writer.lock);
    return backlog;
}

bool writer_has_room(void)
{
    return writer_backlog() < MAX_BACKLOG;
}
