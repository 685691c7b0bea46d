#include "pmi/pmix/pending.h"

#include <errno.h>
#include <pthread.h>

#include "common/alloc.h"

static struct {
    void (*wake)(void *context);
    void *wake_context;
    pthread_mutex_t lock; /* guards `queued` */
    struct list queued;
    struct list taken; /* by the agent's thread, and not yet completed */
} queue = { .lock = PTHREAD_MUTEX_INITIALIZER };

void pending_open(void (*wake)(void *context), void *context)
{
    ASSERT(!queue.wake);
    queue.wake = wake;
    queue.wake_context = context;
}

pmix_status_t pending_post(struct pending model)
{
    struct pending *pending = alloc_zeroed(1, sizeof *pending);
    *pending = model;
    pthread_mutex_lock(&queue.lock);
    list_append(&queue.queued, &pending->node);
    pthread_mutex_unlock(&queue.lock);
    queue.wake(queue.wake_context);
    return PMIX_SUCCESS;
}

struct upcall pending_refusal(const char *what)
{
    struct upcall upcall = { .kind = UPCALL_REFUSED };
    buffer_printf(&upcall.body, "PMIx %s", what);
    return upcall;
}

pmix_status_t pending_refuse(const char *what)
{
    pending_post((struct pending){ .upcall = pending_refusal(what) });
    return PMIX_ERR_NOT_SUPPORTED;
}

struct upcall *pending_take(void)
{
    pthread_mutex_lock(&queue.lock);
    struct list_node *node = queue.queued.first;
    if (node)
        list_remove(&queue.queued, node);
    pthread_mutex_unlock(&queue.lock);
    if (!node)
        return NULL;
    list_append(&queue.taken, node);
    return &CONTAINER_OF(node, struct pending, node)->upcall;
}

pmix_status_t pending_status(int error)
{
    switch (error) {
    case 0:
        return PMIX_SUCCESS;
    case ENOENT:
        return PMIX_ERR_NOT_FOUND;
    case EEXIST:
        return PMIX_ERR_DUPLICATE_KEY;
    case ETIMEDOUT:
        return PMIX_ERR_TIMEOUT;
    case ENOTSUP:
        return PMIX_ERR_NOT_SUPPORTED;
    default:
        return PMIX_ERR_UNREACH;
    }
}

static void discard(struct pending *pending)
{
    list_remove(&queue.taken, &pending->node);
    buffer_free(&pending->upcall.body);
    free(pending);
}

void pending_complete(struct upcall *upcall, int error, struct wire_reader *answer)
{
    struct pending *pending = CONTAINER_OF(upcall, struct pending, upcall);
    if (pending->deliver)
        pending->deliver(pending, error, answer);
    else if (pending->callback.done)
        pending->callback.done(pending_status(error), pending->context);
    discard(pending);
}

void pending_close(void)
{
    while (pending_take())
        continue;
    LIST_EACH (node, &queue.taken)
        discard(CONTAINER_OF(node, struct pending, node));
    queue.wake = NULL;
}
