#include "launcher/head/stdio/writer.h"

#include <errno.h>
#include <ev.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/message.h"
#include "launcher/os/process.h"

enum { MAX_BACKLOG = 1 << 20 };

/* In the queue, this precedes each run of bytes for one descriptor. */
struct run {
    int fd;
    size_t length;
};

struct writer {
    /* For the event loop's thread */
    writer_on_progress *on_progress;
    void *owner;
    ev_async progress;
    ev_prepare before_waiting;
    pthread_t thread;
    bool has_thread;
    bool has_new_bytes; /* since the thread was last woken */

    /* For the writing thread */
    struct buffer batch; /* the runs that it has taken from the queue */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t work;
    struct buffer queue;
    size_t last_run; /* its offset in the queue */
    size_t backlog;  /* the bytes in the queue and the batch that are not yet written */
    int error;       /* not yet reported */
    bool is_closing;
};

/* Returns 0 or an errno value. Another process may have made the descriptor nonblocking. */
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

static void *run_thread(void *context)
{
    struct writer *writer = context;
    struct buffer *batch = &writer->batch;
    pthread_mutex_lock(&writer->lock);
    while (!writer->is_closing) {
        if (!buffer_length(batch) && !buffer_length(&writer->queue)) {
            pthread_cond_wait(&writer->work, &writer->lock);
            continue;
        }
        if (!buffer_length(batch)) {
            struct buffer empty = *batch;
            *batch = writer->queue;
            writer->queue = empty;
        }
        pthread_mutex_unlock(&writer->lock);

        struct run run;
        memcpy(&run, buffer_bytes(batch), sizeof run);
        int error = write_all(run.fd, buffer_bytes(batch) + sizeof run, run.length);
        buffer_consume(batch, sizeof run + run.length);

        pthread_mutex_lock(&writer->lock);
        ASSERT(writer->backlog >= run.length);
        writer->backlog -= run.length;
        writer->error = writer->error ? writer->error : error;
        ev_async_send(EV_DEFAULT_UC, &writer->progress);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

/* The thread blocks every signal, so that they all go to the event loop. */
static void start_thread(struct writer *writer)
{
    sigset_t all, previous;
    sigfillset(&all);
    int error = pthread_sigmask(SIG_SETMASK, &all, &previous);
    if (error || (error = pthread_create(&writer->thread, NULL, run_thread, writer)) ||
        (error = pthread_sigmask(SIG_SETMASK, &previous, NULL)))
        message_fatal("cannot start a thread: %s", process_describe_error(error));
    writer->has_thread = true;
}

/* Waking the thread only once for each turn of the loop lets it write in larger pieces. */
static void wake_thread(struct ev_loop *loop, ev_prepare *prepare, int events)
{
    struct writer *writer = CONTAINER_OF(prepare, struct writer, before_waiting);
    if (!writer->has_new_bytes)
        return;
    writer->has_new_bytes = false;
    if (writer->has_thread)
        pthread_cond_signal(&writer->work);
    else
        start_thread(writer);
}

static void report_progress(struct ev_loop *loop, ev_async *async, int events)
{
    struct writer *writer = CONTAINER_OF(async, struct writer, progress);
    pthread_mutex_lock(&writer->lock);
    int error = writer->error;
    writer->error = 0;
    pthread_mutex_unlock(&writer->lock);
    writer->on_progress(writer->owner, error);
}

struct writer *writer_create(writer_on_progress *on_progress, void *owner)
{
    struct writer *writer = alloc_zeroed(1, sizeof *writer);
    *writer = (struct writer){ .on_progress = on_progress,
                               .owner = owner,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .work = PTHREAD_COND_INITIALIZER };
    ev_async_init(&writer->progress, report_progress);
    ev_async_start(EV_DEFAULT, &writer->progress);
    ev_prepare_init(&writer->before_waiting, wake_thread);
    ev_set_priority(&writer->before_waiting, EV_MINPRI); /* after any other that may write */
    ev_prepare_start(EV_DEFAULT, &writer->before_waiting);
    return writer;
}

void writer_destroy(struct writer *writer)
{
    if (!writer)
        return;
    ev_async_stop(EV_DEFAULT, &writer->progress);
    ev_prepare_stop(EV_DEFAULT, &writer->before_waiting);
    if (writer->has_thread) {
        if (!writer_is_idle(writer))
            return;
        pthread_mutex_lock(&writer->lock);
        writer->is_closing = true;
        pthread_mutex_unlock(&writer->lock);
        pthread_cond_signal(&writer->work);
        (void)pthread_join(writer->thread, NULL); /* It fails only for an invalid thread. */
    }
    buffer_free(&writer->queue);
    buffer_free(&writer->batch);
    free(writer);
}

void writer_write(struct writer *writer, int fd, const void *bytes, size_t length)
{
    pthread_mutex_lock(&writer->lock);
    /* The bytes extend the last run if that is for the same descriptor. */
    struct run run = { .fd = -1 };
    if (buffer_length(&writer->queue))
        memcpy(&run, buffer_bytes(&writer->queue) + writer->last_run, sizeof run);
    if (run.fd != fd) {
        run = (struct run){ .fd = fd };
        writer->last_run = buffer_length(&writer->queue);
        buffer_append(&writer->queue, &run, sizeof run);
    }
    run.length += length;
    memcpy(buffer_bytes(&writer->queue) + writer->last_run, &run, sizeof run);
    buffer_append(&writer->queue, bytes, length);
    writer->backlog += length;
    pthread_mutex_unlock(&writer->lock);
    writer->has_new_bytes = true;
}

bool writer_is_idle(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    bool is_idle = writer->backlog == 0 && !writer->error;
    pthread_mutex_unlock(&writer->lock);
    return is_idle;
}

bool writer_has_room(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    bool has_room = writer->backlog < MAX_BACKLOG;
    pthread_mutex_unlock(&writer->lock);
    return has_room;
}
